/* An image file or a PDF as a list of pages, each of which decodes to upright, opaque RGB. */
#ifndef TARN_PIPELINE_IMAGE_DOCUMENT_H
#define TARN_PIPELINE_IMAGE_DOCUMENT_H

#include "pipeline/image/format.h"
#include "pipeline/image/pdf.h"
#include "pipeline/image/tiff_pages.h"

/* Threads may share it, and it may not be moved. */
typedef struct pipeline_document {
  byte_source_t source;
  const format_t *format;
  size_t page_count;
  double dpi;
  tiff_pages_t tiff;
  pdf_t *pdf;
} document_t;

/* Takes over `source`. The caller clears `document`, even on failure. */
pipeline_status_t document_init(document_t *document, byte_source_t source,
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
