/* An image file or a PDF as a list of pages, each of which decodes to upright, opaque RGB. Pages
 * are found once and decoded one by one, so a long document never lies in memory whole. */
#ifndef TARN_PIPELINE_IMAGE_DOCUMENT_H
#define TARN_PIPELINE_IMAGE_DOCUMENT_H

#include "pipeline/image/format.h"
#include "pipeline/image/pdf.h"
#include "pipeline/image/tiff_pages.h"

/* An open document. Threads may decode its pages at once. It must not be moved, since `pdf` points
 * to `source`. */
typedef struct pipeline_document {
  byte_source_t source;
  const format_t *format;
  size_t page_count;
  double dpi;
  tiff_pages_t tiff;
  pdf_t *pdf;
} document_t;

/* Identifies the format and finds the pages. Takes over `source`. The caller calls document_clear,
 * even on failure. */
pipeline_status_t document_init(document_t *document, byte_source_t source,
                                const pipeline_document_options_t *options,
                                pipeline_error_t *error);
void document_clear(document_t *document);

/* Decodes a page, counted from 1, within an attempt of decoding_run, and adds it to the decoding's
 * `held_bytes`. The caller frees `out->rgb`; on failure `out` holds nothing. */
pipeline_status_t document_decode(decoding_t *decoding, const document_t *document, size_t page,
                                  bitmap_t *out, pipeline_error_t *error);

/* Calls document_decode for the page that an encoded input chooses, or else for its only page. */
pipeline_status_t document_decode_input(decoding_t *decoding, const pipeline_input_t *input,
                                        bool allow_pdf, bitmap_t *out, pipeline_error_t *error);

#endif
