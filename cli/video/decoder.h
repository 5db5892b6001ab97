/* From a video file to its decoded frames, in the order in which they are shown. FFmpeg reads the
 * file through Tarn, and can open nothing else. A decoder is used by one thread, and starts no
 * other, so that damage is noticed at the same frame in every run. */
#ifndef TARN_CLI_VIDEO_DECODER_H
#define TARN_CLI_VIDEO_DECODER_H

#include "cli/video/containers.h"
#include "cli/video/ffmpeg.h"

typedef struct decoder {
  int file;
  container_t container;
  AVIOContext *io;
  AVFormatContext *format;
  AVStream *stream;
  AVCodecContext *codec;
  AVPacket *packet;
  bool is_draining; /* The codec has been given the last packet. */
  bool has_origin;
  double frame_seconds; /* By the stated rate, for frames that have no time of their own. */
  double origin;        /* The stream's time of the first frame. */
  double seconds;       /* From the first frame to the latest. */
  size_t count;         /* The frames so far, with those that were damaged. */
  complaint_t damage;   /* The first. */
  size_t count_before_damage;
} decoder_t;

/* The caller closes `decoder`, even on failure. */
pipeline_status_t decoder_open(decoder_t *decoder, const char *path, container_t container,
                               int64_t max_pixels, pipeline_error_t *error);
void decoder_close(decoder_t *decoder);

/* Decodes the next frame that is not damaged, whose number is then `count` - 1 and whose time is
 * `seconds`. False if there is none. */
bool decoder_next(decoder_t *decoder, AVFrame *frame);
/* For when there are no more frames: fails if the file was cut short or damaged, or had none. */
pipeline_status_t decoder_verdict(const decoder_t *decoder, pipeline_error_t *error);

/* How many frames the file claims or seems to have, or 0. */
size_t decoder_expected_count(const decoder_t *decoder);
/* The 3 x 3 matrix that turns the frames upright, or NULL. */
const int32_t *decoder_display_matrix(const decoder_t *decoder);

#endif
