/* Decodes TIFF, WebP, GIF, HEIC and AVIF through libvips. Each format goes to the one loader that
 * is named for it, so libvips never guesses, and no file can reach its other loaders. */
#ifndef TARN_PIPELINE_IMAGE_VIPS_LOADER_H
#define TARN_PIPELINE_IMAGE_VIPS_LOADER_H

#include "pipeline/image/image.h"
#include "pipeline/image/tiff_pages.h"

typedef struct vips_file {
  const char *format;        /* For messages, such as "TIFF". */
  const char *loader;        /* Such as "tiffload_source". */
  size_t loader_pixel_bytes; /* As in format_t. */
  const byte_source_t *source;
  decoding_t *decoding;
  const tiff_pages_t *pages; /* The file's pages; NULL unless it is a TIFF. */
  /* The page to decode; NULL unless the file is a TIFF. */
  const tiff_page_t *page;
} vips_file_t;

/* Fails with PIPELINE_UNSUPPORTED if libvips was built without the loader. libvips_open must have
 * succeeded. */
pipeline_status_t check_vips_loader(const char *loader, pipeline_error_t *error);

/* Decodes a file to RGB, and gives its EXIF orientation without applying it. The caller frees
 * `out->rgb`, even on failure. */
pipeline_status_t decode_with_vips(const vips_file_t *file, bitmap_t *out, int *orientation,
                                   pipeline_error_t *error);

#endif
