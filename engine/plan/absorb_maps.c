#include "engine/plan/absorb_maps.h"

#include "base/numbers.h"
#include "engine/plan/block_uses.h"

/* The elements from one pixel to the next, if a map's simplified operand is aligned pixels of the
 * type and the size of `image`. Otherwise -1. */
static int32_t pitch_as(const view_t *operand, const view_t *image) {
  const shape_t *shape = &operand->shape;
  const int32_t channels = image->shape.dims[3];
  const int32_t pitch = shape->rank == 1 ? channels : operand->strides[0];
  const bool fits = shape_elements(shape) == shape_elements(&image->shape) &&
                    (shape->rank == 1 || (shape->rank == 2 && shape->dims[1] == channels)) &&
                    operand->strides[shape->rank - 1] == 1 && operand->dtype == image->dtype;
  const bool aligned = channels % CHANNEL_GROUP == 0 && pitch % CHANNEL_GROUP == 0 &&
                       (uintptr_t)operand->data % (CHANNEL_GROUP * dtype_bytes(image->dtype)) == 0;
  return fits && aligned ? pitch : -1;
}

/* Makes a map's operand the convolution's output or residual. False if it cannot be that. */
static bool take_image(launch_t *conv, int as, const launch_t *map, const view_t *operands, int k) {
  view_t image = conv->kernel.out;
  const int32_t pitch = pitch_as(&operands[k], &image);
  const int32_t *dims = image.shape.dims;
  if (map->blocks[k] < 0 || pitch < dims[3]) return false;
  image.data = operands[k].data;
  for (int axis = 0; axis < 3; axis++) {
    image.strides[axis] =
        (int32_t)min_int(pitch * shape_span(&image.shape, axis + 1, 3), INT32_MAX);
  }
  *(as == OUTPUT ? &conv->kernel.out : &conv->kernel.in[as - FIRST_INPUT]) = image;
  conv->blocks[as] = map->blocks[k];
  return true;
}

static bool ends_with_sums(const kernel_t *conv) {
  return epilogue_is_identity(&conv->epilogue) && !conv->conv.adds_last;
}

static bool take_residual(launch_t *conv, const launch_t *map, const view_t *operands, int k) {
  kernel_t *kernel = &conv->kernel;
  if (kernel->in[3].shape.rank || map->blocks[k] == map->blocks[OUTPUT]) return false;
  kernel->conv.adds_last = !ends_with_sums(kernel) || kernel->conv.slopes;
  return !(kernel->conv.adds_last && kernel->kind == KERNEL_DEPTHWISE) &&
         take_image(conv, RESIDUAL, map, operands, k);
}

static bool take_slopes(kernel_t *conv, const launch_t *map, const view_t *slopes) {
  const bool one_pixel = shape_span(&conv->out.shape, 0, 3) == 1;
  if (conv->kind == KERNEL_DEPTHWISE || !ends_with_sums(conv) || conv->conv.slopes ||
      map->blocks[FIRST_INPUT + 1] >= 0 ||
      pitch_as(slopes, &conv->out) != (one_pixel ? conv->out.shape.dims[3] : 0)) {
    return false;
  }
  conv->conv.slopes = slopes->data;
  return true;
}

static bool take_epilogue(kernel_t *conv, const epilogue_t *epilogue) {
  if (epilogue_is_identity(epilogue)) return true;
  if (!ends_with_sums(conv)) return false;
  conv->epilogue = *epilogue;
  return true;
}

/* Adds to `conv` the work of a map whose operand `k` it writes. After false, `conv` is spoiled. */
static bool take_map(launch_t *conv, const launch_t *map, const view_t *operands, int k) {
  kernel_t *kernel = &conv->kernel;
  const map_op_t op = map->kernel.map.op;
  const bool convolves = kernel->kind == KERNEL_CONV || kernel->kind == KERNEL_NARROW_CONV ||
                         kernel->kind == KERNEL_DEPTHWISE;
  if (!convolves || kernel->conv.partial_argmax_of || operands[k].data != kernel->out.data ||
      pitch_as(&operands[k], &kernel->out) != kernel->out.strides[2]) {
    return false;
  }
  const bool takes_operation =
      op == MAP_COPY || (op == MAP_ADD && take_residual(conv, map, operands, 3 - k)) ||
      (op == MAP_PRELU && k == FIRST_INPUT && take_slopes(kernel, map, &operands[k + 1]));
  return takes_operation && take_epilogue(kernel, &map->kernel.epilogue) &&
         take_image(conv, OUTPUT, map, operands, OUTPUT);
}

static void absorb(launch_t *map, const block_uses_t *blocks, const bool *fixed) {
  view_t operands[1 + KERNEL_INPUTS];
  const int count = kernel_map_operands(&map->kernel, operands);
  for (int k = FIRST_INPUT; k < count; k++) {
    if (map->blocks[k] < 0 || fixed[map->blocks[k]]) continue;
    const block_uses_t *uses = &blocks[map->blocks[k]];
    if (uses->writes != 1 || uses->reads != 1 || !inputs_are_final(blocks, uses->last_writer)) {
      continue;
    }
    launch_t conv = *uses->last_writer;
    if (!take_map(&conv, map, operands, k)) continue;
    *map = conv;
    launch_cancel(uses->last_writer);
    return;
  }
}

void absorb_maps(builder_t *builder, const bool *fixed) {
  const block_uses_t *blocks = count_block_uses(builder);
  for (size_t i = 0; blocks && i < builder->launch_count; i++) {
    launch_t *launch = &builder->launches[i];
    if (launch->kernel.kind == KERNEL_MAP && !launch->is_concat) absorb(launch, blocks, fixed);
  }
}
