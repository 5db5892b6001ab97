/* plain_jpeg_is_whole. A block is a DC code and then AC codes, each followed by the bits of its
 * value, until an end-of-block code or the 64th coefficient. The walk only counts both. */
#include <endian.h>
#include <string.h>

#include "pipeline/image/device/plain_jpeg.h"

enum { COEFFICIENTS = 64, LOOKUP_BITS = 12, LOOKUPS = 1 << LOOKUP_BITS };

/* The effect of one code, or of several in a row. */
typedef struct stride {
  uint8_t bits; /* Of the codes and their values. 0 where there is no valid code. */
  /* The coefficients that they pass. An end-of-block code counts as one, and adds ENDS_BLOCK. */
  uint8_t advance;
} stride_t;

enum { ENDS_BLOCK = 128, BAD_BLOCK = 256 };

typedef struct code_table {
  const uint8_t *source; /* As in plain_jpeg_t. */
  bool is_dc;
  /* By the next LOOKUP_BITS bits: the first code, and all the codes that lie within them. */
  stride_t first[LOOKUPS];
  stride_t all[LOOKUPS];
} code_table_t;

static stride_t stride_of(const code_table_t *table, int code_bits, int symbol) {
  enum { END_OF_BLOCK = 0, SIXTEEN_ZEROS = 0xf0, MOST_AC_BITS = 10 };
  if (table->is_dc) return (stride_t){code_bits + symbol, 1};
  if (symbol == END_OF_BLOCK) return (stride_t){code_bits, ENDS_BLOCK + 1};
  const int value_bits = symbol & 15;
  if (value_bits > MOST_AC_BITS || (!value_bits && symbol != SIXTEEN_ZEROS)) return (stride_t){0};
  return (stride_t){code_bits + value_bits, (symbol >> 4) + 1};
}

/* The code at the top of `bits`, found without a lookup. */
static stride_t search(const code_table_t *table, uint64_t bits) {
  const uint8_t *symbols = table->source + LONGEST_CODE;
  uint64_t first_code = 0;
  for (int length = 1; length <= LONGEST_CODE; length++) {
    const uint64_t rank = (bits >> (64 - length)) - first_code;
    const uint64_t count = table->source[length - 1];
    if (rank < count) return stride_of(table, length, symbols[rank]);
    symbols += count;
    first_code = 2 * (first_code + count);
  }
  return (stride_t){0};
}

static void build_table(code_table_t *table, const uint8_t *source, bool is_dc) {
  table->source = source;
  table->is_dc = is_dc;
  if (!source) return;
  uint8_t code_bits[LOOKUPS] = {0};
  memset(table->first, 0, sizeof table->first);
  const uint8_t *symbol = source + LONGEST_CODE;
  for (int length = 1, index = 0; length <= LOOKUP_BITS; length++) {
    for (int i = 0; i < source[length - 1]; i++) {
      const stride_t stride = stride_of(table, length, *symbol++);
      for (const int end = index + (LOOKUPS >> length); index < end; index++) {
        table->first[index] = stride;
        code_bits[index] = length;
      }
    }
  }
  for (int index = 0; !is_dc && index < LOOKUPS; index++) {
    stride_t all = table->first[index];
    while (all.bits && all.bits < LOOKUP_BITS && all.advance < COEFFICIENTS) {
      const int rest = (index << all.bits) & (LOOKUPS - 1);
      const stride_t next = table->first[rest];
      if (!next.bits || all.bits + code_bits[rest] > LOOKUP_BITS) break;
      all = (stride_t){all.bits + next.bits, all.advance + next.advance};
    }
    table->all[index] = all;
  }
}

typedef struct bit_reader {
  const uint8_t *next;
  const uint8_t *end;
  uint64_t bits; /* The next bit is the highest. */
  int count;     /* Negative once more bits have been taken than lie before the next marker. */
} bit_reader_t;

/* Reads at least 56 bits ahead, or up to a marker. The scan ends with one. */
static inline void refill(bit_reader_t *reader) {
  const uint64_t ONES = UINT64_MAX / 255;
  uint64_t word = UINT64_MAX;
  if (reader->end - reader->next >= (ptrdiff_t)sizeof word) {
    memcpy(&word, reader->next, sizeof word);
  }
  const bool has_0xff = (~word - ONES) & word & ONES << 7;
  if (!has_0xff) {
    reader->bits |= be64toh(word) >> reader->count;
    reader->next += (63 - reader->count) >> 3;
    reader->count |= 56;
    return;
  }
  while (reader->count < 56 && !(reader->next[0] == 0xff && reader->next[1])) {
    reader->bits |= (uint64_t)*reader->next << (56 - reader->count);
    reader->next += *reader->next == 0xff ? 2 : 1;
    reader->count += 8;
  }
}

static inline void skip(bit_reader_t *reader, stride_t stride) {
  reader->bits <<= stride.bits;
  reader->count -= stride.bits;
}

static inline stride_t next_code(const code_table_t *table, uint64_t bits) {
  const stride_t stride = table->first[bits >> (64 - LOOKUP_BITS)];
  return stride.bits ? stride : search(table, bits);
}

/* Takes the next AC codes of a block of which `passed` coefficients are done, and returns the new
 * count. That is BAD_BLOCK if there is no valid code, or if it leads past the block's end. */
static inline int walk_ac(bit_reader_t *reader, const code_table_t *ac, int passed) {
  stride_t stride = ac->all[reader->bits >> (64 - LOOKUP_BITS)];
  if (!stride.bits || passed + stride.advance % ENDS_BLOCK > COEFFICIENTS) {
    stride = next_code(ac, reader->bits);
    if (!stride.bits || passed + stride.advance % ENDS_BLOCK > COEFFICIENTS) return BAD_BLOCK;
  }
  skip(reader, stride);
  return passed + stride.advance;
}

/* A stride has at most 27 bits, so one refill serves two. */
static inline bool walk_block(bit_reader_t *reader, const code_table_t *dc,
                              const code_table_t *ac) {
  refill(reader);
  const stride_t stride = next_code(dc, reader->bits);
  if (!stride.bits) return false;
  skip(reader, stride);
  int passed = walk_ac(reader, ac, 1);
  while (passed < COEFFICIENTS) {
    refill(reader);
    passed = walk_ac(reader, ac, passed);
    if (passed < COEFFICIENTS) passed = walk_ac(reader, ac, passed);
  }
  return passed != BAD_BLOCK;
}

/* Some codes in a row, in the low `count` bits. */
typedef struct phrase {
  uint64_t bits;
  int count;
} phrase_t;

/* Appends the code of symbol 0: no change for DC, and the block's end for AC. False if the table
 * has none. */
static bool append_zero(phrase_t *phrase, const uint8_t *source) {
  const uint8_t *symbol = source + LONGEST_CODE;
  uint64_t code = 0;
  for (int length = 1; length <= LONGEST_CODE; length++, code *= 2) {
    for (int i = 0; i < source[length - 1]; i++, code++) {
      if (*symbol++) continue;
      *phrase = (phrase_t){phrase->bits << length | code, phrase->count + length};
      return true;
    }
  }
  return false;
}

/* The codes of an MCU of one colour, the same as the last. Margins and backgrounds are made of
 * these, and one comparison passes each. It has no bits if one refill could not hold them. */
static phrase_t flat_mcu(const plain_jpeg_t *jpeg) {
  phrase_t flat = {0};
  for (int i = 0; i < jpeg->block_count; i++) {
    if (!append_zero(&flat, jpeg->dc_tables[jpeg->blocks[i].dc]) ||
        !append_zero(&flat, jpeg->ac_tables[jpeg->blocks[i].ac])) {
      return (phrase_t){0};
    }
  }
  return flat.count <= 56 ? flat : (phrase_t){0};
}

static inline bool pass_phrase(bit_reader_t *reader, phrase_t phrase) {
  refill(reader);
  if (!phrase.count || reader->bits >> (64 - phrase.count) != phrase.bits) return false;
  skip(reader, (stride_t){phrase.count});
  return true;
}

/* Passes the marker, which must come after less than a byte of padding. */
static inline bool pass_marker(bit_reader_t *reader, int marker) {
  if (reader->count >= 8 || reader->next[0] != 0xff || reader->next[1] != marker) return false;
  *reader = (bit_reader_t){reader->next + 2, reader->end};
  return true;
}

bool plain_jpeg_is_whole(const plain_jpeg_t *jpeg) {
  enum { FIRST_RESTART = 0xd0, RESTART_MARKERS = 8, END_OF_IMAGE = 0xd9 };
  code_table_t dc[HUFFMAN_TABLES];
  code_table_t ac[HUFFMAN_TABLES];
  for (int i = 0; i < HUFFMAN_TABLES; i++) {
    build_table(&dc[i], jpeg->dc_tables[i], true);
    build_table(&ac[i], jpeg->ac_tables[i], false);
  }
  const phrase_t flat = flat_mcu(jpeg);
  bit_reader_t reader = {jpeg->scan, jpeg->data + jpeg->bytes};
  int64_t next_restart = jpeg->restart_interval ? jpeg->restart_interval : -1;
  int restarts = 0;
  for (int64_t mcu = 0; mcu < jpeg->mcu_count; mcu++) {
    if (mcu == next_restart) {
      if (!pass_marker(&reader, FIRST_RESTART + restarts++ % RESTART_MARKERS)) return false;
      next_restart += jpeg->restart_interval;
    }
    const int blocks = pass_phrase(&reader, flat) ? 0 : jpeg->block_count;
    for (int i = 0; i < blocks; i++) {
      if (!walk_block(&reader, &dc[jpeg->blocks[i].dc], &ac[jpeg->blocks[i].ac])) return false;
    }
    if (reader.count < 0) return false;
  }
  return pass_marker(&reader, END_OF_IMAGE);
}
