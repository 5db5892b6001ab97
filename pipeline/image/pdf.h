/* PDF, through Poppler, which libvips installs and would itself call. It is called directly because
 * libvips's loader, for each page, parses the file again and zeroes a buffer of the file's size. */
#ifndef TARN_PIPELINE_IMAGE_PDF_H
#define TARN_PIPELINE_IMAGE_PDF_H

#include "pipeline/image/image.h"
#include "pipeline/image/source.h"

typedef struct pdf pdf_t;

/* Opens Poppler, if that is not done yet. Fails with PIPELINE_UNSUPPORTED if it is missing. */
pipeline_status_t poppler_open(pipeline_error_t *error);

/* Opens a PDF and counts its pages. poppler_open must have succeeded. Borrows `source` until
 * pdf_close, which the caller calls even on failure. */
pipeline_status_t pdf_open(const byte_source_t *source, pdf_t **out, size_t *page_count,
                           pipeline_error_t *error);
void pdf_close(pdf_t *pdf);

/* Draws a page, counted from 0, on white. Threads may draw from one PDF at once. The caller frees
 * `out->rgb`, even on failure. */
pipeline_status_t pdf_draw(decoding_t *decoding, pdf_t *pdf, size_t index, double dpi,
                           bitmap_t *out, pipeline_error_t *error);

#endif
