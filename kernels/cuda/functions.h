/* Tarn's own CUDA kernels, which are embedded in the library as one module for each .cu file.
 * Without the CUDA runtime, the driver must load each module and find each kernel by name; the
 * lists here generate both that lookup and the members that hold its results. */
#ifndef TARN_KERNELS_CUDA_FUNCTIONS_H
#define TARN_KERNELS_CUDA_FUNCTIONS_H

#include "device/cuda/cuda_device.h"
#include "kernels/cuda/arguments.h"

/* clang-format off */
#define CUDA_MODULES(X) \
  X(attention) X(conv) X(depthwise) X(depthwise_patch) X(depthwise_tile) X(flash_attention) \
  X(formula) X(gate) X(hopper_attention) X(hopper_conv) X(hopper_conv_tf32) X(hopper_depthwise) \
  X(hopper_feed_forward) X(hopper_separable) X(hopper_series) X(hopper_split_conv) X(layer_norm) \
  X(map) X(narrow_conv) X(patch_conv) X(recurrence) X(reduce) X(resample) X(rows) X(series) \
  X(shallow_conv) X(suppression) X(top)

/* Each row is: module, name, whether it is a RAGGED_KERNEL. The TYPED_FUNCTIONS exist for each
 * float type, as NAME_f32 and NAME_f16; the PLAIN_FUNCTIONS exist once. */
#define TYPED_FUNCTIONS(X) \
  X(conv, add_slices, 0) X(depthwise, depthwise, 1) X(gate, gate, 1) X(reduce, channel_sums, 1) \
  X(resample, average_pool, 1) X(resample, max_pool, 1) X(resample, resize, 1) X(rows, argmax, 0) \
  X(rows, softmax, 0) X(rows, held_argmax, 0) X(rows, held_softmax, 0) \
  X(layer_norm, layer_norm, 0) X(layer_norm, layer_norm_2, 0) X(layer_norm, layer_norm_3, 0) \
  X(layer_norm, layer_norm_4, 0) \
  X(recurrence, begin_recurrence, 0) X(recurrence, recurrence, 0)

#define PLAIN_FUNCTIONS(X) \
  X(attention, attention_16, 0) X(attention, attention_32, 0) \
  X(flash_attention, flash_attention_16, 1) X(flash_attention, flash_attention_32, 1) \
  X(flash_attention, flash_attention_64, 1) X(flash_attention, flash_attention_128, 1) \
  X(flash_attention, flash_attention_32_tf32, 1) X(flash_attention, flash_attention_64_tf32, 1) \
  X(flash_attention, spread_attention_32, 0) X(flash_attention, spread_attention_64, 0) \
  X(hopper_attention, hopper_attention_32, 1) X(hopper_attention, hopper_attention_64, 1) \
  X(map, chain_elements, 1) X(map, chain_groups, 1) X(map, transpose_floats, 1) \
  X(formula, formula, 0) X(formula, gather_rows, 0) X(formula, mark, 0) X(formula, yuv, 0) \
  X(map, copy_floats, 1) X(map, copy_rows, 1) X(map, map_elements, 1) \
  X(map, map_groups, 1) X(map, write_literal, 0) X(narrow_conv, narrow_conv_32, 1) \
  X(narrow_conv, narrow_conv_64, 1) X(narrow_conv, narrow_patches_32, 1) \
  X(narrow_conv, narrow_patches_64, 1) \
  X(reduce, reduce, 0) X(reduce, reduce_integers, 0) X(resample, sample, 0) \
  X(resample, sample_gray, 0) X(resample, sample_bicubic, 0) X(resample, sample_bicubic_gray, 0) \
  X(resample, sample_opencv, 0) X(resample, sample_opencv_gray, 0) \
  X(resample, sample_pillow, 0) X(resample, sample_pillow_gray, 0) \
  X(shallow_conv, shallow_conv_32, 0) X(shallow_conv, shallow_conv_64, 0) X(top, top_one, 0) \
  X(top, top_several, 0) X(hopper_conv, hopper_partial_argmax, 0) X(conv, partial_argmax, 0) \
  X(rows, argmax_of_partials, 0) X(hopper_separable, hopper_separable, 1) \
  X(series, series, 1) X(hopper_series, hopper_series, 1) X(suppression, suppression, 0)
/* clang-format on */

#define HOPPER_TILE_INDEX(groups, outputs, teams) HOPPER_TILE_##groups##x##outputs,
#define FEED_FORWARD_INDEX(outputs, groups) FEED_FORWARD_##outputs,
#define DIAGONAL_INDEX(...) DIAGONAL_NAME(__VA_ARGS__),
#define HOPPER_DEPTHWISE_INDEX(...) HOPPER_DEPTHWISE_NAME(__VA_ARGS__),
#define PATCH_INDEX(type, dtype, ...) PATCH_NAME(type, __VA_ARGS__),
#define MODULE_INDEX(name) MODULE_##name,
#define TILE_INDEX(type, dtype, pixels, outputs, chunks, down, across, deep, stages) \
  CONV_NAME(type, pixels, outputs, deep),
#define PATCH_CONV_INDEX(pixels, outputs, chunks, down, across, deep) \
  PATCH_CONV_NAME(pixels, outputs, deep),
#define TYPED_MEMBER(module, name, ragged) CUfunction name[2]; /* By dtype. */
#define PLAIN_MEMBER(module, name, ragged) CUfunction name;

enum { CUDA_MODULES(MODULE_INDEX) MODULE_COUNT };
enum { CONV_TILES(TILE_INDEX) PATCH_CONV_TILES(PATCH_CONV_INDEX) TILE_COUNT };

enum { HOPPER_TILES(HOPPER_TILE_INDEX) HOPPER_TILE_COUNT };
enum { HOPPER_DEPTHWISES(HOPPER_DEPTHWISE_INDEX) HOPPER_DEPTHWISE_COUNT };
enum { FEED_FORWARD_TILES(FEED_FORWARD_INDEX) FEED_FORWARD_COUNT };
enum { DEPTHWISE_DIAGONALS(DIAGONAL_INDEX) DIAGONAL_COUNT };
enum { DEPTHWISE_PATCHES(PATCH_INDEX) PATCH_COUNT };

typedef struct conv_tile {
  dtype_t dtype;
  int pixels;
  int outputs;
  int chunks;
  int threads;
  int layers; /* The warps that share out the depth of each sum. */
  int stages;
  int stage_bytes;
  bool in_patches; /* It is one of patch_conv.cu, whose stages hold only the filter. */
} conv_tile_t;

typedef struct hopper_tile {
  int pixels;
  int outputs;
  int teams;
} hopper_tile_t;

typedef struct patch_shape {
  dtype_t dtype;
  int size;
  int stride_down;
  int stride_across;
  int rows;
  int columns;
  int blocks;
} patch_shape_t;

extern const conv_tile_t conv_tiles[TILE_COUNT];
extern const conv_tile_t partial_argmax_tile[1];
extern const hopper_tile_t hopper_tiles[HOPPER_TILE_COUNT];
extern const patch_shape_t patch_shapes[PATCH_COUNT];
extern const patch_shape_t diagonal_shapes[DIAGONAL_COUNT];
extern const patch_shape_t hopper_depthwise_shapes[HOPPER_DEPTHWISE_COUNT];

enum { MOST_TWINS = 128 };

typedef struct cuda_functions {
  CUmodule modules[MODULE_COUNT];                     /* NULL for one that this GPU cannot run. */
  CUfunction hopper_conv[2][HOPPER_TILE_COUNT];       /* By dtype. TF32 lacks some tiles. */
  CUfunction hopper_split_conv[2][HOPPER_TILE_COUNT]; /* Likewise, for a few of the tiles. */
  CUfunction hopper_depthwise[HOPPER_DEPTHWISE_COUNT];
  CUfunction feed_forward[FEED_FORWARD_COUNT];
  CUfunction patches[PATCH_COUNT];
  CUfunction diagonals[DIAGONAL_COUNT];
  CUfunction conv[TILE_COUNT];
  TYPED_FUNCTIONS(TYPED_MEMBER)
  PLAIN_FUNCTIONS(PLAIN_MEMBER)
  CUfunction twins[MOST_TWINS][2]; /* Each RAGGED_KERNEL, and its twin that takes several parts. */
  size_t twin_count;
} cuda_functions_t;

/* Loads the kernels into the zeroed `functions`. The context must be current. */
pipeline_status_t cuda_functions_load(const cuda_device_t *device, cuda_functions_t *functions,
                                      pipeline_error_t *error);
/* Unloads the kernels, or what a failed load left. The context must be current. */
void cuda_functions_unload(cuda_functions_t *functions);

/* The twin of `function` that runs several parts of a ragged batch in one launch, or NULL if
 * `function` is not a RAGGED_KERNEL. */
CUfunction ragged_twin(const cuda_functions_t *functions, CUfunction function);

#endif
