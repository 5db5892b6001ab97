/* Converts video frames to RGB. It is a formula, so that a frame that is already on the device is
 * converted there. The frames have limited range, in which luma runs from 16 to 235, and each pair
 * of U and V serves 2 x 2 pixels. The arithmetic is in integers, so both devices give the same
 * bytes. */
#ifndef TARN_KERNELS_SHARED_YUV_H
#define TARN_KERNELS_SHARED_YUV_H

#include "kernels/shared/view.h"

enum {
  YUV_FRACTION_BITS = 20,
  /* A patch is two rows of this many pixels, whose RGB fills whole 32-bit words. */
  YUV_PATCH_WIDTH = 4,
  YUV_PATCH_WORDS = 3,
};

/* What one level of luma, U or V adds to a channel, times 2^YUV_FRACTION_BITS. */
typedef struct yuv_matrix {
  int32_t luma;
  int32_t v_to_red;
  int32_t u_to_green;
  int32_t v_to_green;
  int32_t u_to_blue;
} yuv_matrix_t;

SHARED_INLINE uint32_t yuv_byte(int32_t scaled) {
  const int32_t level = (scaled + (1 << (YUV_FRACTION_BITS - 1))) >> YUV_FRACTION_BITS;
  return level < 0 ? 0 : level > 255 ? 255 : level;
}

/* A pixel's red, green and blue, as the low three bytes. `u` and `v` are 0 for grey. */
SHARED_INLINE uint32_t yuv_pixel(const yuv_matrix_t *matrix, int32_t luma, int32_t u, int32_t v) {
  const int32_t grey = (luma - 16) * matrix->luma;
  return yuv_byte(grey + v * matrix->v_to_red) |
         yuv_byte(grey + u * matrix->u_to_green + v * matrix->v_to_green) << 8 |
         yuv_byte(grey + u * matrix->u_to_blue) << 16;
}

SHARED_INLINE int32_t yuv_sample(const view_t *plane, int32_t row, int32_t column) {
  const uint8_t *start = (const uint8_t *)plane->data + (size_t)row * plane->strides[0];
  return start[column * plane->strides[1]];
}

/* Converts one patch. in[0] is the luma, [H, W], and in[1] and in[2] are U and V, [H / 2, W / 2].
 * They are read as bytes, so they may have any address and strides. `out` is [H / 2, patches in a
 * row], with each element the first word of a patch. A row's last patch may reach past W, where it
 * repeats pixels. */
SHARED_INLINE void yuv_patch(const yuv_matrix_t *matrix, const view_t *out, const view_t *in,
                             int32_t row, int32_t column) {
  const int32_t last_pair = in[1].shape.dims[1] - 1;
  uint32_t pixels[2][YUV_PATCH_WIDTH];
  for (int x = 0; x < YUV_PATCH_WIDTH; x += 2) {
    const int32_t wanted = (column * YUV_PATCH_WIDTH + x) / 2;
    const int32_t pair = wanted < last_pair ? wanted : last_pair;
    const int32_t u = yuv_sample(&in[1], row, pair) - 128;
    const int32_t v = yuv_sample(&in[2], row, pair) - 128;
    for (int y = 0; y < 2; y++) {
      pixels[y][x] = yuv_pixel(matrix, yuv_sample(&in[0], 2 * row + y, 2 * pair), u, v);
      pixels[y][x + 1] = yuv_pixel(matrix, yuv_sample(&in[0], 2 * row + y, 2 * pair + 1), u, v);
    }
  }
  uint32_t *to = (uint32_t *)out->data + row * out->strides[0] + column * YUV_PATCH_WORDS;
  for (int y = 0; y < 2; y++, to += out->strides[0] / 2) {
    to[0] = pixels[y][0] | pixels[y][1] << 24;
    to[1] = pixels[y][1] >> 8 | pixels[y][2] << 16;
    to[2] = pixels[y][2] >> 16 | pixels[y][3] << 8;
  }
}

SHARED_INLINE void yuv_element(const yuv_matrix_t *matrix, const view_t *out, const view_t *in,
                               int32_t element) {
  yuv_patch(matrix, out, in, element / out->shape.dims[1], element % out->shape.dims[1]);
}

#endif
