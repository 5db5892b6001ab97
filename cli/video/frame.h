/* From one of FFmpeg's frames to a request's pixels. The usual kind goes to the library as it is,
 * which converts it on the device. Any other becomes upright RGB here. */
#ifndef TARN_CLI_VIDEO_FRAME_H
#define TARN_CLI_VIDEO_FRAME_H

#include <tarn/pipeline.h>

struct AVFrame;
struct SwsContext;

typedef struct frame {
  size_t number;          /* Among all the file's frames, from 0. */
  double seconds;         /* Since the first. */
  size_t expected_count;  /* A guess at how many frames the video will give, or 0. */
  pipeline_input_t input; /* For the request. */
  pipeline_input_t rgb;   /* Packed. It has no data unless it was needed or asked for. */
  struct AVFrame *planes; /* What `input` points into, unless that is `rgb`. */
} frame_t;

/* What the frames of one video share. The caller sets the first two members. */
typedef struct converter {
  const int32_t *display_matrix; /* NULL if the frames are upright. */
  bool wants_rgb;
  struct SwsContext *scaler;
  struct AVFrame *scaled;
  int source_format; /* The one that `scaler` is for. */
} converter_t;

/* Fills in the frame's pixels from its `planes`, which it may free. */
pipeline_status_t frame_convert(frame_t *frame, converter_t *converter, pipeline_error_t *error);
void frame_free(frame_t *frame);
void converter_clear(converter_t *converter);

#endif
