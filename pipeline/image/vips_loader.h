/* TIFF, WebP, GIF, HEIC and AVIF, each through the one loader of libvips that is named for it. */
#ifndef TARN_PIPELINE_IMAGE_VIPS_LOADER_H
#define TARN_PIPELINE_IMAGE_VIPS_LOADER_H

#include "pipeline/image/image.h"
#include "pipeline/image/tiff_pages.h"

typedef struct vips_file {
  const char *format; /* For messages, such as "TIFF". */
  const char *loader; /* Such as "tiffload_source". */
  const byte_source_t *source;
  const tiff_pages_t *pages; /* These two are NULL unless it is a TIFF. */
  const tiff_page_t *page;
} vips_file_t;

/* Fails with PIPELINE_UNSUPPORTED if libvips was built without the loader. libvips is open. */
pipeline_status_t check_vips_loader(const char *loader, pipeline_error_t *error);

/* As a decode_function_t. */
pipeline_status_t decode_with_vips(const vips_file_t *file, bitmap_t *out, int *orientation,
                                   pipeline_error_t *error);

#endif
