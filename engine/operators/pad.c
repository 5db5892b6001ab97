/* Pad. A negative amount crops, before anything is added. */
#include "engine/operators/operators.h"

typedef enum pad_mode { PAD_CONSTANT, PAD_EDGE, PAD_REFLECT, PAD_WRAP } pad_mode_t;

static const char *const modes[] = {"constant", "edge", "reflect", "wrap", NULL};

pipeline_status_t prepare_pad(graph_t *graph, node_t *node, pipeline_error_t *error) {
  return check_choice(graph, node, "mode", modes, error);
}

typedef struct margins {
  int64_t before[MAX_RANK];
  int64_t after[MAX_RANK];
} margins_t;

static margins_t read_margins(builder_t *builder, const node_t *node, const tensor_t *in) {
  const int rank = in[0].shape.rank;
  const ints_t pads = builder_list(builder, node, "pads", in[1]);
  const ints_t axes = builder_ints(builder, in[3]);
  const size_t count = axes.at ? axes.count : (size_t)rank;
  margins_t margins = {0};
  if (pads.count != 2 * count) {
    builder_fail(builder, PIPELINE_BAD_INPUT, "its pads do not fit %s",
                 shape_text(&in[0].shape).text);
  }
  for (size_t i = 0; i < count && !builder->status; i++) {
    const int axis = axes.at ? builder_axis(builder, axes.at[i], rank) : (int)i;
    margins.before[axis] = clamp_int(pads.at[i], -INT32_MAX, INT32_MAX);
    margins.after[axis] = clamp_int(pads.at[count + i], -INT32_MAX, INT32_MAX);
  }
  return margins;
}

/* Fills the rest of `axis` from its first `filled` positions, doubling them with each copy. */
static void extend(builder_t *builder, pad_mode_t mode, tensor_t line, int axis, int64_t filled) {
  if (filled == 1) mode = PAD_EDGE;
  for (int64_t left; (left = line.shape.dims[axis] - filled) > 0;) {
    const int64_t count = mode == PAD_EDGE ? left : min_int(left, filled - (mode == PAD_REFLECT));
    tensor_t source = tensor_slice(line, axis, filled - 1, 1, 1);
    if (mode == PAD_REFLECT) source = tensor_slice(line, axis, filled - 2, count, -1);
    if (mode == PAD_WRAP) source = tensor_slice(line, axis, 0, count, 1);
    builder_copy(builder, tensor_slice(line, axis, filled, count, 1), source);
    filled += count;
  }
}

/* The part of `out` that holds the input along `first` and the axes after it. */
static tensor_t inside_from(tensor_t out, int first, const margins_t *margins,
                            const shape_t *kept) {
  for (int axis = first; axis < kept->rank; axis++) {
    out = tensor_slice(out, axis, max_int(margins->before[axis], 0), kept->dims[axis], 1);
  }
  return out;
}

static void extend_all(builder_t *builder, pad_mode_t mode, tensor_t out, const margins_t *margins,
                       const shape_t *kept) {
  if (!shape_elements(kept)) {
    builder_fail(builder, PIPELINE_BAD_INPUT, "there is nothing to pad with");
  }
  for (int axis = 0; axis < kept->rank && !builder->status; axis++) {
    const tensor_t whole = inside_from(out, axis + 1, margins, kept);
    const int64_t start = max_int(margins->before[axis], 0);
    const int64_t end = start + kept->dims[axis];
    extend(builder, mode, tensor_slice(whole, axis, start, whole.shape.dims[axis] - start, 1), axis,
           kept->dims[axis]);
    extend(builder, mode, tensor_slice(whole, axis, end - 1, end, -1), axis, kept->dims[axis]);
  }
}

void lower_pad(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  const pad_mode_t mode = node_choice(node, "mode", modes);
  const margins_t margins = read_margins(builder, node, in);
  tensor_t kept = in[0];
  shape_t shape = in[0].shape;
  for (int axis = 0; axis < shape.rank; axis++) {
    const int64_t before = margins.before[axis];
    const int64_t after = margins.after[axis];
    const int64_t count = max_int(shape.dims[axis] + min_int(before, 0) + min_int(after, 0), 0);
    kept = tensor_slice(kept, axis, max_int(-before, 0), count, 1);
    shape.dims[axis] = builder_dim(builder, shape.dims[axis] + before + after);
  }
  *out = kept;
  if (shape_equal(&shape, &kept.shape)) return;
  *out = builder_new_like(builder, in[0].buffer->dtype, &shape, in[0]);
  if (builder->status || !shape_elements(&shape)) return;
  if (mode == PAD_CONSTANT) {
    const bool given = in[2].buffer && shape_elements(&in[2].shape);
    builder_copy(builder, *out,
                 given ? in[2] : builder_scalar(builder, node_float(node, "value", 0)));
  }
  builder_copy(builder, inside_from(*out, 0, &margins, &kept.shape), kept);
  if (mode != PAD_CONSTANT) extend_all(builder, mode, *out, &margins, &kept.shape);
}
