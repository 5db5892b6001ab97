/* Which JPEGs a device may decode. nvJPEG reports no damage, and reads odd headers in its own way,
 * so it gets only the common kind of file, whole: baseline, one scan, grey or YCbCr, with nothing
 * that libjpeg would warn of. Every other file goes to libjpeg, which reads it or says why not. */
#ifndef TARN_PIPELINE_IMAGE_DEVICE_PLAIN_JPEG_H
#define TARN_PIPELINE_IMAGE_DEVICE_PLAIN_JPEG_H

#include "base/error.h"

/* A baseline file has two tables of each class. An MCU is the group of blocks that repeats. */
enum { HUFFMAN_TABLES = 2, LONGEST_CODE = 16, MOST_MCU_BLOCKS = 6 };

typedef struct plain_jpeg {
  const uint8_t *data; /* Borrowed. */
  size_t bytes;        /* Up to the end of the end marker. */
  int32_t width;
  int32_t height;
  int orientation; /* As exif_orientation gives it. */

  const uint8_t *scan; /* The entropy-coded data. */
  /* Each table as the file has it: a count of codes for each length, and then their symbols. NULL
   * for one that the file does not define. */
  const uint8_t *dc_tables[HUFFMAN_TABLES];
  const uint8_t *ac_tables[HUFFMAN_TABLES];
  struct {
    uint8_t dc;
    uint8_t ac;
  } blocks[MOST_MCU_BLOCKS]; /* The tables of each block of an MCU. */
  int block_count;
  int64_t mcu_count;
  int64_t restart_interval; /* In MCUs; 0 for none. */
} plain_jpeg_t;

static inline int64_t plain_jpeg_pixels(const plain_jpeg_t *jpeg) {
  return (int64_t)jpeg->width * jpeg->height;
}

/* Reads the markers. False unless they are those of a plain JPEG within the limits on size. */
bool plain_jpeg_read(const void *data, size_t bytes, plain_jpeg_t *out);

/* Whether the scan holds exactly the blocks that it should, in valid codes. It follows the Huffman
 * codes but computes no coefficients, which is several times quicker than decoding. */
bool plain_jpeg_is_whole(const plain_jpeg_t *jpeg);

#endif
