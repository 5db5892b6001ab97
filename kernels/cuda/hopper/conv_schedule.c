#include "kernels/cuda/hopper/conv_schedule.h"

static int64_t step_taps(const schedule_t *schedule) {
  return (int64_t)schedule->span[0] * schedule->span[1];
}

static int64_t residual_steps(const schedule_t *schedule, const kernel_t *kernel) {
  return kernel->in[3].data ? steps_over(hopper_tiles[schedule->tile].outputs, kernel) : 0;
}

/* The share of a tap's slices that are multiplied, on average. */
static double filled_share(const schedule_t *schedule, const kernel_t *kernel) {
  if (hopper_tiles[schedule->tile].outputs > HOPPER_WIDEST_SHORTENED || step_taps(schedule) == 1) {
    return 1;
  }
  const double slices = (double)(steps_over(conv_depth(kernel), kernel) * HOPPER_SLICES);
  return (slices - HOPPER_SLICES + last_slices(kernel)) / slices;
}

/* The rows that a cluster's blocks send to the busiest of them. */
static int64_t inbox_rows(const schedule_t *schedule) {
  const hopper_tile_t *tile = &hopper_tiles[schedule->tile];
  const int64_t warp_rows = 16 * tile->outputs * (int64_t)sizeof(float) / HOPPER_ROW_BYTES;
  const int cluster = schedule->cluster;
  return cluster ? divide_up(tile->pixels / 16, cluster) * (cluster - 1) * warp_rows : 0;
}

/* The cycles that one of each thing takes, fitted to the convolutions of twenty networks, each
 * timed with every schedule. A row is HOPPER_ROW_BYTES. */
static const struct {
  double cached_row, unaligned_row, memory_row, first_row, inbox_row;
  double column, operand_row, stored_column, activated_column;
  double step, tap, output, activated_output, tile, round_trip, unhidden_row;
} cycles = {.cached_row = 1.55,
            .unaligned_row = 3.1,
            .memory_row = 4.7,
            .first_row = 2.35,
            .inbox_row = 6.5,
            .column = 1.24,
            .operand_row = 0.66,
            .stored_column = 5.5,
            .activated_column = 11.3,
            .step = 44,
            .tap = 97,
            .output = 8.8,
            .activated_output = 45,
            .tile = 1100,
            .round_trip = 1300,
            .unhidden_row = 0.8};

/* What teams do to the time for which a block multiplies, and to that of its arithmetic in all. */
static const double HANDING_OVER = 1.15, TEAMS_OVERLAP = 0.75;

/* hypot would guard against overflow, and be most of what choosing a schedule costs. */
static double diagonal(double a, double b) {
  return sqrt(a * a + b * b);
}

static int64_t task_count(const schedule_t *schedule) {
  return schedule->tiles * max_int(schedule->cluster, 1);
}

static int64_t task_steps(const schedule_t *schedule) {
  return divide_up(schedule->steps, max_int(schedule->cluster, 1));
}

static double stage_rows(const schedule_t *schedule) {
  const int64_t filter = step_taps(schedule) * hopper_tiles[schedule->tile].outputs;
  return (double)(schedule->fetched_pixels + (schedule->keeps_filter ? 0 : filter));
}

static double tap_cycles(const schedule_t *schedule, const kernel_t *kernel) {
  const hopper_tile_t *tile = &hopper_tiles[schedule->tile];
  return filled_share(schedule, kernel) * tile->pixels / HOPPER_GROUP_PIXELS *
         greater(tile->outputs * cycles.column,
                 (HOPPER_GROUP_PIXELS + tile->outputs) * cycles.operand_row);
}

static bool activates_slowly(const kernel_t *kernel) {
  return kernel->epilogue.activation >= ACTIVATION_SIGMOID;
}

/* The tensor cores' and the epilogue's share of a multiprocessor, for one task. */
static double arithmetic_cycles(const schedule_t *schedule, const kernel_t *kernel) {
  const hopper_tile_t *tile = &hopper_tiles[schedule->tile];
  return (double)(task_steps(schedule) * step_taps(schedule)) * tap_cycles(schedule, kernel) +
         (activates_slowly(kernel) ? cycles.activated_column : cycles.stored_column) *
             tile->outputs * tile->pixels / HOPPER_GROUP_PIXELS;
}

/* A team's own delays in multiplying for one task, which only other blocks can fill. */
static double multiplying_cycles(const schedule_t *schedule, const kernel_t *kernel) {
  const bool refills_a_pair =
      schedule->stages == 2 && task_steps(schedule) * task_count(schedule) > 2 * schedule->blocks;
  const double step =
      cycles.step +
      (double)step_taps(schedule) * greater(tap_cycles(schedule, kernel), cycles.tap) +
      refills_a_pair * stage_rows(schedule) * cycles.unhidden_row;
  return (double)task_steps(schedule) * step;
}

/* The same for all of a block's tasks. */
static double delay_cycles(const schedule_t *schedule, const kernel_t *kernel) {
  const double tasks = (double)divide_up(task_count(schedule), schedule->blocks);
  const double ring = (double)task_steps(schedule) * cycles.round_trip / (double)schedule->stages;
  const double multiplying = multiplying_cycles(schedule, kernel);
  const int outputs = hopper_tiles[schedule->tile].outputs;
  const double plain = multiplying + outputs * cycles.output + cycles.tile;
  const double later =
      diagonal(plain + activates_slowly(kernel) * outputs * cycles.activated_output, ring);
  const double in_teams = greater(later / 2, HANDING_OVER * diagonal(multiplying, ring));
  return diagonal(plain, ring) + (tasks - 1) * (schedule->in_teams ? in_teams : later);
}

/* What all the blocks move through the cache and memory, summed over the multiprocessors. */
static double traffic_cycles(const schedule_t *schedule, const kernel_t *kernel) {
  const hopper_tile_t *tile = &hopper_tiles[schedule->tile];
  const int64_t steps = task_steps(schedule), tasks = task_count(schedule);
  const int64_t filters = schedule->keeps_filter ? schedule->blocks : tasks;
  const int64_t fetched =
      tasks * (steps * schedule->fetched_pixels + residual_steps(schedule, kernel) * tile->pixels) +
      filters * steps * step_taps(schedule) * tile->outputs;
  const int64_t element = (int64_t)dtype_bytes(kernel->in[0].dtype),
                outputs = kernel->out.shape.dims[3];
  const int64_t pixel_bytes =
      (conv_depth(kernel) + (kernel->in[3].data ? 2 : 1) * outputs) * element;
  const int64_t bytes = shape_elements(&kernel->out.shape) / outputs * pixel_bytes;
  const bool aligned = conv_depth(kernel) * element % HOPPER_ROW_BYTES == 0;
  return (double)fetched * (aligned ? cycles.cached_row : cycles.unaligned_row) +
         (double)bytes / HOPPER_ROW_BYTES * cycles.memory_row;
}

/* The limits on a launch overlap, but never perfectly, so they add as the sides of a box do. */
static int64_t estimate_cycles(const schedule_t *schedule, const kernel_t *kernel,
                               int multiprocessors) {
  const int64_t steps = task_steps(schedule), tasks = task_count(schedule);
  const double turns = (double)divide_up(tasks, schedule->blocks);
  const double shared = diagonal(
      turns * arithmetic_cycles(schedule, kernel) * (schedule->in_teams ? TEAMS_OVERLAP : 1),
      traffic_cycles(schedule, kernel) / multiprocessors);
  const double own = delay_cycles(schedule, kernel);
  const double first_rows = (double)(min_int(schedule->stages, steps) * schedule->blocks) *
                            stage_rows(schedule) / multiprocessors;
  return (int64_t)(diagonal(shared, own) + first_rows * cycles.first_row +
                   (double)inbox_rows(schedule) * cycles.inbox_row);
}

/* The rows of shared memory for each of so many blocks on a multiprocessor. */
static int64_t room_for(int64_t blocks) {
  return (HOPPER_SHARED_BYTES / blocks - 2 * HOPPER_ALIGNMENT) / HOPPER_ROW_BYTES;
}

/* A brief kernel leaves half of each multiprocessor free, so that it can start beside the one
 * ahead, and the next beside it. A longer one must not, since two of its blocks might get the same.
 */
static bool is_brief(const schedule_t *schedule) {
  enum { BRIEF_CYCLES = 6000 };
  return schedule->cycles < BRIEF_CYCLES;
}

/* Shares out `room` rows of shared memory. Returns false if that is too little. */
static bool fit_stages(schedule_t *schedule, const kernel_t *kernel, int64_t room) {
  const hopper_tile_t *tile = &hopper_tiles[schedule->tile];
  const int64_t enough = schedule->walk == WALK_PATCHES ? 2 : 3;
  const int64_t filter = tile->outputs * step_taps(schedule);
  const bool repeats =
      schedule->blocks < schedule->tiles && schedule->tiles_across <= schedule->blocks;
  schedule->keeps_filter =
      repeats && schedule->steps * filter + enough * schedule->stage_pixels <= room;
  /* So that each block's tiles have the same output channels. */
  if (schedule->keeps_filter) schedule->blocks -= schedule->blocks % schedule->tiles_across;
  const int64_t kept = schedule->keeps_filter ? schedule->steps * filter : 0;
  const int64_t stage = schedule->stage_pixels + (schedule->keeps_filter ? 0 : filter);
  const int64_t fetches = schedule->cluster ? divide_up(schedule->steps, schedule->cluster)
                                            : (schedule->steps + residual_steps(schedule, kernel)) *
                                                  divide_up(schedule->tiles, schedule->blocks);
  schedule->stages = min_int((room - kept) / stage, min_int(fetches, HOPPER_MOST_STAGES));
  schedule->shared_bytes = (kept + schedule->stages * stage) * HOPPER_ROW_BYTES + HOPPER_ALIGNMENT;
  return schedule->stages >= min_int(fetches, enough);
}

/* Completes a schedule that has a block for each task, and at most one to each multiprocessor. */
static schedule_t fit_alone(schedule_t whole, const kernel_t *kernel, int multiprocessors) {
  const int64_t inbox = inbox_rows(&whole);
  whole.blocks = task_count(&whole);
  whole.cycles = INT64_MAX;
  if (!fit_stages(&whole, kernel, room_for(1) - inbox)) return whole;
  whole.cycles = estimate_cycles(&whole, kernel, multiprocessors);
  schedule_t half = whole;
  if (is_brief(&whole) && fit_stages(&half, kernel, room_for(2) - inbox)) whole = half;
  whole.shared_bytes += inbox * HOPPER_ROW_BYTES;
  if (whole.shared_bytes > HOPPER_SHARED_BYTES / 2 &&
      whole.blocks > clustered_multiprocessors(whole.cluster, multiprocessors)) {
    whole.cycles = INT64_MAX;
  }
  return whole;
}

static bool can_walk(const kernel_t *kernel, walk_t walk) {
  enum { LONGEST_PATCH_WINDOW = 15 };
  const window_t *window = &kernel->conv.window;
  if (window_is_pointwise(window) || walk <= WALK_WINDOWS) {
    return walk == (window_is_pointwise(window) ? WALK_PIXELS : WALK_WINDOWS);
  }
  if (window->stride[1] > 1 || window->dilation[1] > 1) return false;
  if (walk == WALK_ROWS) return window->size[1] > 1;
  return window->stride[0] == 1 && window->dilation[0] == 1 &&
         max_int(window->size[0], window->size[1]) <= LONGEST_PATCH_WINDOW;
}

/* Sets all that does not depend on the device. */
static schedule_t tiled(const kernel_t *kernel, int index, walk_t walk) {
  const hopper_tile_t *tile = &hopper_tiles[index];
  const int32_t *dims = kernel->out.shape.dims;
  const int32_t *size = kernel->conv.window.size;
  schedule_t schedule = {
      index, walk, .span = {walk == WALK_PATCHES ? size[0] : 1, walk >= WALK_ROWS ? size[1] : 1},
      .tiles_across = divide_up(dims[3], tile->outputs)};
  const int *span = schedule.span;
  schedule.steps =
      steps_over(conv_depth(kernel), kernel) * size[0] * size[1] / step_taps(&schedule);
  if (walk >= WALK_PATCH_ROWS) {
    const int64_t height = tile->pixels / HOPPER_PATCH_COLUMNS;
    schedule.columns = divide_up(dims[2], HOPPER_PATCH_COLUMNS);
    schedule.rows = divide_up(dims[1], height);
    schedule.fetched_pixels = (height + span[0] - 1) * (HOPPER_PATCH_COLUMNS + span[1] - 1);
    schedule.tiles = schedule.columns * schedule.rows * dims[0];
  } else {
    schedule.columns = dims[2] + span[1] - 1;
    schedule.rows = dims[1];
    schedule.fetched_pixels = tile->pixels + span[1] - 1;
    schedule.tiles = divide_up(schedule.columns * schedule.rows * dims[0], tile->pixels);
  }
  schedule.tiles *= schedule.tiles_across;
  schedule.stage_pixels = round_up(schedule.fetched_pixels, HOPPER_ALIGNMENT / HOPPER_ROW_BYTES);
  return schedule;
}

/* Two teams are better than two blocks on a multiprocessor, which would multiply at the same time,
 * and then store at the same time. */
schedule_t schedule_for(const kernel_t *kernel, int tile, walk_t walk, int multiprocessors) {
  schedule_t schedule = tiled(kernel, tile, walk);
  if (schedule.tiles <= multiprocessors) return fit_alone(schedule, kernel, multiprocessors);
  schedule.blocks = multiprocessors;
  schedule.in_teams = hopper_tiles[tile].teams > 1;
  schedule.cycles = fit_stages(&schedule, kernel, room_for(1))
                        ? estimate_cycles(&schedule, kernel, multiprocessors)
                        : INT64_MAX;
  return schedule;
}

static schedule_t split_schedule(const kernel_t *kernel, int index, walk_t walk, int cluster,
                                 int multiprocessors) {
  schedule_t schedule = tiled(kernel, index, walk);
  schedule.cluster = cluster;
  const bool fits = schedule.tiles * cluster <= multiprocessors && schedule.steps >= cluster;
  return fits ? fit_alone(schedule, kernel, multiprocessors) : (schedule_t){.cycles = INT64_MAX};
}

/* A tile that would be half empty is never the best. */
static bool is_candidate(const CUfunction *by_tile, int tile, walk_t walk, const kernel_t *kernel) {
  const int outputs = hopper_tiles[tile].outputs;
  return by_tile[tile] && can_walk(kernel, walk) && tile_suits(outputs, kernel) &&
         outputs < 2 * round_up(kernel->out.shape.dims[3], 32);
}

static schedule_t best_whole(const launcher_t *launcher, const kernel_t *kernel,
                             int multiprocessors) {
  const CUfunction *by_tile = functions_of(launcher)->hopper_conv[kernel->in[0].dtype];
  schedule_t best = {.cycles = INT64_MAX};
  for (walk_t walk = 0; walk < WALK_COUNT; walk++) {
    for (int tile = 0; tile < HOPPER_TILE_COUNT; tile++) {
      if (!is_candidate(by_tile, tile, walk, kernel)) continue;
      const schedule_t schedule = schedule_for(kernel, tile, walk, multiprocessors);
      if (schedule.cycles < best.cycles) best = schedule;
    }
  }
  return best;
}

/* The best of all schedules, those that split their sums included. */
static schedule_t best_of_all(const launcher_t *launcher, const kernel_t *kernel) {
  const CUfunction *by_tile = functions_of(launcher)->hopper_split_conv[kernel->in[0].dtype];
  const int multiprocessors = gpu_of(launcher)->multiprocessors;
  schedule_t best = best_whole(launcher, kernel, multiprocessors);
  for (walk_t walk = 0; walk < WALK_COUNT; walk++) {
    for (int tile = 0; tile < HOPPER_TILE_COUNT; tile++) {
      if (!is_candidate(by_tile, tile, walk, kernel)) continue;
      for (int cluster = 2; cluster <= HOPPER_MOST_CLUSTER; cluster++) {
        const schedule_t schedule = split_schedule(kernel, tile, walk, cluster, multiprocessors);
        if (schedule.cycles < best.cycles) best = schedule;
        if (!schedule.blocks) break;
      }
    }
  }
  return best;
}

/* Each part has about the same work for each of its blocks, so the first one's choice suits all. */
static schedule_t best_for_part(const launcher_t *launcher, const kernel_t *kernel) {
  const CUfunction *by_tile = functions_of(launcher)->hopper_conv[kernel->in[0].dtype];
  const int multiprocessors = (int)own_blocks(launcher, 1);
  int *variant = ragged_variant(launcher);
  const int tile = *variant / WALK_COUNT;
  const walk_t walk = *variant % WALK_COUNT;
  schedule_t schedule = {.cycles = INT64_MAX};
  if (*variant >= 0 && is_candidate(by_tile, tile, walk, kernel)) {
    schedule = schedule_for(kernel, tile, walk, multiprocessors);
  }
  if (schedule.cycles == INT64_MAX) schedule = best_whole(launcher, kernel, multiprocessors);
  *variant = schedule.tile * WALK_COUNT + (int)schedule.walk;
  return schedule;
}

/* Splitting changes the order of a sum's terms, and nothing else does. So whether to split goes by
 * the whole GPU, however crowded that is. */
schedule_t best_schedule(const launcher_t *launcher, const kernel_t *kernel) {
  if (launcher->ragged) return best_for_part(launcher, kernel);
  if (!kernel->in_company) {
    const schedule_t best = best_of_all(launcher, kernel);
    if (best.cluster || !launcher->takes_half) return best;
  }
  return best_whole(launcher, kernel, (int)own_blocks(launcher, 1));
}
