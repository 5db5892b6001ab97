/* Describing operands to Hopper's copy engine (TMA). A tensor map gives an operand's layout
 * and the shape of the box that one copy moves, so that a kernel fetches a tile, with its zero
 * padding, by one instruction. */
#ifndef TARN_KERNELS_CUDA_HOPPER_TENSOR_MAPS_H
#define TARN_KERNELS_CUDA_HOPPER_TENSOR_MAPS_H

#include "kernels/cuda/cuda_backend.h"

/* Maps a filter in boxes of `outputs` rows, shuffled as channel_of_tile_row says. */
CUresult map_filter(tensor_map_t *map, const conv_arguments_t *conv, int outputs);
/* These map a pointwise convolution's input, and any one's residual, as one list of pixels with no
 * regard to rows, in boxes of `box_pixels`. */
CUresult map_pixels(tensor_map_t *map, const conv_arguments_t *conv, int box_pixels);
CUresult map_residual(tensor_map_t *map, const conv_arguments_t *conv, int box_pixels);
/* Maps a convolution's input so that a box is one tap of `box_pixels` consecutive windows. Each row
 * has `span` - 1 more windows than the output has columns; `span` is the taps in a step. */
CUresult map_windows(tensor_map_t *map, const conv_arguments_t *conv, int32_t images, int span,
                     int box_pixels);
/* Maps an fp16 image in boxes of `rows` by `columns` pixels and of 2, 4 or 8 channel groups,
 * swizzled over that many groups. */
CUresult map_patches(tensor_map_t *map, const view_t *image, int groups, int columns, int rows);

#endif
