/* The steps from a tensor to a tensor. They run on the device, along one axis, and items whose
 * tensors lie side by side share their launches. */
#include <float.h>

#include "pipeline/run/tensors.h"
#include "pipeline/steps/step.h"

enum { NO_AXIS = MAX_RANK };

typedef struct settings settings_t;

/* The views' axes are: all before the step's, the step's, and all after it. */
typedef pipeline_status_t operation_t(seat_t *seat, const settings_t *settings, const view_t *to,
                                      const view_t *from, pipeline_error_t *error);

struct settings {
  operation_t *operation;
  int axis;
  int start;
  int end;
  double factor;
  double offset;
};

/* The part of an axis that a step works on, which only `slice` narrows. */
typedef struct span {
  int axis;
  int32_t start;
  shape_t result;
} span_t;

static shape_t with_an_axis(const shape_t *shape) {
  return shape->rank ? *shape : (shape_t){1, {1}};
}

/* Axes of 1 at the end do not count, so scores that a convolution gives as 1xCx1x1 work too. */
static int last_wide_axis(const shape_t *shape) {
  int axis = shape->rank - 1;
  while (axis > 1 && shape->dims[axis] == 1) axis--;
  return axis;
}

static pipeline_status_t find_span(const settings_t *settings, const shape_t *shape, span_t *span,
                                   pipeline_error_t *error) {
  const int axis = settings->axis == NO_AXIS
                       ? last_wide_axis(shape)
                       : settings->axis + (settings->axis < 0 ? shape->rank : 0);
  if (axis < 0 || axis >= shape->rank) {
    return error_set(error, PIPELINE_BAD_CONFIG,
                     "the tensor is %s, which lacks the axis to work along",
                     shape_text(shape).text);
  }
  const int32_t length = shape->dims[axis];
  const int32_t start = settings->start + (settings->start < 0 ? length : 0);
  const int32_t end =
      settings->end == INT32_MAX ? length : settings->end + (settings->end < 0 ? length : 0);
  *span = (span_t){axis, start, *shape};
  span->result.dims[axis] = end - start;
  if (start >= 0 && end <= length && (start < end || !length)) return PIPELINE_OK;
  return error_set(error, PIPELINE_BAD_CONFIG,
                   "axis %d of the tensor, %s, has no part from %d up to %d", axis,
                   shape_text(shape).text, start, end);
}

/* Cutting a map's rows or columns would move what it shows. */
static bool keeps_frame(const shape_t *shape, const span_t *span) {
  return shape->rank != 4 || span->axis < 2 || shape_equal(shape, &span->result);
}

static view_t around_axis(void *data, dtype_t dtype, const shape_t *shape, int axis, size_t count) {
  const shape_t folded = {3,
                          {(int32_t)(count * shape_span(shape, 0, axis)), shape->dims[axis],
                           (int32_t)shape_span(shape, axis + 1, shape->rank)}};
  return view_dense(data, dtype, &folded);
}

static pipeline_status_t run_stack(const step_batch_t *batch, size_t first, size_t *count,
                                   pipeline_error_t *error) {
  const settings_t *settings = batch->settings;
  seat_t *seat = batch->request->seat;
  const dtype_t dtype = batch->step->outputs->dtype;
  view_t head;
  span_t span;
  pipeline_status_t status = step_batch_stack(batch, first, count, &head, error);
  if (status != PIPELINE_OK) return status;
  head.shape = with_an_axis(&head.shape);
  status = find_span(settings, &head.shape, &span, error);
  if (status != PIPELINE_OK) return status;
  const size_t bytes = tensor_bytes(dtype, &span.result);
  view_t to = around_axis(NULL, dtype, &span.result, span.axis, *count);
  view_t from = around_axis(head.data, head.dtype, &head.shape, span.axis, *count);
  from.data = (char *)from.data + (size_t)span.start * from.strides[1] * dtype_bytes(from.dtype);
  from.shape = to.shape;
  status = claim_edge(seat, *count * bytes, &to.data, error);
  if (!status) status = settings->operation(seat, settings, &to, &from, error);
  for (size_t k = 0; k < *count && !status; k++) {
    tensor_cell_t tensor = {dtype, span.result, (char *)to.data + k * bytes};
    if (keeps_frame(&head.shape, &span)) {
      tensor.frame = step_batch_input(batch, 0, first + k)->tensor->frame;
    }
    status = tensor_store(batch->request, &tensor, step_batch_outputs(batch, first + k), error);
  }
  return status;
}

static pipeline_status_t run_batch(const step_batch_t *batch, pipeline_error_t *error) {
  pipeline_status_t status = PIPELINE_OK;
  for (size_t first = 0, count = 0; first < batch->count && !status; first += count) {
    status = run_stack(batch, first, &count, error);
  }
  return status;
}

static pipeline_status_t slice(seat_t *seat, const settings_t *settings, const view_t *to,
                               const view_t *from, pipeline_error_t *error) {
  (void)settings;
  return view_copy(seat, to, from, error);
}

static pipeline_status_t scale(seat_t *seat, const settings_t *settings, const view_t *to,
                               const view_t *from, pipeline_error_t *error) {
  kernel_t copy = kernel_copy(to, from);
  copy.epilogue = (epilogue_t){
      .affine = true, .scale = (float)settings->factor, .shift = (float)settings->offset};
  return kernel_launch(&seat->launcher, &copy, error);
}

/* A view without its third axis, for the steps whose axis is followed by none longer than 1. */
static view_t as_rows(const view_t *view) {
  view_t rows = *view;
  rows.shape.rank = 2;
  return rows;
}

static pipeline_status_t softmax(seat_t *seat, const settings_t *settings, const view_t *to,
                                 const view_t *from, pipeline_error_t *error) {
  (void)settings;
  const bool converts = from->dtype != to->dtype;
  const kernel_t kernel = {KERNEL_SOFTMAX, .out = as_rows(to),
                           .in = {as_rows(converts ? to : from)}};
  pipeline_status_t status = converts ? view_copy(seat, to, from, error) : PIPELINE_OK;
  return status ? status : kernel_launch(&seat->launcher, &kernel, error);
}

static pipeline_status_t l2_normalize(seat_t *seat, const settings_t *settings, const view_t *to,
                                      const view_t *from, pipeline_error_t *error) {
  (void)settings;
  const view_t rows[] = {as_rows(to), as_rows(from)};
  return view_normalize(seat, &rows[0], &rows[1], error);
}

static pipeline_status_t prepare(loader_t *loader, step_t *step, const tree_t *tree) {
  const settings_t *settings = step->settings;
  const slot_t *in = step->inputs[0];
  slot_t *out = step->outputs;
  if (settings->operation == slice && !dtype_is_float(in->dtype)) out->dtype = in->dtype;
  out->example_frame = in->example_frame;
  if (in->example.rank < 0) return PIPELINE_OK;
  span_t span;
  const shape_t example = with_an_axis(&in->example);
  pipeline_status_t status = find_span(settings, &example, &span, loader->error);
  if (status == PIPELINE_OK) out->example = span.result;
  return tree_locate(tree, status, loader->error);
}

#define ARITHMETIC_STEP(function, ...)                                                   \
  const step_type_t function##_step = {                                                  \
      .name = #function,                                                                 \
      .inputs = {{"tensor", KIND_TENSOR}},                                               \
      .outputs = {{"tensor", KIND_TENSOR}},                                              \
      .on_device = true,                                                                 \
      .params = (const param_t[]){__VA_ARGS__},                                          \
      .defaults = &(const settings_t){function, NO_AXIS, .end = INT32_MAX, .factor = 1}, \
      .settings_size = sizeof(settings_t),                                               \
      .prepare = prepare,                                                                \
      .run_batch = run_batch,                                                            \
  }

ARITHMETIC_STEP(slice,
                {PARAM(settings_t, axis, PARAM_INTEGER), -MAX_RANK, MAX_RANK - 1, .fixed = true},
                {PARAM(settings_t, start, PARAM_INTEGER), -1e9, 1e9, .fixed = true},
                {PARAM(settings_t, end, PARAM_INTEGER), -1e9, 1e9, .fixed = true}, {0});
ARITHMETIC_STEP(scale, {PARAM(settings_t, factor, PARAM_NUMBER), -FLT_MAX, FLT_MAX},
                {PARAM(settings_t, offset, PARAM_NUMBER), -FLT_MAX, FLT_MAX}, {0});
ARITHMETIC_STEP(softmax, {0});
ARITHMETIC_STEP(l2_normalize, {0});
