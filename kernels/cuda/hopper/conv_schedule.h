/* Choosing how Hopper's convolution covers a kernel: its tile, its walk, and how it shares out
 * shared memory. The choice follows from shapes alone, by a model of the time. */
#ifndef TARN_KERNELS_CUDA_HOPPER_CONV_SCHEDULE_H
#define TARN_KERNELS_CUDA_HOPPER_CONV_SCHEDULE_H

#include "kernels/cuda/cuda_backend.h"

typedef struct schedule {
  int tile;
  walk_t walk;
  int span[2];     /* The rows and the columns of taps in a step. */
  int64_t columns; /* Of an image, in the pixels or the tiles that the walk counts. */
  int64_t rows;
  int64_t steps;
  int64_t fetched_pixels;
  int64_t stage_pixels;
  int64_t tiles_across;
  int64_t tiles;
  int64_t blocks;
  int cluster;   /* The blocks that share each tile, or 0 for one. */
  bool in_teams; /* Whether each block has two. */
  int64_t stages;
  bool keeps_filter;
  int64_t shared_bytes;
  int64_t cycles; /* INT64_MAX for a schedule that cannot work. */
} schedule_t;

/* The steps that a tap takes for so many channels. */
static inline int64_t steps_over(int64_t channels, const kernel_t *kernel) {
  return divide_up(channels * (int64_t)dtype_bytes(kernel->in[0].dtype), HOPPER_ROW_BYTES);
}

/* The slices of a step that a kernel's last input channels need: one, two or all. */
static inline int last_slices(const kernel_t *kernel) {
  const int64_t bytes = conv_depth(kernel) * (int64_t)dtype_bytes(kernel->in[0].dtype);
  const int slices = (int)((bytes - 1) % HOPPER_ROW_BYTES / HOPPER_SLICE_BYTES + 1);
  return slices <= 2 ? slices : HOPPER_SLICES;
}

schedule_t schedule_for(const kernel_t *kernel, int tile, walk_t walk, int multiprocessors);
schedule_t best_schedule(const launcher_t *launcher, const kernel_t *kernel);

#endif
