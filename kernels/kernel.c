#include "kernels/kernel.h"

kernel_t kernel_copy(const view_t *to, const view_t *from) {
  return (kernel_t){.kind = KERNEL_MAP, .out = *to, .in = {*from}, .map = {.op = MAP_COPY}};
}

bool epilogues_equal(const epilogue_t *a, const epilogue_t *b) {
  return a->activation == b->activation && a->alpha == b->alpha && a->beta == b->beta &&
         a->affine == b->affine && a->scale == b->scale && a->shift == b->shift;
}

static bool treat_rows_alike(const kernel_t *a, const kernel_t *b) {
  if (a->workspace_bytes || a->in[1].data != b->in[1].data || a->in[2].data != b->in[2].data ||
      !epilogues_equal(&a->epilogue, &b->epilogue)) {
    return false;
  }
  switch (a->kind) {
    case KERNEL_CONV:
      return a->conv.partial_argmax_of == b->conv.partial_argmax_of &&
             a->conv.layers == b->conv.layers && a->conv.adds_last == b->conv.adds_last &&
             a->conv.slopes == b->conv.slopes && window_is_pointwise(&a->conv.window) &&
             window_is_pointwise(&b->conv.window);
    case KERNEL_SERIES:
      return !a->conv.series.depthwise.weights && !b->conv.series.depthwise.weights &&
             a->conv.series.expansion.weights == b->conv.series.expansion.weights &&
             a->conv.series.expansion.bias == b->conv.series.expansion.bias &&
             epilogues_equal(&a->conv.series.expansion.epilogue,
                             &b->conv.series.expansion.epilogue);
    case KERNEL_SOFTMAX:
      return a->logarithm == b->logarithm;
    case KERNEL_LAYER_NORM:
      return a->epsilon == b->epsilon;
    case KERNEL_ARGMAX:
      return a->softmax_first == b->softmax_first && a->of_partials == b->of_partials;
    default:
      return false;
  }
}

/* Extends `view` over `next`, if that follows it in memory. Both are images or both are rows; an
 * image becomes a single row of pixels. */
static bool extend_view(view_t *view, const view_t *next) {
  if (!view->data || !next->data) return view->data == next->data;
  const int last = view->shape.rank - 1;
  const int64_t pitch = view->strides[last - 1];
  const int64_t own = shape_span(&view->shape, 0, last);
  const int64_t rows = own + shape_span(&next->shape, 0, last);
  if (next->dtype != view->dtype || next->shape.dims[last] != view->shape.dims[last] ||
      next->strides[last] != view->strides[last] || next->strides[last - 1] != pitch ||
      pitch < view->shape.dims[last] || rows * pitch > INT32_MAX ||
      next->data != (char *)view->data + own * pitch * dtype_bytes(view->dtype)) {
    return false;
  }
  for (int axis = 0; axis < last - 1; axis++) {
    view->shape.dims[axis] = 1;
    view->strides[axis] = (int32_t)(rows * pitch);
  }
  view->shape.dims[last - 1] = (int32_t)rows;
  return true;
}

bool kernel_extend(kernel_t *kernel, const kernel_t *next) {
  view_t out = kernel->out;
  view_t in = kernel->in[0];
  view_t residual = kernel->in[3];
  if (!treat_rows_alike(kernel, next) || !extend_view(&out, &next->out) ||
      !extend_view(&in, &next->in[0]) || !extend_view(&residual, &next->in[3])) {
    return false;
  }
  kernel->out = out;
  kernel->in[0] = in;
  kernel->in[3] = residual;
  return true;
}

int kernel_map_operands(const kernel_t *kernel, view_t operands[1 + KERNEL_INPUTS]) {
  const int count = 1 + (kernel->kind == KERNEL_CHAIN ? kernel->chain.input_count
                                                      : map_input_count(kernel->map.op));
  operands[0] = kernel->out;
  for (int i = 1; i < count; i++) operands[i] = kernel->in[i - 1];
  views_simplify(operands, count);
  return count;
}

int kernel_transposed_axis(const kernel_t *kernel, const view_t *operands) {
  enum { SHORTEST_SIDE = 24, FEWEST_ELEMENTS = 1 << 16 };
  const view_t *to = &operands[0];
  const view_t *from = &operands[1];
  const int inner = to->shape.rank - 1;
  if (kernel->kind != KERNEL_MAP || kernel->map.op != MAP_COPY ||
      !dtype_is_narrow_float(to->dtype) || !dtype_is_narrow_float(from->dtype) ||
      shape_elements(&to->shape) < FEWEST_ELEMENTS || to->shape.dims[inner] < SHORTEST_SIDE ||
      from->strides[inner] <= 1) {
    return -1;
  }
  for (int axis = 0; axis < inner; axis++) {
    if (from->strides[axis] == 1 && from->shape.dims[axis] >= SHORTEST_SIDE) return axis;
  }
  return -1;
}

bool kernel_can_overlap(const kernel_t *kernel) {
  return kernel->kind != KERNEL_LIBRARY_CONV && kernel->kind != KERNEL_MATMUL &&
         kernel->kind != KERNEL_RECURRENCE &&
         !(kernel->kind == KERNEL_CONV && kernel->workspace_bytes);
}

/* The distance between lines that run along axis `along`, if their elements are adjacent. */
static int32_t line_distance(const view_t *view, int along, int across) {
  int32_t length = view->shape.dims[along];
  if (length != 1 && view->strides[along] != 1) return 0;
  if (view->shape.dims[across] == 1) return length;
  return view->strides[across] >= length ? view->strides[across] : 0;
}

int32_t matrix_leading_dimension(const view_t *view, bool *transposed) {
  int columns = view->shape.rank - 1;
  int32_t distance = line_distance(view, columns, columns - 1);
  *transposed = distance == 0;
  return distance ? distance : line_distance(view, columns - 1, columns);
}
