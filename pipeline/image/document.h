/* An image file or a PDF as a list of pages, each of which decodes to upright, opaque RGB. */
#ifndef TARN_PIPELINE_IMAGE_DOCUMENT_H
#define TARN_PIPELINE_IMAGE_DOCUMENT_H

#include "pipeline/image/image.h"
#include "pipeline/image/source.h"

/* Nothing changes it once it is open, so threads may share it. */
typedef struct pipeline_document {
  source_t source;
  size_t page_count;
} document_t;

/* Takes over `source`. The caller clears `document`, even on failure. */
pipeline_status_t document_init(document_t *document, source_t source,
                                const pipeline_document_options_t *options,
                                pipeline_error_t *error);
void document_clear(document_t *document);

/* Pages count from 1. On failure `out` holds nothing. */
pipeline_status_t document_decode(const document_t *document, size_t page, bitmap_t *out,
                                  pipeline_error_t *error);

/* Decodes the page that an encoded input chooses, or else its only page. */
pipeline_status_t document_decode_input(const pipeline_input_t *input, bool allow_pdf,
                                        bitmap_t *out, pipeline_error_t *error);

#endif
