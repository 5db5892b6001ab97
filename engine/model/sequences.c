#include "engine/model/sequences.h"

#include "base/numbers.h"
#include "engine/model/feeder.h"
#include "engine/onnx/import.h"
#include "engine/operators/table.h"

typedef struct work {
  store_t *store;
  const node_t *node;
  carried_t *const *values;
  held_t **out;
  pipeline_error_t *error;
} work_t;

/* NULL if it is omitted. */
static held_t *input_of(const work_t *work, size_t index) {
  const value_t *value = node_input(work->node, index);
  return value ? (held_t *)work->values[value->index] : NULL;
}

/* A negative position counts from `length`. With `may_be_end`, `length` itself is allowed. */
static pipeline_status_t place_among(int64_t *position, int64_t length, bool may_be_end,
                                     const char *what, pipeline_error_t *error) {
  if (*position < -length || *position >= length + may_be_end) {
    return error_set(error, PIPELINE_BAD_INPUT, "there is no %s %lld among %lld", what,
                     (long long)*position, (long long)length);
  }
  *position += *position < 0 ? length : 0;
  return PIPELINE_OK;
}

/* The position in input `index`, which by default is the last that is allowed. */
static pipeline_status_t read_position(const work_t *work, size_t index, bool may_be_end,
                                       int64_t *position) {
  const int64_t length = (int64_t)input_of(work, 0)->length;
  held_t *given = input_of(work, index);
  *position = may_be_end ? length : -1;
  const pipeline_status_t status =
      given ? held_integer(work->store, given, position, work->error) : PIPELINE_OK;
  return status ? status : place_among(position, length, may_be_end, "item", work->error);
}

static pipeline_status_t construct(const work_t *work) {
  pipeline_status_t status = held_sequence(work->store, NULL, 0, work->out, work->error);
  for (size_t i = 0; i < work->node->input_count && !status; i++) {
    status = held_append(work->store, *work->out, input_of(work, i), work->error);
  }
  return status;
}

/* Inserts `item`, or with NULL erases one. */
static pipeline_status_t splice(const work_t *work, held_t *item) {
  const held_t *base = input_of(work, 0);
  int64_t position = 0;
  pipeline_status_t status = read_position(work, item ? 2 : 1, item, &position);
  if (!status) status = held_sequence(work->store, base, position, work->out, work->error);
  if (!status && item) status = held_append(work->store, *work->out, item, work->error);
  for (size_t i = (size_t)position + !item; i < base->length && !status; i++) {
    status = held_append(work->store, *work->out, base->items->at[i], work->error);
  }
  return status;
}

static pipeline_status_t pick(const work_t *work) {
  int64_t position = 0;
  const pipeline_status_t status = read_position(work, 1, false, &position);
  if (!status) *work->out = held_retain(input_of(work, 0)->items->at[position]);
  return status;
}

static pipeline_status_t measure(const work_t *work) {
  const int64_t length = (int64_t)input_of(work, 0)->length;
  return held_borrow(work->store, &(carried_t){{.dtype = DTYPE_I64}, &length}, work->out,
                     work->error);
}

/* ---- Splitting and joining ------------------------------------------------------------------- */

/* `count` positions of an axis, from `first` on. Unless `keeps_axis`, that is one, and is dropped.
 */
static view_t part_of(view_t view, int axis, int64_t first, int64_t count, bool keeps_axis) {
  if (count && shape_elements(&view.shape)) {
    view.data = (char *)view.data + first * view.strides[axis] * (int64_t)dtype_bytes(view.dtype);
  }
  view.shape.dims[axis] = (int32_t)count;
  for (view.shape.rank -= !keeps_axis; !keeps_axis && axis < view.shape.rank; axis++) {
    view.shape.dims[axis] = view.shape.dims[axis + 1];
    view.strides[axis] = view.strides[axis + 1];
  }
  return view;
}

static pipeline_status_t append_view(const work_t *work, const view_t *view) {
  held_t *item = NULL;
  pipeline_status_t status = held_borrow(work->store, &(carried_t){*view}, &item, work->error);
  if (status != PIPELINE_OK) return status;
  item->whole = held_retain(input_of(work, 0));
  status = held_append(work->store, *work->out, item, work->error);
  held_release(work->store, item);
  return status;
}

/* The optional sizes are a list, or one number for all. The items are views, and nothing moves. */
static pipeline_status_t split(const work_t *work) {
  const view_t *whole = &input_of(work, 0)->carried.view;
  held_t *sizes = input_of(work, 1);
  const view_t *form = sizes ? &sizes->carried.view : &(view_t){.dtype = DTYPE_I64};
  int64_t axis = node_int(work->node, "axis", 0);
  pipeline_status_t status = place_among(&axis, whole->shape.rank, false, "axis", work->error);
  if (!status) status = held_to_device(work->store, input_of(work, 0), work->error);
  if (!status && sizes) status = held_to_host(work->store, sizes, work->error);
  if (!status) status = held_sequence(work->store, NULL, 0, work->out, work->error);
  if (status != PIPELINE_OK) return status;
  const bool keeps_axis = sizes || node_int(work->node, "keepdims", 1);
  const bool reversed = node_int(work->node, "reverse", 0);
  const bool listed = form->shape.rank;
  const int64_t extent = whole->shape.dims[axis];
  bool fits = !dtype_is_float(form->dtype);
  int64_t done = 0;
  for (int32_t i = 0;
       fits && !status && (listed ? i < shape_elements(&form->shape) : done < extent); i++) {
    int64_t size = sizes ? load_integer(sizes->carried.host, form->dtype, listed ? i : 0) : 1;
    if (!listed) size = min_int(size, extent - done);
    fits = size >= !listed && size <= extent - done;
    if (!fits) break;
    const view_t part =
        part_of(*whole, (int)axis, reversed ? extent - done - size : done, size, keeps_axis);
    status = append_view(work, &part);
    done += size;
  }
  if (status || (fits && done == extent)) return status;
  return error_set(work->error, PIPELINE_BAD_INPUT, "its parts do not add up to axis %d of %s",
                   (int)axis, shape_text(&whole->shape).text);
}

/* The type and shape of the first item. The importer says what a loop's would have been. */
static pipeline_status_t first_item(const work_t *work, view_t *out) {
  const held_t *sequence = input_of(work, 0);
  if (sequence->length) {
    *out = sequence->items->at[0]->carried.view;
    return PIPELINE_OK;
  }
  if (!work->node->internal) {
    return error_set(work->error, PIPELINE_BAD_INPUT, "its sequence is empty");
  }
  const ints_t dims = node_ints(work->node, "item_shape");
  *out = (view_t){.dtype = DTYPE_F32, .shape = {(int32_t)dims.count}};
  inner_dtype_from_onnx(node_int(work->node, "item_type", 0), &out->dtype);
  for (size_t i = 0; i < dims.count; i++) out->shape.dims[i] = (int32_t)dims.at[i];
  return PIPELINE_OK;
}

static pipeline_status_t joined_form(const work_t *work, bool stacks, int64_t *axis, view_t *form) {
  const held_t *sequence = input_of(work, 0);
  pipeline_status_t status = first_item(work, form);
  if (!status) status = place_among(axis, form->shape.rank + stacks, false, "axis", work->error);
  if (status != PIPELINE_OK) return status;
  shape_t *shape = &form->shape;
  int64_t extent = 0;
  for (size_t i = 0; i < sequence->length; i++) {
    const view_t *item = &sequence->items->at[i]->carried.view;
    if (!stacks) shape->dims[*axis] = item->shape.dims[*axis];
    extent += stacks ? 1 : shape->dims[*axis];
    if (shape_equal(shape, &item->shape) && inner_dtype(item->dtype) == inner_dtype(form->dtype)) {
      continue;
    }
    return error_set(work->error, PIPELINE_BAD_INPUT,
                     "its item %zu, %s %s, does not fit those before it", i,
                     dtype_name(item->dtype), shape_text(&item->shape).text);
  }
  const bool fits = shape->rank + stacks <= MAX_RANK && extent <= INT32_MAX;
  for (int i = shape->rank; fits && stacks && i > *axis; i--) shape->dims[i] = shape->dims[i - 1];
  if (fits) shape->rank += stacks;
  if (fits) shape->dims[*axis] = (int32_t)extent;
  if (fits && shape_elements(shape) <= INT32_MAX) return PIPELINE_OK;
  return error_set(work->error, PIPELINE_BAD_INPUT,
                   "its result is past the limits of %d axes and 2^31 elements", MAX_RANK);
}

static pipeline_status_t join(const work_t *work) {
  const held_t *sequence = input_of(work, 0);
  const bool stacks = node_int(work->node, "new_axis", 0);
  const bool reversed = node_int(work->node, "reverse", 0);
  int64_t axis = node_int(work->node, "axis", 0);
  view_t form;
  pipeline_status_t status = joined_form(work, stacks, &axis, &form);
  if (!status) {
    status =
        held_allocate(work->store, inner_dtype(form.dtype), &form.shape, work->out, work->error);
  }
  feeder_t feeder = {&work->store->seat->launcher};
  int64_t done = 0;
  for (size_t i = 0; i < sequence->length && !status; i++) {
    held_t *item = sequence->items->at[reversed ? sequence->length - 1 - i : i];
    const int64_t size = stacks ? 1 : item->carried.view.shape.dims[axis];
    const view_t to = part_of((*work->out)->carried.view, (int)axis, done, size, !stacks);
    status = held_to_device(work->store, item, work->error);
    const kernel_t copy = kernel_copy(&to, &item->carried.view);
    if (!status) status = feeder_add(&feeder, &copy, work->error);
    done += size;
  }
  return status ? status : feeder_finish(&feeder, work->error);
}

pipeline_status_t sequence_node_run(store_t *store, const node_t *node, carried_t *const *values,
                                    held_t **out, pipeline_error_t *error) {
  const work_t work = {store, node, values, out, error};
  const host_step_t step = node->op->variant;
  const bool reads_sequence = step != HOST_SPLIT && step != HOST_SEQUENCE_CONSTRUCT;
  for (size_t i = 0; i < node->input_count; i++) {
    const bool wanted = reads_sequence && !i;
    if (!node->inputs[i] || input_of(&work, i)->carried.is_sequence == wanted) continue;
    return error_set(error, PIPELINE_BAD_MODEL, "its input %zu must be a %s", i + 1,
                     wanted ? "sequence" : "tensor");
  }
  switch (step) {
    case HOST_CONCAT:
      return join(&work);
    case HOST_SPLIT:
      return split(&work);
    case HOST_SEQUENCE_AT:
      return pick(&work);
    case HOST_SEQUENCE_ERASE:
      return splice(&work, NULL);
    case HOST_SEQUENCE_INSERT:
      return splice(&work, input_of(&work, 1));
    case HOST_SEQUENCE_LENGTH:
      return measure(&work);
    default:
      return construct(&work);
  }
}
