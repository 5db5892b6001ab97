#include "pipeline/api/run_images.h"

#include <math.h>

#include "base/memory.h"
#include "engine/runtime/memory_wait.h"
#include "pipeline/image/document.h"

static void free_bitmaps(run_images_t *images) {
  for (size_t i = 0; i < images->count; i++) {
    memory_free(images->at[i].bitmap.rgb);
    images->at[i].bitmap = (bitmap_t){0};
  }
}

static void start_afresh(run_images_t *images) {
  free_bitmaps(images);
  for (size_t i = 0; i < images->count; i++) placement_end(&images->at[i].placement);
}

void run_images_begin(run_images_t *images, const ticket_t *ticket) {
  decoding_begin(&images->decoding, ticket);
}

void run_images_end(run_images_t *images) {
  start_afresh(images);
  decoding_end(&images->decoding);
}

static pipeline_status_t decode_on_host(void *context, decoding_t *decoding,
                                        pipeline_error_t *error) {
  run_images_t *images = context;
  for (run_image_t *image = images->at; image < images->at + images->count; image++) {
    if (!image->file || image->placement.on_device) continue;
    trace_begin(TRACE_STEP, "decode");
    const pipeline_status_t status =
        document_decode_input(decoding, image->file, images->allow_pdf, &image->bitmap, error);
    trace_end();
    if (status != PIPELINE_OK) {
      free_bitmaps(images);
      if (images->count > 1) error_prepend(error, status, "input '%s'", image->file->name);
      return status;
    }
    placement_end(&image->placement);
  }
  return PIPELINE_OK;
}

pipeline_status_t run_images_decode(run_images_t *images, pipeline_error_t *error) {
  start_afresh(images);
  for (run_image_t *image = images->at; image < images->at + images->count; image++) {
    const pipeline_input_t *file = image->file;
    /* The host's decoder is the one to refuse a bad page or resolution. */
    if (!file || file->page > 1 || !(file->dpi >= 0 && file->dpi < INFINITY)) continue;
    placement_choose(images->decoders, image->wish, file->data, file->bytes, &image->placement);
  }
  return decoding_run(&images->decoding, decode_on_host, images, error);
}

pipeline_status_t run_images_decode_in_seat(run_images_t *images, size_t index, seat_t *seat,
                                            pipeline_input_t *out, pipeline_error_t *error) {
  run_image_t *image = &images->at[index];
  view_t rgb;
  bool is_done;
  pipeline_status_t status = placement_decode(&image->placement, seat, &rgb, &is_done, error);
  if (!status &&
      (!is_done || (images->has_custom_steps && !placement_is_whole(&image->placement)))) {
    status = error_set(error, PIPELINE_UNSUPPORTED, "the device cannot decode this JPEG");
    image->wish = DECODE_HOST;
    images->was_refused = true;
  }
  if (status != PIPELINE_OK) return error_prefix(error, status, "input '%s'", image->file->name);
  *out = bitmap_as_input(&(bitmap_t){rgb.data, rgb.shape.dims[1], rgb.shape.dims[0]},
                         image->file->name);
  out->memory = PIPELINE_MEMORY_DEVICE;
  return PIPELINE_OK;
}

/* Memory never moves an image that asks for the device, since its pixels must repeat exactly. */
bool run_images_fall_back(run_images_t *images, pipeline_status_t status) {
  bool again = images->was_refused;
  images->was_refused = false;
  for (run_image_t *image = images->at; image < images->at + images->count; image++) {
    if (!image->placement.on_device) continue;
    if (!placement_is_whole(&image->placement) ||
        (is_memory_shortage(status) && image->wish == DECODE_ANY)) {
      image->wish = DECODE_HOST;
      again = true;
    }
  }
  return again;
}
