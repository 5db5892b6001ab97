#include "engine/plan/retrace.h"

#include "base/numbers.h"

static bool find_start(const view_t *read, const view_t *written, int32_t *start) {
  int64_t left = (int64_t)((uintptr_t)read->data - (uintptr_t)written->data) /
                 (int64_t)dtype_bytes(read->dtype);
  for (int axis = 0; axis < written->shape.rank; axis++) {
    if (left < 0 || written->strides[axis] <= 0) return false;
    start[axis] = (int32_t)(left / written->strides[axis]);
    left %= written->strides[axis];
  }
  return !left;
}

/* Adds the parts of one of the reader's axes, from the innermost. Each lies along one axis of the
 * writer. */
static bool split_axis(const view_t *read, int axis, const view_t *written, retracing_t *out) {
  int32_t left = read->shape.dims[axis];
  for (int32_t done = 1; left > 1;) {
    const int64_t stride = (int64_t)read->strides[axis] * done;
    int along = 0;
    while (along < written->shape.rank - 1 && written->strides[along] > stride) along++;
    if (stride < 0 || stride % written->strides[along] || out->shape.rank == MAX_RANK) return false;
    const int64_t step = stride / written->strides[along];
    const int64_t extent = written->shape.dims[along];
    const int32_t count = !step || step * (left - 1) < extent ? left : (int32_t)(extent / step);
    if (count < 2 || left % count) return false;
    const int part = out->shape.rank++;
    out->shape.dims[part] = count;
    out->axes[part].reader_axis = axis;
    out->axes[part].reader_step = done;
    out->axes[part].writer_axis = along;
    out->axes[part].writer_step = (int32_t)step;
    done *= count;
    left /= count;
  }
  return true;
}

static bool stays_inside(const retracing_t *retracing, const shape_t *written) {
  for (int along = 0; along < written->rank; along++) {
    int64_t last = retracing->start[along];
    for (int part = 0; part < retracing->shape.rank; part++) {
      if (retracing->axes[part].writer_axis != along) continue;
      last += (int64_t)retracing->axes[part].writer_step * (retracing->shape.dims[part] - 1);
    }
    if (last >= written->dims[along]) return false;
  }
  return true;
}

bool retrace(const view_t *read, const view_t *written, retracing_t *out) {
  *out = (retracing_t){0};
  view_t whole = *written;
  if (shape_elements(&whole.shape) == 1) whole.strides[0] = 1;
  if (!find_start(read, &whole, out->start)) return false;
  for (int axis = 0; axis < read->shape.rank; axis++) {
    if (!split_axis(read, axis, &whole, out)) return false;
  }
  return stays_inside(out, &whole.shape);
}

view_t retraced_for_reader(const retracing_t *retracing, const view_t *view) {
  view_t out = {view->data, view->dtype, retracing->shape, {0}};
  for (int part = 0; part < out.shape.rank; part++) {
    out.strides[part] =
        view->strides[retracing->axes[part].reader_axis] * retracing->axes[part].reader_step;
  }
  return out;
}

view_t retraced_for_writer(const retracing_t *retracing, const view_t *view) {
  view_t out = {view->data, view->dtype, retracing->shape, {0}};
  for (int part = 0; part < out.shape.rank; part++) {
    out.strides[part] =
        view->strides[retracing->axes[part].writer_axis] * retracing->axes[part].writer_step;
  }
  for (int axis = 0; axis < view->shape.rank; axis++) {
    advance_address(&out.data, (int64_t)retracing->start[axis] * view->strides[axis] *
                                   dtype_bytes(view->dtype));
  }
  return out;
}
