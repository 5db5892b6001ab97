/* The formats that Tarn reads, and how a file's first bytes tell them apart. */
#ifndef TARN_PIPELINE_IMAGE_FORMAT_H
#define TARN_PIPELINE_IMAGE_FORMAT_H

#include "pipeline/image/image.h"
#include "pipeline/image/source.h"

typedef struct format {
  const char *name;
  decode_function_t *decode; /* Of a format that is built in. */
  const char *vips_loader;   /* Of one that libvips decodes. */
  enum { ONE_PAGE, TIFF_PAGES, PDF_PAGES } paging;
} format_t;

/* Fails, saying what the file is instead if it can, unless the file is in one of the formats. */
pipeline_status_t format_identify(const byte_source_t *source, const format_t **out,
                                  pipeline_error_t *error);

/* Opens the libraries that the format needs. If it cannot, the message says what to install. */
pipeline_status_t format_open_libraries(const format_t *format, pipeline_error_t *error);

/* The formats that need libvips, by position; NULL past the last. */
const format_t *optional_format(size_t index);

#endif
