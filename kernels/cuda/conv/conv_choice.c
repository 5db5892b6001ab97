#include "kernels/cuda/conv/conv_choice.h"

/* The cycles that one of each thing takes, fitted to the layers of nine networks on an H200. The
 * tiles chosen by them were within 3% of the best. */
static const struct {
  double step; /* A wait, which blocks on a multiprocessor overlap. */
  double plain_chunk, window_chunk, patch_chunk, sum, thread, partial_byte;
} cycles = {.step = 160,
            .plain_chunk = 0.07,
            .window_chunk = 0.24,
            .patch_chunk = 0.18,
            .sum = 0.04,
            .thread = 2.3,
            .partial_byte = 0.0003};

/* Likewise, for what depends on the arithmetic. A product is a chunk's worth of one sum. */
typedef struct arithmetic {
  double product;
  double own_product; /* A thread's wait for one of its own. */
  double second_launch;
} arithmetic_t;

static const arithmetic_t on_tensor_cores = {
    .product = 0.0087, .own_product = 0.3, .second_launch = 4100};
static const arithmetic_t exact = {.product = 0.035, .own_product = 5, .second_launch = 2500};

/* The rectangle that covers an image in the fewest tiles, and of those the one with least margin.
 */
static void choose_rectangle(const kernel_t *kernel, tiling_t *tiling) {
  enum { NARROWEST = 8, MARGIN = PATCH_CONV_SIDE - 1 };
  const int32_t *out = kernel->out.shape.dims;
  const int pixels = tiling->tile->pixels;
  tiling->tiles = INT32_MAX;
  for (int64_t most = NARROWEST; most <= pixels / 2 && most < 2L * out[2] + NARROWEST; most *= 2) {
    const int64_t across = divide_up(out[2], most), columns = divide_up(out[2], across);
    const int64_t rows =
        min_int(pixels / columns, MOST_PATCH_PIXELS(pixels) / (columns + MARGIN) - MARGIN);
    if (rows < 1) break;
    const int64_t down = divide_up(out[1], rows);
    const tiling_t next = {.rows = divide_up(out[1], down), columns, down * across};
    if (next.tiles > tiling->tiles ||
        (next.tiles == tiling->tiles && patch_pixels(&next) >= patch_pixels(tiling))) {
      continue;
    }
    tiling->rows = next.rows;
    tiling->columns = next.columns;
    tiling->tiles = next.tiles;
  }
  tiling->tiles *= out[0];
}

static void cut_into_slices(const kernel_t *kernel, int64_t slices, tiling_t *tiling) {
  const conv_tile_t *tile = tiling->tile;
  const int64_t steps =
      divide_up(tile->in_patches ? tap_chunks(kernel) : depth_chunks(kernel), tile->chunks);
  tiling->steps = divide_up(steps, slices);
  tiling->slices = divide_up(steps, tiling->steps);
  /* A shallow product never reaches the later stages, so more blocks fit at once. Layers of warps
   * add up their sums there. */
  const bool uses_all = tile->in_patches || tile->layers > 1;
  tiling->shared_bytes =
      (uses_all ? tile->stages : min_int(tile->stages, tiling->steps)) * tile->stage_bytes;
  if (!tile->in_patches) return;
  tiling->shared_bytes +=
      min_int(tiling->steps, 2) * patch_pixels(tiling) * (tile->chunks + 1) * CHUNK_BYTES;
}

tiling_t whole_tiling(const kernel_t *kernel, const conv_tile_t *tile) {
  tiling_t tiling = {tile, .tiles = divide_up(shape_span(&kernel->out.shape, 0, 3), tile->pixels)};
  if (tile->in_patches) choose_rectangle(kernel, &tiling);
  tiling.tiles *= divide_up(kernel->out.shape.dims[3], tile->outputs);
  cut_into_slices(kernel, 1, &tiling);
  return tiling;
}

size_t partials_bytes(const kernel_t *kernel, int64_t slices) {
  const shape_t *shape = &kernel->out.shape;
  return slices * shape_span(shape, 0, 3) * round_up(shape->dims[3], CHANNEL_GROUP) * sizeof(float);
}

static bool suits_patches(const kernel_t *kernel) {
  const window_t *window = &kernel->conv.window;
  for (int axis = 0; axis < 2; axis++) {
    if (window->size[axis] != PATCH_CONV_SIDE || window->stride[axis] != 1 ||
        window->dilation[axis] != 1) {
      return false;
    }
  }
  return !is_bundled(kernel) && !kernel->in_company;
}

/* Rows in company take one layer in fp16, so that their order does not follow the batch. */
static bool can_use(const kernel_t *kernel, const conv_tile_t *tile) {
  return tile->dtype == kernel->in[0].dtype && tile_suits(tile->outputs, kernel) &&
         (!tile->in_patches || suits_patches(kernel)) &&
         !(kernel->in_company && tile->dtype == DTYPE_F16 && tile->layers > 1);
}

static bool keeps_order(const kernel_t *kernel, const conv_tile_t *tile) {
  return !kernel->conv.layers ||
         (tile->layers == kernel->conv.layers && tile->in_patches == kernel->conv.in_patches);
}

bool is_plain_product(const kernel_t *kernel) {
  const window_t *window = &kernel->conv.window;
  for (int axis = 0; axis < 2; axis++) {
    if (window->size[axis] > 1 || window->pad_before[axis] || window->pad_after[axis]) return false;
  }
  return !is_bundled(kernel) && conv_depth(kernel) % chunk_elements(kernel->in[0].dtype) == 0;
}

typedef struct choice {
  const kernel_t *kernel;
  int64_t multiprocessors;
  int64_t shared_bytes; /* The most for a block. */
  tiling_t best;
  double cycles;
} choice_t;

static double fetching_cycles(const kernel_t *kernel, const tiling_t *tiling) {
  const conv_tile_t *tile = tiling->tile;
  const double chunks = (double)tiling->steps * tile->chunks;
  if (tile->in_patches) {
    const int64_t taps = (int64_t)PATCH_CONV_SIDE * PATCH_CONV_SIDE;
    return chunks * (double)(taps * tile->outputs + patch_pixels(tiling)) * cycles.patch_chunk;
  }
  return chunks * (tile->outputs + tile->pixels) *
         (is_plain_product(kernel) ? cycles.plain_chunk : cycles.window_chunk);
}

static double cycles_with(const choice_t *choice, const tiling_t *tiling) {
  const kernel_t *kernel = choice->kernel;
  const conv_tile_t *tile = tiling->tile;
  const int side = tile->in_patches ? PATCH_CONV_SIDE : 1, sums = tile->pixels * tile->outputs;
  const double steps = (double)tiling->steps * side, products = steps * side * tile->chunks * sums;
  const bool is_exact = kernel->in[0].dtype == DTYPE_F32 && !kernel->tf32;
  const arithmetic_t *arithmetic = is_exact ? &exact : &on_tensor_cores;
  const double work = fetching_cycles(kernel, tiling) + products * arithmetic->product +
                      sums * cycles.sum + tile->threads * cycles.thread;
  const double waits = steps * cycles.step + products / tile->threads * arithmetic->own_product;
  const int64_t blocks = divide_up(tiling->tiles * tiling->slices, choice->multiprocessors);
  const int64_t resident =
      min_int(choice->shared_bytes / tiling->shared_bytes, CONV_BLOCKS(tile->threads / WARP, sums));
  const double adding = arithmetic->second_launch +
                        (double)partials_bytes(kernel, tiling->slices) * cycles.partial_byte;
  return (double)blocks * work + (double)divide_up(blocks, resident) * waits +
         (tiling->slices > 1 ? adding : 0);
}

static void consider(choice_t *choice, const tiling_t *tiling) {
  if (tiling->shared_bytes > choice->shared_bytes) return;
  const double estimate = cycles_with(choice, tiling);
  if (estimate >= choice->cycles) return;
  choice->best = *tiling;
  choice->cycles = estimate;
}

static void consider_slices(choice_t *choice, tiling_t tiling) {
  enum { MOST_SLICES = 16, MOST_TURNS = 3 };
  const int64_t most = min_int(MOST_SLICES, MOST_TURNS * choice->multiprocessors / tiling.tiles);
  for (int64_t slices = 2; slices <= most; slices++) {
    cut_into_slices(choice->kernel, slices, &tiling);
    if (tiling.slices > 1) consider(choice, &tiling);
  }
}

tiling_t best_tiling(const launcher_t *launcher, const kernel_t *kernel, bool may_slice) {
  const cuda_device_t *gpu = gpu_of(launcher);
  choice_t choice = {kernel, launcher->ragged ? own_blocks(launcher, 1) : gpu->multiprocessors,
                     gpu->shared_bytes - ALL_MARKS, .cycles = INFINITY};
  for (const conv_tile_t *tile = conv_tiles; tile < conv_tiles + TILE_COUNT; tile++) {
    const bool may_be_whole = keeps_order(kernel, tile);
    const bool may_be_cut = may_slice && tile->pixels * tile->outputs <= MOST_SLICED_SUMS;
    if (!can_use(kernel, tile) || !(may_be_whole || may_be_cut)) continue;
    const tiling_t tiling = whole_tiling(kernel, tile);
    if (may_be_whole) consider(&choice, &tiling);
    if (may_be_cut) consider_slices(&choice, tiling);
  }
  return choice.best;
}
