/* What follows from the choice of a tile for the kernel of series.cuh, and that choice. */
#ifndef TARN_KERNELS_CUDA_SERIES_SERIES_LAYOUT_H
#define TARN_KERNELS_CUDA_SERIES_SERIES_LAYOUT_H

#include "kernels/cuda/cuda_backend.h"

typedef struct series_layout {
  series_tile_t tile;
  int64_t groups;       /* Of a tile's channels. */
  int64_t input_groups; /* Those that a tile fetches. */
  int64_t strips;       /* In a row of a tile. */
  int64_t patch_columns;
  int64_t patch_pixels; /* The most in any tile. */
  int64_t image_tiles;
  int32_t staged_gate_layers;
  series_places_t at;
  int64_t shared_bytes;
  int resident; /* The blocks that fit on a multiprocessor, which may be none. */
} series_layout_t;

/* With `alone`, it takes so much shared memory that a block has a multiprocessor to itself. */
series_layout_t series_layout(const cuda_device_t *gpu, const kernel_t *kernel, series_tile_t tile,
                              bool alone);

/* The quickest tile, which has no rows unless it should be quicker than launching each layer. For a
 * kernel that is `in_company`, neither that nor the tile of a gate depends on the size of the
 * batch. */
series_tile_t paying_series_tile(const backend_t *backend, const kernel_t *kernel);

static inline bool has_projection(const kernel_t *kernel) {
  return kernel->in[1].data != NULL;
}

#endif
