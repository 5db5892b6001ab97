/* Moves are chosen from the first launch to the last, and made from the last to the first. So where
 * concatenations nest, each part goes straight to the outermost, and no operand is moved twice. */
#include "engine/plan/concat_in_place.h"

/* A block's pixels, `pitch` elements apart, become a run of another's channels. */
typedef struct move {
  int32_t from;
  int32_t to;
  int64_t pitch;
  int64_t new_pitch;
  int64_t new_start;
} move_t;

/* An operand of a launch that lies in a block. */
typedef struct use {
  struct use *next;
  launch_t *launch;
  int operand;
} use_t;

typedef struct block_state {
  use_t *uses;           /* As they were before any move. */
  const launch_t *mover; /* The copy that the block's move replaces, or NULL if it stays. */
  int64_t parts_pitch;   /* The pitch at which other blocks move into this one, or 0. */
  int64_t refused_pitch; /* A pitch at which some use cannot be moved, or 0. */
} block_state_t;

static view_t *operand_of(launch_t *launch, int operand) {
  return operand ? &launch->kernel.in[operand - 1] : &launch->kernel.out;
}

/* The view's offset within its block, in elements. */
static int64_t start_of(const view_t *view) {
  return (int64_t)((uintptr_t)view->data / dtype_bytes(view->dtype));
}

/* The copy's views have axes N, C, H, W. */
static move_t move_of(const launch_t *copy) {
  const view_t *to = &copy->kernel.out;
  return (move_t){copy->blocks[1], copy->blocks[0], copy->kernel.in[0].shape.dims[1],
                  to->strides[3], start_of(to)};
}

/* Whether the copy takes a whole block of dense pixels to an aligned run of another's channels. */
static bool copies_whole_block(const builder_t *builder, const launch_t *copy, const move_t *move) {
  const view_t *to = &copy->kernel.out;
  const view_t *from = &copy->kernel.in[0];
  const int32_t *dims = from->shape.dims;
  if (move->from < 0 || move->from == move->to || from->shape.rank != 4 ||
      from->dtype != to->dtype || move->pitch % CHANNEL_GROUP || move->new_start % CHANNEL_GROUP ||
      to->strides[1] != 1) {
    return false;
  }
  const int64_t strides[] = {shape_span(&from->shape, 1, 4), 1, (int64_t)dims[3] * dims[1],
                             dims[1]};
  for (int axis = 0; axis < 4; axis++) {
    if (dims[axis] <= 1) continue;
    /* The pixels must be evenly spaced in the result too. A join on H or W can leave gaps. */
    const int64_t moved = axis == 1 ? 1 : strides[axis] / move->pitch * move->new_pitch;
    if (from->strides[axis] != strides[axis] || to->strides[axis] != moved) return false;
  }
  return builder->block_bytes[move->from] ==
         shape_elements(&from->shape) * dtype_bytes(from->dtype);
}

/* Kernels that are not listed here may rely on their operands being dense. */
static bool takes_any_pitch(const kernel_t *kernel) {
  const kernel_kind_t kind = kernel->kind;
  return kind == KERNEL_MAP || kind == KERNEL_CONV || kind == KERNEL_NARROW_CONV ||
         kind == KERNEL_DEPTHWISE || kind == KERNEL_POOL || kind == KERNEL_RESIZE ||
         kind == KERNEL_CHANNEL_SUMS || kind == KERNEL_GATE;
}

/* Each axis must step over whole pixels, or stay within one. */
static bool move_view(const move_t *move, view_t *view) {
  const int64_t start = start_of(view);
  int64_t channel = start % move->pitch;
  view->data = (void *)((move->new_start + start / move->pitch * move->new_pitch + channel) *
                        dtype_bytes(view->dtype));
  for (int axis = 0; axis < view->shape.rank; axis++) {
    const int64_t stride = view->strides[axis];
    if (stride % move->pitch == 0) {
      view->strides[axis] = (int32_t)(stride / move->pitch * move->new_pitch);
    } else if (stride < 0 || (stride > 1 && view->shape.dims[axis] == 1)) {
      return false;
    } else {
      channel += stride * (view->shape.dims[axis] - 1);
    }
  }
  return channel < move->pitch;
}

/* NULL when out of memory. */
static block_state_t *list_uses(builder_t *builder) {
  block_state_t *blocks = arena_zeroed(&builder->arena, builder->block_count, sizeof *blocks);
  for (size_t i = 0; blocks && i < builder->launch_count; i++) {
    launch_t *launch = &builder->launches[i];
    for (int k = 0; k <= KERNEL_INPUTS; k++) {
      if (launch->blocks[k] < 0) continue;
      use_t **uses = &blocks[launch->blocks[k]].uses;
      *uses = arena_copy(&builder->arena, &(use_t){*uses, launch, k}, sizeof(use_t));
      if (!*uses) return NULL;
    }
  }
  return blocks;
}

/* The parts that move into a block can follow it wherever it goes, if its pitch is theirs. */
static bool can_move(block_state_t *block, const move_t *move) {
  if (block->mover || move->pitch == block->refused_pitch ||
      (block->parts_pitch && block->parts_pitch != move->pitch)) {
    return false;
  }
  for (const use_t *use = block->uses; use; use = use->next) {
    view_t view = *operand_of(use->launch, use->operand);
    if (takes_any_pitch(&use->launch->kernel) && move_view(move, &view)) continue;
    block->refused_pitch = move->pitch;
    return false;
  }
  return true;
}

static void choose_moves(const builder_t *builder, const bool *fixed, block_state_t *blocks) {
  for (size_t i = 0; i < builder->launch_count; i++) {
    const launch_t *copy = &builder->launches[i];
    if (!copy->is_concat) continue;
    const move_t move = move_of(copy);
    if (!copies_whole_block(builder, copy, &move) || fixed[move.from] ||
        !can_move(&blocks[move.from], &move)) {
      continue;
    }
    blocks[move.from].mover = copy;
    blocks[move.to].parts_pitch = move.new_pitch;
  }
}

static void make_moves(builder_t *builder, const block_state_t *blocks) {
  for (size_t i = builder->launch_count; i > 0; i--) {
    launch_t *copy = &builder->launches[i - 1];
    if (copy->blocks[1] < 0 || blocks[copy->blocks[1]].mover != copy) continue;
    const move_t move = move_of(copy);
    for (const use_t *use = blocks[move.from].uses; use; use = use->next) {
      move_view(&move, operand_of(use->launch, use->operand));
      use->launch->blocks[use->operand] = move.to;
    }
    launch_cancel(copy);
  }
}

void concat_in_place(builder_t *builder, const bool *fixed) {
  block_state_t *blocks = list_uses(builder);
  if (!builder_have_memory(builder, blocks)) return;
  choose_moves(builder, fixed, blocks);
  make_moves(builder, blocks);
}
