#include "kernels/kernel.h"

kernel_t kernel_copy(const view_t *to, const view_t *from) {
  return (kernel_t){.kind = KERNEL_MAP, .out = *to, .in = {*from}, .map = {.op = MAP_COPY}};
}

int kernel_map_operands(const kernel_t *kernel, view_t operands[1 + MAP_INPUTS]) {
  int count = 1 + map_input_count(kernel->map.op);
  operands[0] = kernel->out;
  for (int i = 1; i < count; i++) operands[i] = kernel->in[i - 1];
  views_simplify(operands, count);
  return count;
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
