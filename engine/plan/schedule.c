#include "engine/plan/schedule.h"

#include "base/numbers.h"
#include "engine/plan/headroom.h"
#include "engine/plan/siblings.h"

/* A wave is the turns that overlap. These limit how far its first looks for the others, and how
 * much they write, which lengthens the lives of blocks. */
enum { SEARCHED_TURNS = 48, WAVE_TURNS = 8, WAVE_ELEMENTS = 2 << 20 };

/* Some channels of a block whose pixels are `pitch` apart, with a bit for each of up to 64 equal
 * runs. */
typedef struct channels {
  int32_t pitch;
  uint64_t runs;
} channels_t;

/* The latest waves, counted from 1, during whose search a block was seen to be used. */
typedef struct block_marks {
  size_t read_in;
  size_t written_in;
  const launch_t *writer; /* The only kind of writer in that wave, or NULL if there were several. */
  channels_t written;     /* In that wave. */
} block_marks_t;

typedef struct scheduler {
  plan_t *plan;
  block_marks_t *blocks;
  bool *is_taken; /* By the position of a turn's first launch. */
  int64_t *headroom;
  size_t wave;
} scheduler_t;

static plan_turn_t turn_at(const plan_t *plan, size_t first) {
  return (plan_turn_t){(uint32_t)first,
                       (uint32_t)siblings_end(plan->launches, plan->launch_count, first)};
}

/* Only a kernel whose output is an image is known to write just some channels. */
static channels_t channels_written(const launch_t *launch, int operand) {
  const kernel_t *kernel = &launch->kernel;
  const kernel_kind_t kind = kernel->kind;
  const bool is_image = kind == KERNEL_CONV || kind == KERNEL_DEPTHWISE || kind == KERNEL_SERIES ||
                        kind == KERNEL_POOL || kind == KERNEL_RESIZE || kind == KERNEL_GATE;
  const int64_t pitch = operand == OUTPUT && is_image ? kernel->out.strides[2] : 0;
  const int64_t start = (int64_t)((uintptr_t)kernel->out.data / dtype_bytes(kernel->out.dtype));
  const int64_t first = pitch > 0 ? start % pitch : 0;
  const int64_t end = first + round_up(kernel->out.shape.dims[3], CHANNEL_GROUP);
  if (pitch <= 0 || end > pitch) return (channels_t){0, UINT64_MAX};
  const int64_t width = round_up(divide_up(pitch, 64), CHANNEL_GROUP);
  return (channels_t){(int32_t)pitch, (UINT64_MAX << (first / width)) &
                                          (UINT64_MAX >> (64 - divide_up(end, width)))};
}

static bool writes_beside(const block_marks_t *block, const launch_t *launch) {
  const channels_t own = channels_written(launch, OUTPUT);
  return (block->writer && are_parts_of_one(block->writer, launch)) ||
         (own.pitch == block->written.pitch && !(own.runs & block->written.runs));
}

/* Whether the launch must come after one of those that have been marked in this wave. */
static bool depends_on_marked(const scheduler_t *scheduler, const launch_t *launch) {
  for (int k = 0; k < WORKSPACE; k++) {
    if (launch->blocks[k] < 0) continue;
    const block_marks_t *block = &scheduler->blocks[launch->blocks[k]];
    const bool is_beside = k == OUTPUT && writes_beside(block, launch);
    if ((block->written_in == scheduler->wave && !is_beside) ||
        (block->read_in == scheduler->wave && launch_writes(launch, k))) {
      return true;
    }
  }
  return false;
}

static void mark(scheduler_t *scheduler, plan_turn_t turn) {
  for (size_t i = turn.first; i < turn.end; i++) {
    const launch_t *launch = &scheduler->plan->launches[i];
    for (int k = 0; k < WORKSPACE; k++) {
      if (launch->blocks[k] < 0) continue;
      block_marks_t *block = &scheduler->blocks[launch->blocks[k]];
      if (!launch_writes(launch, k)) {
        block->read_in = scheduler->wave;
        continue;
      }
      const bool is_alike = block->written_in != scheduler->wave ||
                            (block->writer && are_parts_of_one(block->writer, launch));
      channels_t own = channels_written(launch, k);
      if (block->written_in == scheduler->wave) {
        own.runs |= own.pitch == block->written.pitch ? block->written.runs : UINT64_MAX;
      }
      block->written = own;
      block->writer = is_alike ? launch : NULL;
      block->written_in = scheduler->wave;
    }
  }
}

/* The elements that the turn writes in blocks that are new to the wave, or INT32_MAX if it cannot
 * join. */
static int64_t cost_of_joining(const scheduler_t *scheduler, plan_turn_t turn) {
  int64_t elements = 0;
  for (size_t i = turn.first; i < turn.end; i++) {
    const launch_t *launch = &scheduler->plan->launches[i];
    if (!kernel_can_overlap(&launch->kernel) || depends_on_marked(scheduler, launch)) {
      return INT32_MAX;
    }
    const int32_t block = launch->blocks[OUTPUT];
    if (block >= 0 && scheduler->blocks[block].written_in == scheduler->wave) continue;
    elements += shape_elements(&launch->kernel.out.shape);
  }
  return elements;
}

static void take(scheduler_t *scheduler, plan_turn_t turn, bool overlaps) {
  scheduler->is_taken[turn.first] = true;
  turn.overlaps = overlaps;
  scheduler->plan->turns[scheduler->plan->turn_count++] = turn;
}

/* A small leader leaves most of the GPU idle, so even a large launch joins it if that costs no
 * scratch. */
static bool fits_beside(scheduler_t *scheduler, const launch_t *leader, plan_turn_t turn) {
  const plan_t *plan = scheduler->plan;
  const int32_t block = plan->launches[turn.first].blocks[OUTPUT];
  return shape_elements(&leader->kernel.out.shape) <= WAVE_ELEMENTS && turn.end == turn.first + 1 &&
         take_headroom(scheduler->headroom, leader - plan->launches, turn.first,
                       (int64_t)plan->blocks[block].bytes);
}

/* Shape-only turns are usually skipped, so they are left where they are. */
static void add_wave(scheduler_t *scheduler, plan_turn_t turn) {
  const plan_t *plan = scheduler->plan;
  const launch_t *leader = &plan->launches[turn.first];
  scheduler->wave++;
  take(scheduler, turn, false);
  if (leader->is_shape_only || !kernel_can_overlap(&leader->kernel)) return;
  mark(scheduler, turn);
  int64_t room = WAVE_ELEMENTS;
  for (int searched = 0, taken = 1;
       searched < SEARCHED_TURNS && taken < WAVE_TURNS && turn.end < plan->launch_count;
       searched++) {
    turn = turn_at(plan, turn.end);
    if (scheduler->is_taken[turn.first]) continue;
    const int64_t cost = cost_of_joining(scheduler, turn);
    mark(scheduler, turn);
    if (cost == INT32_MAX || plan->launches[turn.first].is_shape_only) continue;
    if (cost > room && !fits_beside(scheduler, leader, turn)) continue;
    take(scheduler, turn, true);
    if (cost <= room) room -= cost;
    taken++;
  }
}

static bool multiplies(const kernel_t *kernel) {
  return kernel->kind == KERNEL_CONV || kernel->kind == KERNEL_SERIES;
}

/* A rough measure of a kernel's time, in elements moved. Fetching weights counts as a fixed number
 * of them, and a series as one layer of a few taps. */
static int64_t length_of(const kernel_t *kernel) {
  enum { PRODUCTS_AN_ELEMENT = 128, FETCHING = 1 << 19, SERIES_TAPS = 4 };
  const int64_t written = shape_elements(&kernel->out.shape);
  if (kernel->kind == KERNEL_GATE && kernel->gives_factors) return written;
  const int64_t moved = written + shape_elements(&kernel->in[0].shape);
  if (!multiplies(kernel)) return moved;
  const int32_t *size = kernel->conv.window.size;
  const int64_t taps = kernel->kind == KERNEL_CONV ? (int64_t)size[0] * size[1] : SERIES_TAPS;
  const int64_t products = saturating_multiply(written * kernel->in[0].shape.dims[3], taps);
  return moved + products / PRODUCTS_AN_ELEMENT + FETCHING;
}

/* A convolution needs whole multiprocessors, so it would wait for the small launches before it to
 * end. If it is the wave's longest it goes first, and they run in its shadow. */
static void lead_with_longest(const plan_t *plan, plan_turn_t *wave, size_t count) {
  size_t longest = 0;
  int64_t most = 0;
  for (size_t k = 0; k < count; k++) {
    int64_t length = 0;
    for (size_t i = wave[k].first; i < wave[k].end; i++) {
      length += length_of(&plan->launches[i].kernel);
    }
    if (length > most) longest = k;
    most = max_int(most, length);
  }
  const plan_turn_t leader = wave[longest];
  if (!multiplies(&plan->launches[leader.first].kernel)) return;
  memmove(wave + 1, wave, longest * sizeof *wave);
  wave[0] = leader;
  for (size_t k = 0; k < count; k++) wave[k].overlaps = k > 0;
}

void schedule_launches(builder_t *builder, plan_t *plan) {
  scheduler_t scheduler = {
      plan, arena_zeroed(&builder->arena, plan->block_count, sizeof *scheduler.blocks),
      arena_zeroed(&builder->arena, plan->launch_count, sizeof *scheduler.is_taken),
      measure_headroom(builder, plan)};
  plan->turns = arena_zeroed(&plan->arena, plan->launch_count, sizeof *plan->turns);
  builder_have_memory(builder, scheduler.blocks && scheduler.is_taken && plan->turns);
  if (builder->status) return;
  for (size_t first = 0; first < plan->launch_count;) {
    const plan_turn_t turn = turn_at(plan, first);
    if (!scheduler.is_taken[first]) {
      const size_t start = plan->turn_count;
      add_wave(&scheduler, turn);
      lead_with_longest(plan, plan->turns + start, plan->turn_count - start);
    }
    first = turn.end;
  }
}
