/* The public functions that need no device. */
#include "base/memory.h"
#include "base/numbers.h"
#include "pipeline/api/arguments.h"
#include "pipeline/image/image.h"

const char *pipeline_version(void) {
  return PIPELINE_VERSION;
}

const char *pipeline_status_name(pipeline_status_t status) {
  static const char *const names[] = {"ok",          "bad input",  "bad config",  "bad model",
                                      "unsupported", "over quota", "over budget", "out of memory",
                                      "busy",        "timed out",  "device lost", "cancelled"};
  return (size_t)status < COUNT_OF(names) ? names[status] : "unknown";
}

pipeline_status_t pipeline_parse_size(const char *text, uint64_t *bytes, pipeline_error_t *error) {
  if (!text || !bytes) return error_null_argument(error);
  if (parse_size(text, bytes)) return PIPELINE_OK;
  return error_set(error, PIPELINE_BAD_CONFIG, "'%s' is not a size such as 512MiB or 0.5 GB", text);
}

pipeline_status_t pipeline_image_decode(const void *data, size_t bytes, pipeline_input_t **out,
                                        pipeline_error_t *error) {
  if (out) *out = NULL;
  if (!out || (bytes && !data)) return error_null_argument(error);
  bitmap_t bitmap;
  pipeline_status_t status = image_decode(data, bytes, &bitmap, error);
  if (status != PIPELINE_OK) return status;
  *out = memory_take(sizeof **out);
  if (!*out) {
    memory_free(bitmap.rgb);
    return error_no_memory(error);
  }
  const size_t stride = (size_t)bitmap.width * 3;
  **out = (pipeline_input_t){.size = sizeof **out,
                             .kind = PIPELINE_INPUT_PIXELS,
                             .data = bitmap.rgb,
                             .bytes = stride * bitmap.height,
                             .width = bitmap.width,
                             .height = bitmap.height,
                             .stride = stride,
                             .format = PIPELINE_PIXELS_RGB};
  return PIPELINE_OK;
}

void pipeline_image_free(pipeline_input_t *image) {
  if (image) memory_free((void *)image->data);
  memory_free(image);
}
