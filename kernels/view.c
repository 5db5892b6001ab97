#include "kernels/view.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/dtype.h"
#include "base/numbers.h"

size_t dtype_bytes(dtype_t dtype) {
  return dtype_sizes[dtype];
}

const char *dtype_name(dtype_t dtype) {
  return dtype_names[dtype];
}

size_t tensor_bytes(dtype_t dtype, const shape_t *shape) {
  return shape_elements(shape) * dtype_bytes(dtype);
}

bool shape_matches(const shape_t *declared, const shape_t *shape) {
  for (int axis = 0; axis < declared->rank; axis++) {
    if (declared->dims[axis] >= 0 && declared->dims[axis] != shape->dims[axis]) return false;
  }
  return declared->rank < 0 || declared->rank == shape->rank;
}

shape_text_t shape_text(const shape_t *shape) {
  shape_text_t result = {"scalar"};
  char *end = result.text;
  for (int axis = 0; axis < shape->rank; axis++) {
    if (axis) *end++ = 'x';
    end += shape->dims[axis] < 0 ? sprintf(end, "?") : sprintf(end, "%d", shape->dims[axis]);
  }
  return result;
}

view_t view_dense(void *data, dtype_t dtype, const shape_t *shape) {
  view_t view = {data, dtype, *shape, {0}};
  for (int axis = 0; axis < shape->rank; axis++) {
    view.strides[axis] = (int32_t)min_int(shape_span(shape, axis + 1, shape->rank), INT32_MAX);
  }
  return view;
}

view_t view_rows(const view_t *view, int32_t first, int32_t count) {
  view_t rows = *view;
  rows.data = (char *)view->data + (int64_t)first * view->strides[0] * dtype_bytes(view->dtype);
  rows.shape.dims[0] = count;
  return rows;
}

/* Lists the axes that are longer than 1, outermost in memory first. */
static int axes_by_stride(const view_t *view, int *order) {
  int count = 0;
  for (int axis = 0; axis < view->shape.rank; axis++) {
    if (view->shape.dims[axis] == 1) continue;
    int slot = count++;
    for (; slot && abs(view->strides[order[slot - 1]]) < abs(view->strides[axis]); slot--) {
      order[slot] = order[slot - 1];
    }
    order[slot] = axis;
  }
  return count;
}

static bool axes_merge(const view_t *views, int count, int outer, int inner) {
  int64_t extent = views[0].shape.dims[inner];
  for (int i = 0; i < count; i++) {
    if (views[i].strides[outer] != views[i].strides[inner] * extent) return false;
  }
  return true;
}

void views_simplify(view_t *views, int count) {
  int order[MAX_RANK];
  int axes = axes_by_stride(&views[0], order);
  shape_t shape = {0, {1}};
  int innermost[MAX_RANK];
  for (int i = 0; i < axes; i++) {
    if (!i || !axes_merge(views, count, order[i - 1], order[i])) shape.dims[shape.rank++] = 1;
    shape.dims[shape.rank - 1] *= views[0].shape.dims[order[i]];
    innermost[shape.rank - 1] = order[i];
  }
  for (int i = 0; i < count; i++) {
    view_t simple = {views[i].data, views[i].dtype, shape, {0}};
    for (int axis = 0; axis < shape.rank; axis++) {
      simple.strides[axis] = views[i].strides[innermost[axis]];
    }
    if (!shape.rank) simple.shape.rank = 1;
    views[i] = simple;
  }
}
