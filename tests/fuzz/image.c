/* JPEG, PNG and BMP files, with their EXIF, and the list of a TIFF's pages. */
#include <arpa/inet.h>
#include <stdlib.h>
#include <string.h>

#include "tests/fuzz/target.h"

static uint32_t crc32_of(const char *data, size_t bytes) {
  uint32_t crc = UINT32_MAX;
  for (size_t i = 0; i < bytes; i++) {
    crc ^= (uint8_t)data[i];
    for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1 ? 0xedb88320 : 0);
  }
  return ~crc;
}

/* Otherwise no changed chunk would get past its checksum. */
static void mend_checksums(char *png, size_t bytes) {
  enum { SIGNATURE = 8, WORD = 4 };
  for (size_t at = SIGNATURE; at + 3 * WORD <= bytes;) {
    uint32_t word;
    memcpy(&word, png + at, WORD);
    const size_t checked = WORD + (size_t)ntohl(word);
    if (at + checked + 2 * WORD > bytes) return;
    word = htonl(crc32_of(png + at + WORD, checked));
    memcpy(png + at + WORD + checked, &word, WORD);
    at += checked + 2 * WORD;
  }
}

static void count_pages(const char *file, size_t bytes) {
  pipeline_document_t *document = NULL;
  pipeline_error_t error;
  if (succeeded(pipeline_document_open_bytes(file, bytes, NULL, &document, &error), &error)) {
    require(pipeline_document_page_count(document) >= 1);
  }
  pipeline_document_close(document);
}

static void decode(const char *file, size_t bytes) {
  pipeline_input_t *image = NULL;
  pipeline_error_t error;
  if (succeeded(pipeline_image_decode(file, bytes, &image, &error), &error)) {
    require(image->width > 0 && image->bytes == (size_t)3 * image->width * image->height);
    (void)((const volatile uint8_t *)image->data)[image->bytes - 1];
  }
  pipeline_image_free(image);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
  char *file = malloc(bytes + !bytes);
  require(file);
  memcpy(file, data, bytes);
  if (bytes > 4 && memcmp(file, "\x89PNG", 4) == 0) mend_checksums(file, bytes);
  /* libvips is not given pixels to decode: it aborts when an allocation is refused, as here. */
  const bool is_built_in = bytes && (*data == 0xff || *data == 0x89 || *data == 'B');
  (is_built_in ? decode : count_pages)(file, bytes);
  free(file);
  return 0;
}
