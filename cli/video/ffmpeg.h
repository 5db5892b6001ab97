/* FFmpeg's libraries, opened at first need. Their structs differ between major versions, so only
 * the majors whose headers the build used are opened. */
#ifndef TARN_CLI_VIDEO_FFMPEG_H
#define TARN_CLI_VIDEO_FFMPEG_H

#include <libavcodec/avcodec.h>
#include <libavformat/avformat.h>
#include <libswscale/swscale.h>

#include "base/shared_library.h"

/* In FFmpeg 6.1 a stream's side data, such as its rotation, moved to its codec's parameters. */
#define HAS_CODED_SIDE_DATA (LIBAVCODEC_VERSION_INT >= AV_VERSION_INT(60, 31, 100))
#if HAS_CODED_SIDE_DATA
#define SIDE_DATA_FUNCTION av_packet_side_data_get
#else
#define SIDE_DATA_FUNCTION av_stream_get_side_data
#endif

/* clang-format off */
#define AVUTIL_FUNCTIONS(F) \
  F(av_dict_free) F(av_dict_set_int) F(av_frame_alloc) F(av_frame_free) F(av_frame_get_buffer) \
  F(av_free) F(av_log_set_callback) F(av_malloc) F(av_strerror)

#define AVCODEC_FUNCTIONS(F) \
  F(av_packet_alloc) F(av_packet_free) F(av_packet_unref) F(avcodec_alloc_context3) \
  F(avcodec_find_decoder) F(avcodec_free_context) F(avcodec_get_name) F(avcodec_open2) \
  F(avcodec_parameters_to_context) F(avcodec_receive_frame) F(avcodec_send_packet)

/* SIDE_DATA_FUNCTION may be libavcodec's, which is found through the library that links it. */
#define AVFORMAT_FUNCTIONS(F) \
  F(av_find_best_stream) F(av_find_input_format) F(av_guess_frame_rate) F(av_read_frame) \
  F(avformat_alloc_context) F(avformat_close_input) F(avformat_find_stream_info) \
  F(avformat_open_input) F(avio_alloc_context) F(avio_context_free) F(SIDE_DATA_FUNCTION)

#define SWSCALE_FUNCTIONS(F) \
  F(sws_freeContext) F(sws_getCoefficients) F(sws_getContext) F(sws_scale) \
  F(sws_setColorspaceDetails)

/* These tables are filled once ffmpeg_open has succeeded. */
extern struct avutil { AVUTIL_FUNCTIONS(SYMBOL_POINTER) } avutil;
extern struct avcodec { AVCODEC_FUNCTIONS(SYMBOL_POINTER) } avcodec;
extern struct avformat { AVFORMAT_FUNCTIONS(SYMBOL_POINTER) } avformat;
extern struct swscale { SWSCALE_FUNCTIONS(SYMBOL_POINTER) } swscale;
/* clang-format on */

#define FFMPEG_PACKAGES                                                               \
  "libavformat" SYMBOL_TEXT(LIBAVFORMAT_VERSION_MAJOR) " and libswscale" SYMBOL_TEXT( \
      LIBSWSCALE_VERSION_MAJOR)

/* Opens the libraries, if that is not done yet. Fails with PIPELINE_UNSUPPORTED if one is missing.
 * From then on they print nothing. */
pipeline_status_t ffmpeg_open(pipeline_error_t *error);

/* Why something failed, in FFmpeg's words; empty if nothing has. */
typedef struct complaint {
  char text[160];
} complaint_t;

/* From now on, the first error that FFmpeg logs on this thread goes into `complaint`, if that is
 * empty. With NULL they are dropped. */
void ffmpeg_listen(complaint_t *complaint);
/* Puts the meaning of an error code into `complaint`, if that is empty. */
void complaint_add_code(complaint_t *complaint, int code);

#endif
