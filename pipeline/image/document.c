#include "pipeline/image/document.h"

#include "base/memory.h"

pipeline_status_t document_init(document_t *document, source_t source,
                                const pipeline_document_options_t *options,
                                pipeline_error_t *error) {
  *document = (document_t){source, 1};
  if (options->dpi >= 0) return PIPELINE_OK;
  return error_set(error, PIPELINE_BAD_INPUT, "'dpi' must be a positive number");
}

void document_clear(document_t *document) {
  source_close(&document->source);
}

pipeline_status_t document_decode(const document_t *document, size_t page, bitmap_t *out,
                                  pipeline_error_t *error) {
  *out = (bitmap_t){0};
  if (page < 1 || page > document->page_count) {
    return error_set(error, PIPELINE_BAD_INPUT, "there is no page %zu: the file has %zu", page,
                     document->page_count);
  }
  const uint8_t *data = NULL;
  void *copy = NULL;
  pipeline_status_t status = source_read_all(&document->source, &data, &copy, error);
  if (status == PIPELINE_OK) status = image_decode(data, document->source.bytes, out, error);
  memory_free(copy);
  return status;
}

pipeline_status_t document_decode_input(const pipeline_input_t *input, bool allow_pdf,
                                        bitmap_t *out, pipeline_error_t *error) {
  *out = (bitmap_t){0};
  const pipeline_document_options_t options = {sizeof options, allow_pdf, input->dpi};
  document_t document;
  pipeline_status_t status =
      document_init(&document, source_of_bytes(input->data, input->bytes), &options, error);
  if (status == PIPELINE_OK && !input->page && document.page_count > 1) {
    status = error_set(error, PIPELINE_BAD_INPUT,
                       "the file has %zu pages; choose a page, or open it as a document",
                       document.page_count);
  }
  if (!status) status = document_decode(&document, input->page ? input->page : 1, out, error);
  document_clear(&document);
  return status;
}
