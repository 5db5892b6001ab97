/* Pixels as PNG: for pictures, and for the outputs of `to_pixels`. */
#include <nettle/base64.h>
#include <spng.h>
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"

/* The caller frees it. */
static uint8_t *encode(const void *rgb, size_t width, size_t height, size_t *bytes) {
  spng_ctx *png = spng_ctx_new(SPNG_CTX_ENCODER);
  struct spng_ihdr header = {width, height, 8, SPNG_COLOR_TYPE_TRUECOLOR};
  int failure = !png || spng_set_option(png, SPNG_ENCODE_TO_BUFFER, 1) ||
                spng_set_ihdr(png, &header) ||
                spng_encode_image(png, rgb, width * height * 3, SPNG_FMT_PNG, SPNG_ENCODE_FINALIZE);
  uint8_t *encoded = failure ? NULL : spng_get_png_buffer(png, bytes, &failure);
  spng_ctx_free(png);
  return encoded;
}

char *png_data_url(const void *rgb, size_t width, size_t height) {
  static const char scheme[] = "data:image/png;base64,";
  size_t bytes = 0;
  uint8_t *encoded = encode(rgb, width, height, &bytes);
  char *url = encoded ? calloc(sizeof scheme + BASE64_ENCODE_RAW_LENGTH(bytes), 1) : NULL;
  if (url) base64_encode_raw(stpcpy(url, scheme), bytes, encoded);
  free(encoded);
  return url;
}

static bool write_png(const char *path, const pipeline_tensor_t *pixels) {
  size_t bytes = 0;
  uint8_t *encoded = encode(pixels->data, pixels->shape[1], pixels->shape[0], &bytes);
  FILE *file = encoded ? fopen(path, "wb") : NULL;
  bool written = file && fwrite(encoded, 1, bytes, file) == bytes;
  if (file && fclose(file) != 0) written = false;
  free(encoded);
  return written;
}

static json_t *crop_json(const pipeline_result_t *result, size_t index, const char *stem) {
  const pipeline_tensor_t *pixels = pipeline_result_tensor(result, index);
  char *text = stem ? format_text("%s-%zu.png", stem, index)
                    : png_data_url(pixels->data, pixels->shape[1], pixels->shape[0]);
  json_t *json = NULL;
  if (text && stem && !write_png(text, pixels)) {
    complain("cannot write %s: %m", text);
  } else if (text) {
    json = json_of_bytes(text);
  }
  free(text);
  return json;
}

/* Gives a new reference. A field of the user's that is named "tensor" never holds an integer. */
static json_t *with_crops(json_t *value, const pipeline_result_t *result, const char *stem) {
  const json_t *index = json_object_get(value, "tensor");
  if (json_is_integer(index)) return crop_json(result, json_integer_value(index), stem);
  for (size_t i = 0; i < json_array_size(value); i++) {
    if (json_array_set_new(value, i, with_crops(json_array_get(value, i), result, stem))) {
      return NULL;
    }
  }
  for (void *at = json_object_iter(value); at; at = json_object_iter_next(value, at)) {
    json_t *field = with_crops(json_object_iter_value(at), result, stem);
    if (json_object_iter_set_new(value, at, field)) return NULL;
  }
  return json_incref(value);
}

char *outputs_with_crops(const pipeline_result_t *result, const char *stem) {
  const char *text = pipeline_result_json(result);
  if (!pipeline_result_tensor(result, 0)) return text ? strdup(text) : NULL;
  json_t *outputs = json_loads(text, 0, NULL);
  json_t *changed = with_crops(outputs, result, stem);
  char *dumped = changed ? json_text_of(changed, JSON_REAL_PRECISION(9)) : NULL;
  json_decref(changed);
  json_decref(outputs);
  return dumped;
}
