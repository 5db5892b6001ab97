/* The layers of a KERNEL_SERIES before its projection. Mobile networks and the feed-forward parts
 * of transformers widen an image, work on it, and narrow it again. The wide images are most of
 * their traffic, and in one launch those are never stored. */
#ifndef TARN_KERNELS_SHARED_SERIES_H
#define TARN_KERNELS_SHARED_SERIES_H

#include "kernels/shared/epilogue.h"

/* The operands that the layer would have as a kernel of its own. */
typedef struct series_layer {
  const void *weights; /* NULL if the series does not have this layer. */
  const float *bias;
  epilogue_t epilogue;
} series_layer_t;

/* The layers run in this order. */
typedef struct series {
  series_layer_t expansion; /* A pointwise convolution. */
  series_layer_t depthwise;
  series_layer_t gate;
  epilogue_t gate_hidden;
  int32_t gate_units;
  int32_t channels; /* Of every image between two layers. */
} series_t;

/* The outputs that one block of threads takes. A backend's `takes_series` chooses them. */
typedef struct series_tile {
  int32_t rows;
  int32_t columns;
  int32_t channels; /* Of the series' own, and not of the projection's. */
} series_tile_t;

#endif
