/* What the launch code in C hands to the kernels in CUDA: one struct each, by value. Both sides
 * compile this header, so they agree on layouts and tile sizes. Each X-macro lists the variants of
 * a kernel once, for the .cu file that defines them and the tables that choose among them. */
#ifndef TARN_KERNELS_CUDA_ARGUMENTS_H
#define TARN_KERNELS_CUDA_ARGUMENTS_H

#include "kernels/shared/chain.h"
#include "kernels/shared/formula.h"
#include "kernels/shared/recurrence.h"
#include "kernels/shared/reduce.h"
#include "kernels/shared/sample.h"
#include "kernels/shared/series.h"
#include "kernels/shared/suppression.h"
#include "kernels/shared/window.h"

enum {
  WARP = 32,
  BLOCK_THREADS = 256, /* Unless a kernel says otherwise. */
  /* Added to a launch's shared memory; see launch_whole. Every kernel can read that size, whatever
   * its arguments are, and it is otherwise a multiple of eight. */
  CROWDED_MARK = 1,
  OVERLAP_MARK = 2,
  EARLY_MARK = 4,
  ALL_MARKS = CROWDED_MARK | OVERLAP_MARK | EARLY_MARK,
  LITERAL_BYTES = 1024,
  RAGGED_ARGUMENT_BYTES = 640, /* The most for one part of a RAGGED_KERNEL. */
  SAMPLE_JOBS = 64,
  SAMPLE_RUN = 2,
  RESIZE_SIDE = 2,
  COPY_RUN = 4,
  ROW_RUN = 8 * WARP,
  TRANSPOSE_SIDE = 64,
  DEPTHWISE_THREADS = 128,
  DIAGONAL_ROWS = 6,
  DIAGONAL_COLUMNS = 16,
  SHALLOW_THREADS = 128,
  SUMS_THREADS = 512,
  GATE_THREADS = 512,
  PARTIAL_FLOATS = CHANNEL_GROUP + 4, /* See add_rows. */
  TOP_THREADS = 512,
  TEAM_THREADS = 512,
  RECURRENCE_ROWS = 32,
  RECURRENCE_UNITS = CHANNEL_GROUP,
  RECURRENCE_THREADS = RECURRENCE_ROWS * RECURRENCE_UNITS,
  RECURRENCE_COUNTER_WORDS = 32, /* Each counter has a cache line to itself. */
  ROW_GROUPS = 4,                /* The channel groups of a row that a thread can hold. */
  ATTENTION_QUERIES = 32,
  ATTENTION_SPLITS = 4,
  FLASH_QUERIES = 64,
  FLASH_THREADS = FLASH_QUERIES / 16 * WARP,
  SPREAD_QUERIES = 16,
  SPREAD_KEYS = 128,
  BUNDLE_CHANNELS = 64,
  NARROW_CHANNELS = 4,
  NARROW_TILE_SIDE = 16,
  CHUNK_BYTES = 16,              /* What one thread can copy at a time. */
  MOST_SLICED_SUMS = 128 * 64,   /* The largest tile of conv.cu whose depth may be sliced. */
  LEAST_SHARED_BYTES = 64 << 10, /* What every supported GPU allows a block. */
  PATCH_CONV_SIDE = 3,
  HOPPER_ROW_BYTES = 128,  /* The depth of a step of Hopper's products. */
  HOPPER_SLICE_BYTES = 32, /* The depth of one of its instructions. */
  HOPPER_SLICES = HOPPER_ROW_BYTES / HOPPER_SLICE_BYTES,
  HOPPER_WIDEST_SHORTENED = 96, /* The widest tile that leaves out slices past the last channel. */
  HOPPER_PATCH_COLUMNS = 8,     /* The rows of a product that must be adjacent in shared memory. */
  HOPPER_DEPTH = HOPPER_ROW_BYTES / 2, /* The same in fp16 elements. */
  HOPPER_DEPTHWISE_THREADS = 256,
  HOPPER_GROUP_PIXELS = 64,
  HOPPER_GROUP_THREADS = 4 * WARP,
  HOPPER_MOST_STAGES = 12,
  HOPPER_MOST_CLUSTER = 8,
  HOPPER_ALIGNMENT = 1024,
  /* A multiprocessor's shared memory, less what each block must leave. */
  HOPPER_SHARED_BYTES = 227 << 10,
  SEPARABLE_THREADS = 512,
  SEPARABLE_ROWS = HOPPER_GROUP_PIXELS / DIAGONAL_COLUMNS,
  SEPARABLE_MIDDLE_BYTES = HOPPER_GROUP_PIXELS * HOPPER_DEPTH * 2,
  SEPARABLE_MOST_MIDDLES = 4,
  SEPARABLE_BARRIER_BYTES = 248,
  /* The output columns that a thread takes in a series' depthwise layer. An odd number spreads the
   * threads over the banks, and this one divides the widths of most classifiers. */
  SERIES_STRIP = 7,
  FEED_FORWARD_STEP = HOPPER_DEPTH, /* The hidden channels in a stage. */
  FEED_FORWARD_SLAB_BYTES = HOPPER_GROUP_PIXELS * HOPPER_ROW_BYTES,
};

/* The tiles of Hopper's convolution. Each row is: groups of four warps, output channels, and the
 * teams of such groups that have enough registers on one multiprocessor. */
/* clang-format off */
#define HOPPER_TILES(X) \
  X(1, 32, 2) X(1, 64, 2) X(1, 96, 2) X(1, 128, 2) X(2, 32, 2) X(2, 64, 2) X(2, 96, 2) \
  X(2, 128, 2) X(2, 192, 1) X(2, 256, 1) X(3, 192, 1)
#define HOPPER_TF32_TILES(X) \
  X(1, 32, 2) X(1, 64, 2) X(1, 128, 2) X(2, 64, 2) X(2, 128, 2) X(2, 192, 1) X(2, 256, 1)
/* Those of hopper_split_conv.cu, in both types. Each row is: groups, output channels. */
#define HOPPER_SPLIT_TILES(X) X(1, 32) X(1, 64) X(2, 64)

/* The variants of depthwise_patch.cu. Each row is: type, dtype, window size, stride down, stride
 * across, patch rows, patch columns. For one window, larger patches must come first. */
#define PATCHES_FOR(X, ...) \
  X(half, DTYPE_F16, __VA_ARGS__, 3, 4) X(half, DTYPE_F16, __VA_ARGS__, 2, 2) \
  X(float, DTYPE_F32, __VA_ARGS__, 2, 2)
#define DEPTHWISE_PATCHES(X) \
  PATCHES_FOR(X, 3, 1, 1) PATCHES_FOR(X, 3, 2, 2) PATCHES_FOR(X, 3, 2, 1) PATCHES_FOR(X, 3, 1, 2) \
  X(float, DTYPE_F32, 5, 1, 1, 2, 2) X(float, DTYPE_F32, 5, 2, 2, 2, 2) \
  X(float, DTYPE_F32, 5, 2, 1, 2, 2)
/* clang-format on */
#define PATCH_NAME(type, size, down, across, rows, columns) \
  depthwise_##size##_by_##down##x##across##_##rows##x##columns##_##type

/* The variants of depthwise_tile.cu. Each row is: window size, stride down, stride across. */
#define DEPTHWISE_DIAGONALS(X) X(5, 1, 1) X(5, 2, 1) X(5, 2, 2) X(7, 1, 1)
#define DIAGONAL_NAME(size, down, across) depthwise_##size##_by_##down##x##across##_diagonal

/* The variants of hopper_depthwise.cu. Each row is: window size, stride down, stride across, tile
 * rows, blocks that fit on a multiprocessor. For one window, taller tiles must come first. */
/* clang-format off */
#define HOPPER_DEPTHWISES(X) \
  X(3, 1, 1, 6, 4) X(3, 1, 1, 3, 4) X(3, 2, 1, 3, 4) X(3, 1, 2, 6, 4) X(3, 2, 2, 3, 4) \
  X(5, 1, 1, 6, 3) X(5, 1, 1, 3, 3) X(5, 2, 1, 3, 3) X(5, 2, 2, 3, 3) X(7, 1, 1, 6, 2)
/* clang-format on */
/* The bytes of shared memory for one row of a tile's inputs. It is the same for every width of
 * tile, and a multiple of 512, which is half the period of swizzling. */
#define HOPPER_DEPTHWISE_PITCH(size, across) \
  ((((DIAGONAL_COLUMNS - 1) * (across) + (size)) * 128 + 511) / 512 * 512)
#define HOPPER_DEPTHWISE_NAME(size, down, across, rows, blocks) \
  hopper_depthwise_##size##_by_##down##x##across##_##rows

/* The variants of hopper_separable.cu's two parts. A window is: size, stride down, stride across.
 */
#define SEPARABLE_WINDOWS(X) \
  X(3, 1, 1) X(3, 2, 1) X(3, 1, 2) X(3, 2, 2) X(5, 1, 1) X(5, 2, 1) X(5, 2, 2)
#define SEPARABLE_OUTPUTS(X) X(32) X(64) X(96) X(128) X(192) X(256)
/* The pixels in a row of a tile's inputs. Two rows are whole periods of swizzling. */
#define SEPARABLE_WIDTH(size, across) (((DIAGONAL_COLUMNS - 1) * (across) + (size) + 3) / 4 * 4)
/* The words that hold the taps and biases of a pair of channels, in whole vectors. */
#define SEPARABLE_TAP_WORDS(size) (((size) * (size) + 2 + 3) / 4 * 4)

/* The variants of hopper_feed_forward.cu. Each row is: output channels, the most groups of four
 * warps. */
#define FEED_FORWARD_TILES(X) X(64, 4) X(96, 4) X(128, 3) X(192, 3)

/* The tiles of conv.cu, from large to small. Each row is: type, dtype, pixels, output channels,
 * chunks of depth in a step, warps down, warps across, warps deep, stages. Here and in
 * PATCH_CONV_TILES, tiles that are equally many warps deep, and more than one, need the same
 * chunks, so that they add up in the same order. */
#define CONV_TILES(X)                          \
  X(half, DTYPE_F16, 128, 128, 4, 4, 2, 1, 3)  \
  X(half, DTYPE_F16, 256, 64, 4, 4, 1, 1, 3)   \
  X(half, DTYPE_F16, 128, 64, 4, 4, 1, 1, 3)   \
  X(half, DTYPE_F16, 128, 32, 4, 4, 1, 1, 3)   \
  X(half, DTYPE_F16, 64, 64, 8, 2, 2, 1, 3)    \
  X(half, DTYPE_F16, 64, 32, 8, 4, 1, 1, 4)    \
  X(half, DTYPE_F16, 64, 32, 16, 2, 1, 4, 3)   \
  X(half, DTYPE_F16, 32, 32, 16, 2, 1, 4, 4)   \
  X(half, DTYPE_F16, 16, 32, 32, 1, 1, 8, 3)   \
  X(float, DTYPE_F32, 128, 128, 4, 2, 4, 1, 3) \
  X(float, DTYPE_F32, 128, 64, 4, 2, 2, 1, 3)  \
  X(float, DTYPE_F32, 128, 32, 4, 4, 1, 1, 3)  \
  X(float, DTYPE_F32, 64, 64, 8, 2, 2, 2, 3)   \
  X(float, DTYPE_F32, 32, 32, 16, 1, 1, 8, 3)  \
  X(float, DTYPE_F32, 16, 32, 16, 1, 1, 8, 4)
/* The tile of partial_argmax, in which each warp has a whole run of outputs. */
#define PARTIAL_ARGMAX_TILE(X) X(half, DTYPE_F16, 128, PARTIAL_ARGMAX_RUN, 4, 8, 1, 1, 3)
#define CONV_NAME(type, pixels, outputs, deep) conv_##pixels##x##outputs##x##deep##_##type

/* The tiles of patch_conv.cu. Each row is: pixels, output channels, chunks in a slab, warps down,
 * warps across, warps deep. */
#define PATCH_CONV_TILES(X) \
  X(256, 64, 4, 4, 2, 1)    \
  X(256, 32, 4, 4, 1, 1)    \
  X(128, 32, 4, 4, 1, 2)    \
  X(64, 32, 8, 2, 1, 4)     \
  X(32, 32, 8, 2, 1, 4)
#define PATCH_CONV_NAME(pixels, outputs, deep) patch_conv_##pixels##x##outputs##x##deep
#define MOST_PATCH_PIXELS(pixels) ((pixels)*5 / 4 + 32)
/* The blocks of either kind of tile that must fit on a multiprocessor, which limits their
 * registers. */
#define CONV_BLOCKS(warps, sums) ((warps) > 4 || (sums) > 128 * 64 ? 2 : (sums) > 64 * 64 ? 3 : 4)

/* A divisor prepared by divisor_of, so that split_off can divide numbers under 2^31 with a
 * multiplication. */
typedef struct divisor {
  uint32_t value;
  uint32_t multiplier;
  uint32_t shift;
} divisor_t;

typedef struct image {
  void *data;
  int32_t height;
  int32_t width;
  int32_t channels;
  int32_t pitch;
} image_t;

/* An optional image of the output's shape. */
typedef struct residual {
  const void *data;
  int32_t pitch;
} residual_t;

/* The views of an elementwise kernel, the output first. */
typedef struct strided_operands {
  void *data[1 + CHAIN_INPUTS];
  dtype_t dtypes[1 + CHAIN_INPUTS];
  bool is_vector[1 + CHAIN_INPUTS]; /* Whether its channel groups are adjacent and aligned. */
  int32_t strides[1 + CHAIN_INPUTS][MAX_RANK]; /* Innermost axis first, as are `dims`. */
  divisor_t dims[MAX_RANK];
  int32_t rank;
  uint32_t count; /* Of elements, or of channel groups for the vector kernels. */
} strided_operands_t;

typedef struct map_arguments {
  strided_operands_t views;
  map_params_t map;
  epilogue_t epilogue;
} map_arguments_t;

typedef struct chain_arguments {
  strided_operands_t views;
  chain_t chain;
} chain_arguments_t;

/* `views` is the first of COPY_RUN parts of the outermost axis, each of which lies `steps` after
 * the one before. The whole has `elements`, so the last parts may be short or empty. */
typedef struct copy_arguments {
  strided_operands_t views;
  int32_t steps[2];
  uint32_t elements;
} copy_arguments_t;

/* The first axis of `tiles` is that along which the output is adjacent, and the second the input.
 * Those two are counted in tiles. A copy of rows has only the first. */
typedef struct tiled_copy_arguments {
  strided_operands_t tiles;
  int32_t extents[2];
  epilogue_t epilogue;
} tiled_copy_arguments_t;

typedef struct literal_arguments {
  uint8_t *out;
  uint32_t count;
  uint8_t bytes[LITERAL_BYTES];
} literal_arguments_t;

/* Finds an output pixel and a channel group from a thread's number. */
typedef struct image_grid {
  divisor_t groups;
  divisor_t columns;
  divisor_t rows;
  uint32_t count;
} image_grid_t;

typedef struct conv_arguments {
  image_t in;
  image_t out;
  residual_t residual;
  const void *filter;
  const float *bias;
  const void *slopes;
  window_t window;
  epilogue_t epilogue;
  /* For the dense kernels, `groups` is the chunks in a tap of the filter, and `count` is the number
   * of output pixels. */
  image_grid_t grid;
  divisor_t window_columns;
  divisor_t output_tiles;
  bool tf32;
  bool adds_last;
  bool bundled; /* Each output reads only its own BUNDLE_CHANNELS of the input. */
} conv_arguments_t;

typedef struct sliced_conv_arguments {
  conv_arguments_t conv;
  float *partials; /* Aligned [slices, pixels, channels]; NULL if there is one slice. */
  int32_t slices;
  int32_t slice_steps;
  int32_t depth_chunks;  /* Of one output's weights. */
  bool is_plain_product; /* Each output pixel reads one input pixel, in whole chunks. */
} sliced_conv_arguments_t;

typedef struct patch_conv_arguments {
  sliced_conv_arguments_t sliced; /* Its steps are slabs. */
  divisor_t tiles_across;
  divisor_t tiles_down;
  divisor_t tile_columns;
  divisor_t patch_columns;
  int32_t tile_rows;
  int32_t patch_pixels;
} patch_conv_arguments_t;

typedef struct narrow_conv_arguments {
  conv_arguments_t conv;
  int32_t strides[4]; /* The input's strides, in elements. */
  int32_t taps;
  int32_t steps;
  image_grid_t tiles; /* These three are for the kernels that stage patches. */
  divisor_t patch_columns;
  uint32_t patch_pixels;
} narrow_conv_arguments_t;

/* A CUtensorMap. */
typedef struct __attribute__((aligned(128))) tensor_map {
  uint64_t opaque[16];
} tensor_map_t;

/* What a stage of Hopper's convolution holds of the input. */
typedef enum walk {
  WALK_PIXELS,  /* A run of the pixels of a pointwise convolution. */
  WALK_WINDOWS, /* One tap of each of a run of windows. */
  WALK_ROWS,    /* The same, over the padded width, which serves a whole row of taps. */
  /* A rectangle, HOPPER_PATCH_COLUMNS wide, and its margin for one row of taps or for them all. */
  WALK_PATCH_ROWS,
  WALK_PATCHES,
  WALK_COUNT,
} walk_t;

typedef struct hopper_conv_arguments {
  tensor_map_t in;
  tensor_map_t filter;
  tensor_map_t residual;
  /* Its `window_columns` is the steps across the window. For patches, the `columns` and `rows` of
   * its grid count tiles. */
  conv_arguments_t conv;
  divisor_t steps_down; /* The steps down the window. */
  uint32_t tiles;
  uint16_t steps;
  /* The steps from this one on need only `last_slices` of each row, which is 1 or 2. */
  uint16_t whole_steps;
  uint16_t fetched_pixels; /* For each step. */
  uint16_t stage_pixels;
  uint8_t span[2]; /* The rows and the columns of taps in a step. */
  uint8_t last_slices;
  uint8_t stages;
  uint8_t walk;
  bool keeps_filter;
} hopper_conv_arguments_t;

typedef struct hopper_depthwise_arguments {
  tensor_map_t in;
  tensor_map_t out;
  const void *filter;
  const float *bias;
  epilogue_t epilogue;
  image_grid_t grid; /* A grid of tiles, whose `count` is the tiles that have the same channels. */
  int32_t groups;
  int32_t shift;  /* A tile has 1 << shift channel groups. */
  int32_t height; /* The input's height. */
  int32_t out_width;
  int32_t pad_before[2];
  int32_t row_bytes; /* The bytes that are fetched for each row of a tile's inputs. */
} hopper_depthwise_arguments_t;

typedef struct hopper_separable_arguments {
  tensor_map_t in;
  tensor_map_t filter;
  conv_arguments_t conv; /* Of the pointwise part, but with the first part's input and window. */
  series_layer_t depthwise;
  image_grid_t tiles;
  divisor_t slabs;   /* The steps for each tile. */
  divisor_t stages;  /* In the ring of inputs. */
  divisor_t middles; /* The stages in the ring between the two parts. */
  int32_t outputs;   /* One of SEPARABLE_OUTPUTS. */
  int32_t shift;     /* A step has 1 << shift channel groups. */
  int32_t patch_bytes;
  int32_t stage_bytes;
  int32_t middles_offset; /* In shared memory. */
  int32_t taps_offset;
  int32_t biases_offset;
  int32_t barriers_offset;
} hopper_separable_arguments_t;

typedef struct feed_forward_arguments {
  tensor_map_t in;
  tensor_map_t expansion;
  tensor_map_t projection;
  conv_arguments_t conv; /* Of the projection. */
  series_layer_t first;  /* The expansion. */
  int32_t hidden;
  int32_t slices; /* Of an input pixel; see HOPPER_SLICE_BYTES. */
  int32_t slabs;  /* Rows of HOPPER_ROW_BYTES in an input pixel. */
  int32_t steps;
  int32_t stages; /* If there is one for each step, the weights are fetched only once. */
  int32_t stage_bytes;
  uint32_t tiles;
} feed_forward_arguments_t;

typedef struct resample_arguments {
  image_t in;
  residual_t residual;
  image_t out;
  image_grid_t grid;
  pool_params_t pool;
  resize_params_t resize;
  const float *factors[2]; /* For a resize's input and its residual. Either may be NULL. */
} resample_arguments_t;

/* The images that a run of a launch's jobs write. */
typedef struct sample_target {
  void *data;
  int32_t strides[4];
  int32_t height;
  divisor_t columns;
  int32_t first_job;
} sample_target_t;

typedef struct sample_arguments {
  sample_job_t jobs[SAMPLE_JOBS];
  sample_target_t targets[RAGGED_PARTS];
  normalization_t normalization;
  dtype_t dtype;
  uint8_t target_of_job[SAMPLE_JOBS];
} sample_arguments_t;

typedef struct reduce_arguments {
  view_t in;
  view_t out;
  int32_t outputs;
  int32_t count;
  uint32_t lanes; /* The threads that share each output: 1 or WARP. */
  reduction_t reduction;
  epilogue_t epilogue;
} reduce_arguments_t;

typedef struct top_arguments {
  view_t in;
  int64_t *out;
  uint32_t lines;
  uint32_t length;
  uint32_t picks;
  bool largest_first;
} top_arguments_t;

typedef struct formula_arguments {
  view_t out;
  view_t in[FORMULA_INPUTS];
  uint32_t count;
  formula_t formula;
} formula_arguments_t;

typedef struct suppression_arguments {
  view_t out;
  view_t in[3];
  box_rules_t rules;
} suppression_arguments_t;

typedef struct recurrence_arguments {
  view_t out;
  view_t in[4];
  recurrence_t how;
  uint32_t *counters; /* The tasks that have been taken, and then each chain's finished ones. */
  void *operands;     /* [2, D, B, H], aligned, of the weights' type. */
  divisor_t unit_tiles;
  divisor_t row_tiles;
  divisor_t chains;
  uint32_t tasks;
  int32_t gates;
} recurrence_arguments_t;

/* A block's threads as rows, each with a thread for each channel group. */
typedef struct thread_rows {
  divisor_t groups;
  int32_t count;
  int32_t lane_shift; /* In adding the rows up, each channel has 1 << lane_shift lanes. */
} thread_rows_t;

typedef struct channel_sums_arguments {
  image_t in;
  void *out;
  int32_t out_pitch;
  divisor_t runs;
  dtype_t out_type;
  epilogue_t epilogue;
  thread_rows_t rows;
  int32_t run_pixels;
} channel_sums_arguments_t;

typedef struct gate_layers {
  const void *weights;
  const float *bias;
  thread_rows_t rows;
  int32_t channels;
  int32_t units;
  int32_t staged; /* How many of the two layers are copied to shared memory. */
  float mean_scale;
  epilogue_t hidden;
  epilogue_t epilogue;
} gate_layers_t;

typedef struct gate_arguments {
  image_t in;
  image_t out;
  const void *sums;
  gate_layers_t layers;
  int32_t pixels;
  int32_t runs;
  divisor_t slices;
  bool gives_factors;
} gate_arguments_t;

/* Where a block keeps the parts of a series in shared memory, in chunks from its start. */
typedef struct series_places {
  int32_t expansion; /* The weights of each layer. */
  int32_t taps;
  int32_t gate;
  int32_t projection;
  int32_t biases;   /* Those of the expansion, the depthwise layer and the projection. */
  int32_t input;    /* The tile's patch of the input, if there is an expansion. */
  int32_t patch;    /* The depthwise layer's input. The gate then works here. */
  int32_t filtered; /* Its output, which takes the room of the expansion's operands. */
  int32_t sums;     /* Of each strip's channels. */
  int32_t inbox;    /* The sums of each of the image's tiles, as their blocks send them. */
  int32_t gate_values;
} series_places_t;

typedef struct series_arguments {
  conv_arguments_t conv; /* Of the projection, but with the series' input and window. */
  series_layer_t expansion;
  series_layer_t depthwise;
  gate_layers_t gate;
  image_grid_t tiles; /* Its `groups` counts runs of a tile's channels. */
  int32_t channels;
  int32_t tile_rows;
  divisor_t tile_columns;
  divisor_t patch_columns;
  divisor_t strips; /* In a row of a tile. */
  divisor_t groups; /* Of a tile's channels. */
  divisor_t pairs;  /* Likewise. */
  divisor_t input_groups;
  /* Into how many parts the outputs of 16 pixels are dealt, so that every warp has some. */
  divisor_t expansion_parts;
  divisor_t projection_parts;
  series_places_t at;
} series_arguments_t;

typedef struct rows_arguments {
  const void *in;
  const void *gain;
  const void *offset;
  void *out;
  int32_t in_pitch;
  int32_t out_pitch;
  int32_t rows;
  int32_t columns;
  float inverse_columns;
  float epsilon;
  bool factors_are_weights;
  bool logarithm;
  bool softmax_first;
  bool gives_both; /* The argmax writes the largest value and then its probability. */
} rows_arguments_t;

typedef struct attention_arguments {
  view_t queries;
  view_t keys;
  view_t values;
  view_t out;
  view_t bias; /* May be omitted. */
  float scale;
  bool zeroes_blind_queries;
  bool in_whole_chunks; /* Every row is aligned, and is a whole number of chunks. */
  bool bias_in_groups;  /* Every row of the bias is aligned, and its elements are adjacent. */
  divisor_t blocks_per_head;
  divisor_t heads;
} attention_arguments_t;

#endif
