/* Describing operands to Hopper's copy engine (TMA). A tensor map gives an operand's layout
 * and the shape of the box that one copy moves, so that a kernel fetches a tile, with its zero
 * padding, by one instruction. */
#ifndef TARN_KERNELS_CUDA_HOPPER_TENSOR_MAPS_H
#define TARN_KERNELS_CUDA_HOPPER_TENSOR_MAPS_H

#include "kernels/cuda/cuda_backend.h"

/* Maps a filter in boxes of `outputs` rows, shuffled as channel_of_tile_row says. */
CUresult map_filter(tensor_map_t *map, const conv_arguments_t *conv, int outputs);
/* These set the maps of a convolution's input and of its residual, so that a box is what a stage
 * holds. All the other arguments must be set. */
CUresult map_input(hopper_conv_arguments_t *arguments, int tile_pixels);
CUresult map_residual(hopper_conv_arguments_t *arguments, int tile_pixels);
/* Maps `count` fp16 images in boxes of a run of pixels, each of HOPPER_ROW_BYTES. */
CUresult map_pixels(tensor_map_t *map, image_t image, int32_t count, int box_pixels);
/* Maps an fp16 image in boxes of `rows` by `columns` pixels and of 2, 4 or 8 channel groups,
 * swizzled over that many groups. */
CUresult map_patches(tensor_map_t *map, const view_t *image, int groups, int columns, int rows);

#endif
