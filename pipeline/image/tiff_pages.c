#include "pipeline/image/tiff_pages.h"

#include "base/memory.h"
#include "base/numbers.h"

enum { PAGE_LIMIT = UINT16_MAX };
enum { TAG_SUBFILE_TYPE = 254, TAG_COMPRESSION = 259 };
enum { SUBFILE_REDUCED = 1, SUBFILE_MASK = 4, COMPRESSION_GROUP3 = 3, TYPE_SHORT = 3 };

/* An entry is a tag, a type, a count and a value. */
enum { ENTRY_BYTES_MOST = 20 };
/* Entries are in the order of their tags, so TAG_SUBFILE_TYPE and TAG_COMPRESSION are among the
 * first this many. */
enum { ENTRIES_READ = 8 };

static size_t entry_bytes(const tiff_pages_t *pages) {
  return 4 + 2 * pages->pointer_bytes;
}

static void read_entry(const tiff_pages_t *pages, const uint8_t *entry, tiff_page_t *page) {
  const uint64_t tag = read_unsigned(entry, 2, pages->big_endian);
  const bool is_short = read_unsigned(entry + 2, 2, pages->big_endian) == TYPE_SHORT;
  const uint64_t value =
      read_unsigned(entry + 4 + pages->pointer_bytes, is_short ? 2 : 4, pages->big_endian);
  if (tag == TAG_SUBFILE_TYPE) page->is_preview = value & (SUBFILE_REDUCED | SUBFILE_MASK);
  if (tag == TAG_COMPRESSION) page->is_group3_fax = value == COMPRESSION_GROUP3;
}

static bool read_number(const byte_source_t *source, const tiff_pages_t *pages, uint64_t offset,
                        size_t bytes, uint64_t *out) {
  uint8_t field[8];
  if (source_read(source, offset, bytes, field, NULL) != PIPELINE_OK) return false;
  *out = read_unsigned(field, bytes, pages->big_endian);
  return true;
}

/* A directory is a count, that many entries, and a pointer to the next, which this returns. */
static uint64_t read_directory(const byte_source_t *source, const tiff_pages_t *pages,
                               tiff_page_t *page) {
  const size_t count_bytes = pages->pointer_bytes == 8 ? 8 : 2;
  uint64_t count = 0;
  if (!read_number(source, pages, page->directory, count_bytes, &count)) return 0;
  const uint64_t first = page->directory + count_bytes;
  if (count > UINT16_MAX) return 0;
  const uint64_t link = first + count * entry_bytes(pages);
  uint8_t entries[ENTRIES_READ * ENTRY_BYTES_MOST];
  const size_t bytes = min_int((int64_t)count, ENTRIES_READ) * entry_bytes(pages);
  uint64_t next = 0;
  if (source_read(source, first, bytes, entries, NULL) != PIPELINE_OK ||
      !read_number(source, pages, link, pages->pointer_bytes, &next)) {
    return 0;
  }
  for (size_t at = 0; at < bytes; at += entry_bytes(pages)) read_entry(pages, entries + at, page);
  page->link = link;
  return next;
}

static bool is_listed(const tiff_pages_t *pages, uint64_t directory) {
  for (size_t i = 0; i < pages->count; i++) {
    if (pages->at[i].directory == directory) return true;
  }
  return false;
}

/* Drops thumbnails and masks, unless that would leave nothing: some programs mark every page as
 * one. */
static void drop_previews(tiff_pages_t *pages) {
  size_t kept = 0;
  for (size_t i = 0; i < pages->count; i++) {
    if (!pages->at[i].is_preview) pages->at[kept++] = pages->at[i];
  }
  if (kept) pages->count = kept;
}

pipeline_status_t tiff_find_pages(const byte_source_t *source, tiff_pages_t *out,
                                  pipeline_error_t *error) {
  enum { BIG_TIFF = 43 };
  *out = (tiff_pages_t){0};
  uint8_t header[4];
  const pipeline_status_t status = source_read(source, 0, sizeof header, header, error);
  if (status != PIPELINE_OK) return status;
  out->big_endian = header[0] == 'M';
  out->pointer_bytes = read_unsigned(header + 2, 2, out->big_endian) == BIG_TIFF ? 8 : 4;
  uint64_t next = 0;
  /* In both forms, the offset of the first pointer equals its size. */
  if (!read_number(source, out, out->pointer_bytes, out->pointer_bytes, &next) || !next) {
    return error_set(error, PIPELINE_BAD_INPUT, "the TIFF has no pages");
  }
  size_t capacity = 0;
  for (uint64_t furthest = 0; next && (next > furthest || !is_listed(out, next));) {
    if (out->count == PAGE_LIMIT) {
      return error_set(error, PIPELINE_BAD_INPUT, "the TIFF has more than the limit of %d pages",
                       PAGE_LIMIT);
    }
    if (!memory_reserve(&out->at, &capacity, out->count + 1, sizeof *out->at)) {
      return error_no_memory(error);
    }
    if (next > furthest) furthest = next;
    tiff_page_t *page = &out->at[out->count++];
    *page = (tiff_page_t){.directory = next};
    next = read_directory(source, out, page);
  }
  drop_previews(out);
  return PIPELINE_OK;
}

void tiff_isolate_page(const tiff_pages_t *pages, const tiff_page_t *page, uint64_t offset,
                       size_t bytes, uint8_t *data) {
  const size_t width = pages->pointer_bytes;
  for (size_t i = 0; i < width; i++) {
    /* A byte before `offset` wraps round to a large index. */
    const uint64_t in_header = width + i - offset;
    const uint64_t in_link = page->link + i - offset;
    const size_t shift = 8 * (pages->big_endian ? width - 1 - i : i);
    if (in_header < bytes) data[in_header] = (uint8_t)(page->directory >> shift);
    if (in_link < bytes) data[in_link] = 0;
  }
}
