/* Where a TIFF's pages are. libvips would read every page's directory to decode any one of them,
 * would count thumbnails as pages, and would stop without a word where a file is cut. So the chain
 * of directories is walked once here, and libvips is shown each page as a file of its own. */
#ifndef TARN_PIPELINE_IMAGE_TIFF_PAGES_H
#define TARN_PIPELINE_IMAGE_TIFF_PAGES_H

#include "pipeline/image/source.h"

typedef struct tiff_page {
  uint64_t directory; /* The offset of its list of tags. */
  uint64_t link;      /* The offset of the pointer to the next directory; 0 if the page is lost. */
  bool is_preview;    /* Whether this is a thumbnail or a mask of another page. */
  bool
      /* Whether the page is a Group 3 fax, in which a damaged row spoils few others. */
      is_group3_fax;
} tiff_page_t;

typedef struct tiff_pages {
  bool big_endian;
  size_t pointer_bytes; /* 4, or 8 in a BigTIFF. */
  tiff_page_t *at;      /* Free it with memory_free. */
  size_t count;
} tiff_pages_t;

/* Lists a TIFF's pages. If the chain of directories leads out of the file, the list ends with one
 * lost page. The caller frees `out->at`, even on failure. */
pipeline_status_t tiff_find_pages(const byte_source_t *source, tiff_pages_t *out,
                                  pipeline_error_t *error);

/* Edits `data`, which holds `bytes` bytes read from `offset`, so that `page` seems to be the file's
 * only one. */
void tiff_isolate_page(const tiff_pages_t *pages, const tiff_page_t *page, uint64_t offset,
                       size_t bytes, uint8_t *data);

#endif
