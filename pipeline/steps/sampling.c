#include "pipeline/steps/sampling.h"

#include "pipeline/image/image.h"
#include "pipeline/run/tensors.h"

enum { MOST_TAPS = 16 };

/* Each sample stands for about one pixel of the source, so that thin strokes survive shrinking. */
static uint8_t taps_for(double source_pixels, int32_t samples) {
  return (uint8_t)fmin(MOST_TAPS, fmax(1, ceil(source_pixels / samples - 0.25)));
}

static void from_samples(const frame_t *frame, const transform_t *from_unit, float out[9]) {
  const transform_t to_unit =
      transform_scaling((point_t){1.0 / frame->width, 1.0 / frame->height}, (point_t){0, 0});
  const transform_t whole = transform_compose(from_unit, &to_unit);
  for (int i = 0; i < 9; i++) out[i] = (float)whole.m[i];
}

sample_job_t sample_job_for(const frame_t *frame, bool bgr) {
  const image_view_t *view = &frame->view;
  const box_t *content = &frame->content;
  sample_job_t job = {
      .pixels = *view->pixels,
      .taps = {taps_for(view->height, frame->height), taps_for(view->width, frame->width)},
      .black_border = view->black_border,
      .content_left = (int32_t)content->left,
      .content_top = (int32_t)content->top,
      .content_width = (int32_t)(content->right - content->left),
      .content_height = (int32_t)(content->bottom - content->top),
  };
  for (int c = 0; bgr && c < SAMPLE_CHANNELS; c++) {
    job.pixels.channel_offsets[c] = view->pixels->channel_offsets[SAMPLE_CHANNELS - 1 - c];
  }
  from_samples(frame, &view->to_pixels, job.to_pixels);
  return job;
}

frame_t frame_of_image(const image_view_t *image, int32_t width, int32_t height) {
  return (frame_t){*image, width, height, {0, 0, width, height}};
}

static int32_t whole_side(double side) {
  return (int32_t)fmax(1, fmin(round(side), INT32_MAX));
}

pipeline_status_t sample_pixels(seat_t *seat, const image_view_t *image, int32_t width,
                                int32_t height, tensor_cell_t *out, pipeline_error_t *error) {
  /* Storing a byte truncates, so the half rounds. */
  static const sampling_t bytes = {{{1, 1, 1}, {0.5f, 0.5f, 0.5f}}, .channels_last = true};
  const double scale = width ? width / image->width : height ? height / image->height : 1;
  if (!width) width = whole_side(image->width * scale);
  if (!height) height = whole_side(image->height * scale);
  view_t view;
  pipeline_status_t status = image_check_size(width, height, error);
  if (!status) {
    status = view_claim(seat, DTYPE_U8, &(shape_t){4, {1, height, width, SAMPLE_CHANNELS}}, &view,
                        error);
  }
  if (status != PIPELINE_OK) return status;
  *out = (tensor_cell_t){DTYPE_U8,
                         {3, {height, width, SAMPLE_CHANNELS}},
                         view.data,
                         .frame = frame_of_image(image, width, height)};
  const sample_job_t job = sample_job_for(&out->frame, false);
  return view_sample(seat, &view, &job, &bytes, error);
}
