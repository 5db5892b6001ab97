/* Functions on shapes and views that only the host calls. They are apart from shared/view.h, which
 * must also compile as CUDA device code. */
#ifndef TARN_KERNELS_VIEW_H
#define TARN_KERNELS_VIEW_H

#include "base/numbers.h"
#include "kernels/shared/view.h"

size_t dtype_bytes(dtype_t dtype);
const char *dtype_name(dtype_t dtype);

/* The product of dimensions `first` to `end` - 1. It saturates instead of overflowing. */
static inline int64_t shape_span(const shape_t *shape, int first, int end) {
  int64_t span = 1;
  for (int axis = first; axis < end; axis++) span = saturating_multiply(span, shape->dims[axis]);
  return span;
}

static inline int64_t shape_elements(const shape_t *shape) {
  return shape_span(shape, 0, shape->rank);
}

static inline bool shape_equal(const shape_t *a, const shape_t *b) {
  bool equal = a->rank == b->rank;
  for (int axis = 0; equal && axis < a->rank; axis++) equal = a->dims[axis] == b->dims[axis];
  return equal;
}

/* The size of a packed tensor. */
size_t tensor_bytes(dtype_t dtype, const shape_t *shape);
/* In `declared`, a dimension of -1 matches any, and so does a rank of -1. */
bool shape_matches(const shape_t *declared, const shape_t *shape);

typedef struct {
  char text[MAX_RANK * 12 + 8];
} shape_text_t;

/* Formats a shape for a message, as "1x3x48x?" or "scalar". Use `.text` within the same
 * expression. */
shape_text_t shape_text(const shape_t *shape);

/* The address may be only an offset, so this is no pointer arithmetic. */
static inline void advance_address(void **address, uintptr_t bytes) {
  *address = (void *)((uintptr_t)*address + bytes);
}

/* A view of `data` as a packed, row-major tensor. */
view_t view_dense(void *data, dtype_t dtype, const shape_t *shape);
/* The part of `view` that has `count` positions of the first axis, from `first` on. */
view_t view_rows(const view_t *view, int32_t first, int32_t count);

/* Rewrites views of one shape to as few axes as possible, in the memory order of the first, without
 * changing which elements go together. At least one axis is left. */
void views_simplify(view_t *views, int count);

#endif
