/* The public functions that decode images and documents. */
#include <math.h>

#include "base/log.h"
#include "base/memory.h"
#include "base/numbers.h"
#include "pipeline/api/arguments.h"
#include "pipeline/image/document.h"

/* The size of pipeline_input_t without `page` and what follows, which is the least that a caller's
 * can be. */
enum { FIRST_INPUT_SIZE = offsetof(pipeline_input_t, page) };

static pipeline_status_t check_input_size(size_t input_size, pipeline_error_t *error) {
  if (input_size >= FIRST_INPUT_SIZE && input_size < STRUCT_SIZE_LIMIT) return PIPELINE_OK;
  return error_set(error, PIPELINE_BAD_INPUT, "'input_size' must be sizeof(pipeline_input_t)");
}

/* Takes over the pixels. The struct has the caller's size and room for it, since a program may copy
 * it into an array of its own, whose elements `size` then separates. */
static pipeline_status_t hand_over(const bitmap_t *bitmap, pipeline_input_t **out,
                                   size_t input_size, pipeline_error_t *error) {
  *out = memory_zeroed(1, max_int(input_size, sizeof **out));
  if (!*out) {
    memory_free(bitmap->rgb);
    return error_no_memory(error);
  }
  **out = bitmap_as_input(bitmap, NULL);
  (*out)->size = input_size;
  return PIPELINE_OK;
}

/* A page of a document, or else a file of one page. */
typedef struct wanted_image {
  const document_t *document;
  pipeline_input_t file;
  bitmap_t bitmap;
} wanted_image_t;

static pipeline_status_t decode_wanted(void *context, decoding_t *decoding,
                                       pipeline_error_t *error) {
  wanted_image_t *wanted = context;
  return wanted->document
             ? document_decode(decoding, wanted->document, wanted->file.page, &wanted->bitmap,
                               error)
             : document_decode_input(decoding, &wanted->file, false, &wanted->bitmap, error);
}

/* The decode waits for room as a request's does. The pixels then leave the budget, since nothing
 * says when the program will free them. */
static pipeline_status_t decode_for_program(wanted_image_t *wanted, pipeline_input_t **out,
                                            size_t input_size, pipeline_error_t *error) {
  const ticket_t ticket = {
      .arrived = monotonic_seconds(), .deadline = INFINITY, .priority = PRIORITY_NORMAL};
  pipeline_status_t status = check_input_size(input_size, error);
  decoding_t decoding;
  decoding_begin(&decoding, &ticket);
  if (status == PIPELINE_OK) status = decoding_run(&decoding, decode_wanted, wanted, error);
  decoding_end(&decoding);
  log_deliver();
  return status ? status : hand_over(&wanted->bitmap, out, input_size, error);
}

pipeline_status_t pipeline_image_decode_sized(const void *data, size_t bytes,
                                              pipeline_input_t **out, size_t input_size,
                                              pipeline_error_t *error) {
  if (out) *out = NULL;
  if (!out || (bytes && !data)) return error_null_argument(error);
  return decode_for_program(&(wanted_image_t){.file = {.data = data, .bytes = bytes}}, out,
                            input_size, error);
}

#undef pipeline_image_decode
pipeline_status_t pipeline_image_decode(const void *data, size_t bytes, pipeline_input_t **out,
                                        pipeline_error_t *error) {
  return pipeline_image_decode_sized(data, bytes, out, FIRST_INPUT_SIZE, error);
}

void pipeline_image_free(pipeline_input_t *image) {
  if (image) memory_free((void *)image->data);
  memory_free(image);
}

/* Takes over `source`. */
static pipeline_status_t open_document(byte_source_t source,
                                       const pipeline_document_options_t *options,
                                       pipeline_document_t **out, pipeline_error_t *error) {
  pipeline_document_options_t own;
  pipeline_status_t status =
      read_sized(&own, sizeof own, options, "pipeline_document_options_t", error);
  document_t *document = status ? NULL : memory_take(sizeof *document);
  if (!document) {
    source_close(&source);
    return status ? status : error_no_memory(error);
  }
  status = document_init(document, source, &own, error);
  if (status != PIPELINE_OK) {
    pipeline_document_close(document);
    return status;
  }
  *out = document;
  return PIPELINE_OK;
}

pipeline_status_t pipeline_document_open(const char *path,
                                         const pipeline_document_options_t *options,
                                         pipeline_document_t **out, pipeline_error_t *error) {
  if (out) *out = NULL;
  if (!path || !out) return error_null_argument(error);
  byte_source_t source;
  const pipeline_status_t status = source_open(path, &source, error);
  return status ? status : open_document(source, options, out, error);
}

pipeline_status_t pipeline_document_open_bytes(const void *data, size_t bytes,
                                               const pipeline_document_options_t *options,
                                               pipeline_document_t **out, pipeline_error_t *error) {
  if (out) *out = NULL;
  if (!out || (bytes && !data)) return error_null_argument(error);
  return open_document(source_of_bytes(data, bytes), options, out, error);
}

size_t pipeline_document_page_count(const pipeline_document_t *document) {
  return document ? document->page_count : 0;
}

pipeline_status_t pipeline_document_decode(const pipeline_document_t *document, size_t page,
                                           pipeline_input_t **out, size_t input_size,
                                           pipeline_error_t *error) {
  if (out) *out = NULL;
  if (!document || !out) return error_null_argument(error);
  return decode_for_program(&(wanted_image_t){document, {.page = page}}, out, input_size, error);
}

void pipeline_document_close(pipeline_document_t *document) {
  if (document) document_clear(document);
  memory_free(document);
}
