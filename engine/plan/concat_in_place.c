#include "engine/plan/concat_in_place.h"

/* A block's pixels, `pitch` elements apart, become a run of another's channels. */
typedef struct move {
  int32_t from;
  int32_t to;
  int64_t pitch;
  int64_t new_pitch;
  int64_t new_start;
} move_t;

static view_t *operand_of(launch_t *launch, int operand) {
  return operand ? &launch->kernel.in[operand - 1] : &launch->kernel.out;
}

/* The view's offset within its block, in elements. */
static int64_t start_of(const view_t *view) {
  return (int64_t)((uintptr_t)view->data / dtype_bytes(view->dtype));
}

/* The copy's views have axes N, C, H, W. */
static bool describe_move(const builder_t *builder, const launch_t *copy, move_t *move) {
  const view_t *to = &copy->kernel.out;
  const view_t *from = &copy->kernel.in[0];
  const int32_t *dims = from->shape.dims;
  *move = (move_t){copy->blocks[1], copy->blocks[0], dims[1], to->strides[3], start_of(to)};
  if (move->from < 0 || move->from == move->to || from->shape.rank != 4 ||
      from->dtype != to->dtype || move->pitch % CHANNEL_GROUP || move->new_start % CHANNEL_GROUP ||
      to->strides[1] != 1) {
    return false;
  }
  const int64_t strides[] = {shape_span(&from->shape, 1, 4), 1, (int64_t)dims[3] * dims[1],
                             dims[1]};
  for (int axis = 0; axis < 4; axis++) {
    if (dims[axis] > 1 && from->strides[axis] != strides[axis]) return false;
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

/* Moves every operand that lies in the block, and returns false if one cannot be moved. Unless
 * `for_real`, it only checks, and changes nothing. */
static bool move_block(builder_t *builder, const move_t *move, bool for_real) {
  for (size_t i = 0; i < builder->launch_count; i++) {
    launch_t *launch = &builder->launches[i];
    for (int k = 0; k <= KERNEL_INPUTS; k++) {
      if (launch->blocks[k] != move->from) continue;
      view_t view = *operand_of(launch, k);
      if (!takes_any_pitch(&launch->kernel) || !move_view(move, &view)) return false;
      if (!for_real) continue;
      *operand_of(launch, k) = view;
      launch->blocks[k] = move->to;
    }
  }
  return true;
}

void concat_in_place(builder_t *builder, const bool *fixed) {
  for (size_t i = 0; i < builder->launch_count; i++) {
    launch_t *copy = &builder->launches[i];
    move_t move;
    if (!copy->is_concat || !describe_move(builder, copy, &move) || fixed[move.from] ||
        !move_block(builder, &move, false)) {
      continue;
    }
    move_block(builder, &move, true);
    for (int k = 0; k < LAUNCH_OPERANDS; k++) copy->blocks[k] = -1;
  }
}
