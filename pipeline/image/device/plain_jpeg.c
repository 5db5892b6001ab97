#include "pipeline/image/device/plain_jpeg.h"

#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "pipeline/image/image.h"
#include "pipeline/image/source.h"

enum {
  BASELINE_FRAME = 0xc0,
  HUFFMAN = 0xc4,
  FIRST_RESTART = 0xd0,
  END_OF_IMAGE = 0xd9,
  START_OF_SCAN = 0xda,
  QUANTISERS = 0xdb,
  RESTART_INTERVAL = 0xdd,
  JFIF = 0xe0,
  EXIF = 0xe1,
  ADOBE = 0xee,
  LAST_APPLICATION = 0xef,
  COMMENT = 0xfe,
};

enum { BLOCK_SIDE = 8, COEFFICIENTS = 64, QUANTISER_TABLES = 4, LIBJPEG_SIDE_LIMIT = 65500 };

/* A component, as the frame's header has it. */
typedef struct component {
  uint8_t id;
  uint8_t sampling; /* Blocks across an MCU in the upper four bits, and down it in the lower. */
  uint8_t quantiser;
} component_t;

typedef struct reader {
  plain_jpeg_t *jpeg;
  component_t components[3];
  size_t component_count;
  bool has_quantiser[QUANTISER_TABLES];
} reader_t;

/* Each read_* function takes a segment without its marker and length. */

static bool read_quantisers(reader_t *reader, const uint8_t *at, size_t bytes) {
  enum { TABLE_BYTES = 1 + COEFFICIENTS };
  if (bytes % TABLE_BYTES) return false;
  for (size_t i = 0; i < bytes; i += TABLE_BYTES) {
    if (at[i] >= QUANTISER_TABLES || reader->has_quantiser[at[i]]) return false;
    reader->has_quantiser[at[i]] = true;
  }
  return true;
}

/* The bytes of a Huffman table, or 0 if it is not valid. No code may be all ones. */
static size_t measure_huffman(const uint8_t *table, size_t bytes, bool is_dc) {
  enum { MOST_SYMBOLS = 256, MOST_DC_BITS = 11 };
  if (bytes < LONGEST_CODE) return 0;
  size_t symbols = 0;
  int free_codes = 1;
  for (int i = 0; i < LONGEST_CODE; i++) {
    symbols += table[i];
    free_codes = 2 * free_codes - table[i];
    if (free_codes < 1) return 0;
  }
  if (symbols > MOST_SYMBOLS || LONGEST_CODE + symbols > bytes) return 0;
  for (size_t i = 0; is_dc && i < symbols; i++) {
    if (table[LONGEST_CODE + i] > MOST_DC_BITS) return 0;
  }
  return LONGEST_CODE + symbols;
}

static bool read_huffman(plain_jpeg_t *jpeg, const uint8_t *at, size_t bytes) {
  for (const uint8_t *end = at + bytes; at < end;) {
    const int kind = *at >> 4;
    const int index = *at++ & 15;
    if (kind > 1 || index >= HUFFMAN_TABLES) return false;
    const uint8_t **table = kind ? &jpeg->ac_tables[index] : &jpeg->dc_tables[index];
    const size_t table_bytes = measure_huffman(at, end - at, !kind);
    if (*table || !table_bytes) return false;
    *table = at;
    at += table_bytes;
  }
  return true;
}

/* Colour must be 4:4:4, 4:2:2 or 4:2:0, with the ids that mean YCbCr. */
static bool read_frame(reader_t *reader, const uint8_t *at, size_t bytes) {
  enum { FIXED_BYTES = 6, SAMPLE_BITS = 8, LEAST_WIDTH = 5 };
  if (reader->component_count || bytes < FIXED_BYTES || at[0] != SAMPLE_BITS) return false;
  const size_t count = reader->component_count = at[5];
  if ((count != 1 && count != 3) || bytes != FIXED_BYTES + count * sizeof(component_t)) {
    return false;
  }
  memcpy(reader->components, at + FIXED_BYTES, count * sizeof(component_t));
  for (size_t i = 0; i < count; i++) {
    const component_t *component = &reader->components[i];
    const bool is_finer = component->sampling == 0x21 || component->sampling == 0x22;
    if (component->sampling != 0x11 && !(is_finer && i == 0 && count == 3)) return false;
    if (component->id != i + 1 || component->quantiser >= QUANTISER_TABLES) return false;
  }
  plain_jpeg_t *jpeg = reader->jpeg;
  jpeg->height = (int32_t)read_unsigned(at + 1, 2, true);
  jpeg->width = (int32_t)read_unsigned(at + 3, 2, true);
  /* libjpeg repeats the chroma of a narrower image, where nvJPEG would interpolate it. */
  if (jpeg->width < LEAST_WIDTH) return false;
  const int across = BLOCK_SIDE * (reader->components[0].sampling >> 4);
  const int down = BLOCK_SIDE * (reader->components[0].sampling & 15);
  jpeg->mcu_count = round_up(jpeg->width, across) / across * (round_up(jpeg->height, down) / down);
  return max_int(jpeg->width, jpeg->height) <= LIBJPEG_SIDE_LIMIT &&
         image_check_size(jpeg->width, jpeg->height, NULL) == PIPELINE_OK;
}

static bool read_scan_header(reader_t *reader, const uint8_t *at, size_t bytes) {
  static const uint8_t all_coefficients[] = {0, COEFFICIENTS - 1, 0};
  plain_jpeg_t *jpeg = reader->jpeg;
  const size_t count = reader->component_count;
  if (!count || bytes != 1 + 2 * count + sizeof all_coefficients || *at++ != count) return false;
  for (size_t i = 0; i < count; i++, at += 2) {
    const component_t *component = &reader->components[i];
    const int dc = at[1] >> 4;
    const int ac = at[1] & 15;
    if (at[0] != component->id || !reader->has_quantiser[component->quantiser] ||
        max_int(dc, ac) >= HUFFMAN_TABLES || !jpeg->dc_tables[dc] || !jpeg->ac_tables[ac]) {
      return false;
    }
    for (int left = (component->sampling >> 4) * (component->sampling & 15); left; left--) {
      jpeg->blocks[jpeg->block_count].dc = dc;
      jpeg->blocks[jpeg->block_count++].ac = ac;
    }
  }
  jpeg->scan = at + sizeof all_coefficients;
  return memcmp(at, all_coefficients, sizeof all_coefficients) == 0;
}

static bool read_segment(reader_t *reader, int marker, const uint8_t *at, size_t bytes) {
  enum { ADOBE_TRANSFORM = 11, YCBCR = 1 };
  plain_jpeg_t *jpeg = reader->jpeg;
  switch (marker) {
    case QUANTISERS:
      return read_quantisers(reader, at, bytes);
    case HUFFMAN:
      return read_huffman(jpeg, at, bytes);
    case BASELINE_FRAME:
      return read_frame(reader, at, bytes);
    case START_OF_SCAN:
      return read_scan_header(reader, at, bytes);
    case RESTART_INTERVAL:
      if (bytes == 2) jpeg->restart_interval = (int64_t)read_unsigned(at, 2, true);
      return bytes == 2;
    case EXIF:
      if (!jpeg->orientation) jpeg->orientation = exif_orientation(at, bytes);
      return true;
    case ADOBE:
      return bytes > ADOBE_TRANSFORM && at[ADOBE_TRANSFORM] == YCBCR;
    default:
      return marker == COMMENT || (marker >= JFIF && marker <= LAST_APPLICATION);
  }
}

/* Within a scan, a byte of 0xff is followed by 0 or by a restart marker. */
static bool find_end(plain_jpeg_t *jpeg, const uint8_t *end) {
  const uint8_t *at = jpeg->scan;
  while (end - at >= 2 && (at = memchr(at, 0xff, end - at - 1))) {
    const int marker = at[1];
    at += 2;
    if (!marker || (marker & ~7) == FIRST_RESTART) continue;
    jpeg->bytes = at - jpeg->data;
    return marker == END_OF_IMAGE;
  }
  return false;
}

bool plain_jpeg_read(const void *data, size_t bytes, plain_jpeg_t *out) {
  *out = (plain_jpeg_t){data};
  if (bytes < 2 || memcmp(data, "\xff\xd8", 2) != 0) return false;
  reader_t reader = {out};
  const uint8_t *end = out->data + bytes;
  const size_t failures = memory_failures(); /* Short of memory, libexif drops the orientation. */
  for (const uint8_t *at = out->data + 2; !out->scan;) {
    if (end - at < 4 || at[0] != 0xff) return false;
    const int64_t length = (int64_t)read_unsigned(at + 2, 2, true);
    if (length < 2 || length > end - at - 2) return false;
    if (!read_segment(&reader, at[1], at + 4, length - 2)) return false;
    at += 2 + length;
  }
  return memory_failures() == failures && find_end(out, end);
}
