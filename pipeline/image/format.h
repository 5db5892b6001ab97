/* The formats that Tarn reads. A file is told by its first bytes, since a request's has no name.
 * JPEG, PNG and BMP are built in; the libraries for the rest are opened at first need, so Tarn runs
 * without them. */
#ifndef TARN_PIPELINE_IMAGE_FORMAT_H
#define TARN_PIPELINE_IMAGE_FORMAT_H

#include "pipeline/image/image.h"
#include "pipeline/image/source.h"

typedef struct format {
  const char *name;
  decode_function_t *decode; /* The decoder of a built-in format; otherwise NULL. */
  const char *vips_loader;   /* libvips's loader for the format, or NULL. */
  enum { ONE_PAGE, TIFF_PAGES, PDF_PAGES } paging;
  size_t loader_pixel_bytes; /* What that loader allocates for each pixel of the image. */
} format_t;

/* Finds a file's format from its first bytes. If it is in none, the message says what the file is
 * instead, where that can be told. */
pipeline_status_t format_identify(const byte_source_t *source, const format_t **out,
                                  pipeline_error_t *error);

/* Opens the libraries that the format needs. If it cannot, the message says what to install. */
pipeline_status_t format_open_libraries(const format_t *format, pipeline_error_t *error);

/* The formats that need libvips, by position; NULL past the last. */
const format_t *optional_format(size_t index);

#endif
