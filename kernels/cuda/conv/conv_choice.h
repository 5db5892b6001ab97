/* How a dense convolution is shared out among the blocks of conv.cu or patch_conv.cu. The words are
 * those of tile_sums.cuh. */
#ifndef TARN_KERNELS_CUDA_CONV_CONV_CHOICE_H
#define TARN_KERNELS_CUDA_CONV_CONV_CHOICE_H

#include "kernels/cuda/cuda_backend.h"

typedef struct tiling {
  const conv_tile_t *tile;
  int64_t rows; /* These two are the rectangle of a tile that is `in_patches`. */
  int64_t columns;
  int64_t tiles;
  int64_t slices;
  int64_t steps; /* In each slice but the last, which may have fewer. */
  int64_t shared_bytes;
} tiling_t;

/* With this tile, and one slice. */
tiling_t whole_tiling(const kernel_t *kernel, const conv_tile_t *tile);
/* The quickest by a model of its time. Once the kernel's `layers` is set, every choice without
 * slices adds up in the same order. */
tiling_t best_tiling(const launcher_t *launcher, const kernel_t *kernel, bool may_slice);

/* Whether each output pixel reads one input pixel, in whole chunks. */
bool is_plain_product(const kernel_t *kernel);
/* The workspace for the sums of that many slices. */
size_t partials_bytes(const kernel_t *kernel, int64_t slices);

static inline int64_t patch_pixels(const tiling_t *tiling) {
  return (tiling->rows + PATCH_CONV_SIDE - 1) * (tiling->columns + PATCH_CONV_SIDE - 1);
}

static inline int64_t tap_chunks(const kernel_t *kernel) {
  return divide_up(conv_depth(kernel), chunk_elements(kernel->in[0].dtype));
}

static inline int64_t depth_chunks(const kernel_t *kernel) {
  return tap_chunks(kernel) * kernel->conv.window.size[0] * kernel->conv.window.size[1];
}

#endif
