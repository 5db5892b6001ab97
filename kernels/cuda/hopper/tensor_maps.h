/* Describing fp16 operands to Hopper's copy engine. */
#ifndef TARN_KERNELS_CUDA_HOPPER_TENSOR_MAPS_H
#define TARN_KERNELS_CUDA_HOPPER_TENSOR_MAPS_H

#include "kernels/cuda/cuda_backend.h"

/* Boxes of `outputs` rows, shuffled as channel_of_tile_row says. */
CUresult map_filter(tensor_map_t *map, const conv_arguments_t *conv, int outputs);
/* Boxes of `box_pixels` out of `pixels`, with no regard to the image's rows. */
CUresult map_pixels(tensor_map_t *map, const image_t *image, uint32_t pixels, int box_pixels);
/* One tap of `box_pixels` windows in a row, over a width that is `span` - 1 more than theirs. */
CUresult map_windows(tensor_map_t *map, const conv_arguments_t *conv, int32_t images, int span,
                     int box_pixels);
/* Patches of 2, 4 or 8 channel groups, swizzled over that many. */
CUresult map_patches(tensor_map_t *map, const view_t *image, int groups, int columns, int rows);

#endif
