/* Resize and Upsample. An image's height and width take one kernel; anything else is resized an
 * axis at a time. */
#include "engine/operators/operators.h"

enum {
  HALF_PIXEL,
  HALF_PIXEL_SYMMETRIC,
  PYTORCH_HALF_PIXEL,
  ALIGN_CORNERS,
  ASYMMETRIC,
  TF_HALF_PIXEL,
  CROP
};
enum { NEAREST, LINEAR, CUBIC };
enum { STRETCH, NOT_LARGER, NOT_SMALLER };

static const char *const mappings[] = {
    "half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "align_corners",
    "asymmetric", "tf_half_pixel_for_nn", "tf_crop_and_resize", NULL};
static const char *const modes[] = {"nearest", "linear", "cubic", NULL};
static const char *const roundings[] = {"round_prefer_floor", "round_prefer_ceil", "floor", "ceil",
                                        NULL};
static const char *const policies[] = {"stretch", "not_larger", "not_smaller", NULL};

pipeline_status_t prepare_resize(graph_t *graph, node_t *node, pipeline_error_t *error) {
  pipeline_status_t status = check_choice(graph, node, "mode", modes, error);
  if (!status) {
    status = check_choice(graph, node, "coordinate_transformation_mode", mappings, error);
  }
  if (!status) status = check_choice(graph, node, "nearest_mode", roundings, error);
  return status ? status : check_choice(graph, node, "keep_aspect_ratio_policy", policies, error);
}

/* Before opset 11 there is one way to map coordinates, and one to round them. */
static bool is_legacy(const builder_t *builder, const node_t *node) {
  return builder->graph->opset < 11 || node_is(node, "Upsample");
}

static int mapping_of(const builder_t *builder, const node_t *node) {
  return is_legacy(builder, node) ? ASYMMETRIC
                                  : node_choice(node, "coordinate_transformation_mode", mappings);
}

/* What becomes of one axis. `start` and `end` are the part to crop, from 0 to 1. */
typedef struct change {
  int32_t from;
  int32_t to;
  float scale;
  float start;
  float end;
} change_t;

static bool is_given(tensor_t tensor) {
  return tensor.buffer && shape_elements(&tensor.shape);
}

static tensor_t given_scales(builder_t *builder, const node_t *node, const tensor_t *in) {
  const attribute_t *attribute = node_attribute(node, "scales");
  if (!attribute || !value_is_float_constant(attribute->tensor)) {
    return in[is_legacy(builder, node) ? 1 : 2];
  }
  return builder_value(builder, attribute->tensor, NULL);
}

static int32_t whole_part(builder_t *builder, float size) {
  return builder_dim(builder, fabsf(size) < 0x1p40f ? (int64_t)floorf(size) : -1);
}

static void apply_scales(builder_t *builder, tensor_t given, change_t **chosen, size_t count) {
  const float *scales = builder_floats(builder, given);
  for (size_t i = 0; scales && i < count; i++) {
    chosen[i]->scale = scales[i];
    chosen[i]->to = whole_part(builder, (float)chosen[i]->from * scales[i]);
  }
}

static void apply_sizes(builder_t *builder, int policy, tensor_t given, change_t **chosen,
                        size_t count) {
  const ints_t sizes = builder_ints(builder, given);
  float common = policy == NOT_LARGER ? INFINITY : 0;
  for (size_t i = 0; i < sizes.count && i < count; i++) {
    chosen[i]->to = builder_dim(builder, sizes.at[i]);
    if (chosen[i]->from) chosen[i]->scale = (float)chosen[i]->to / (float)chosen[i]->from;
    common = (policy == NOT_LARGER ? fminf : fmaxf)(common, chosen[i]->scale);
  }
  for (size_t i = 0; policy != STRETCH && i < count; i++) {
    chosen[i]->scale = common;
    chosen[i]->to = whole_part(builder, (float)chosen[i]->from * common + 0.5f);
  }
}

static void read_changes(builder_t *builder, const node_t *node, const tensor_t *in,
                         change_t *changes) {
  const int rank = in[0].shape.rank;
  const ints_t axes = node_ints(node, "axes");
  const tensor_t scales = given_scales(builder, node, in);
  const tensor_t amounts = is_given(scales) ? scales : in[3];
  const bool crops = mapping_of(builder, node) == CROP && is_given(in[1]);
  const int64_t count = axes.count ? (int64_t)axes.count : rank;
  builder_axes(builder, axes, rank);
  if (!is_given(amounts) || shape_elements(&amounts.shape) != count ||
      (crops && shape_elements(&in[1].shape) != 2 * count)) {
    builder_fail(builder, PIPELINE_BAD_MODEL, "it needs a scale or a size for each of %d axes",
                 (int)count);
  }
  const float *region = crops && !builder->status ? builder_floats(builder, in[1]) : NULL;
  if (builder->status) return;
  change_t *chosen[MAX_RANK];
  for (int axis = 0; axis < rank; axis++) {
    changes[axis] = (change_t){in[0].shape.dims[axis], in[0].shape.dims[axis], 1, 0, 1};
  }
  for (int i = 0; i < count; i++) {
    chosen[i] = &changes[axes.count ? builder_axis(builder, axes.at[i], rank) : i];
    if (!region) continue;
    chosen[i]->start = region[i];
    chosen[i]->end = region[count + i];
  }
  if (is_given(scales)) {
    apply_scales(builder, scales, chosen, count);
  } else {
    apply_sizes(builder, node_choice(node, "keep_aspect_ratio_policy", policies), amounts, chosen,
                count);
  }
}

static bool changes_anything(const change_t *change) {
  return change->to != change->from || change->scale != 1 || change->start != 0 || change->end != 1;
}

static resize_mode_t mode_for(const builder_t *builder, const node_t *node,
                              const change_t *change) {
  static const resize_mode_t by_rounding[] = {RESIZE_ROUND_DOWN, RESIZE_ROUND_UP, RESIZE_FLOOR,
                                              RESIZE_CEIL};
  const int mode = node_choice(node, "mode", modes);
  if (mode != NEAREST) return mode == LINEAR ? RESIZE_LINEAR : RESIZE_CUBIC;
  if (is_legacy(builder, node)) return change->scale < 1 ? RESIZE_CEIL : RESIZE_FLOOR;
  return by_rounding[node_choice(node, "nearest_mode", roundings)];
}

static resize_axis_t map_axis(const builder_t *builder, const node_t *node,
                              const change_t *change) {
  const resize_mode_t mode = mode_for(builder, node, change);
  const int mapping = changes_anything(change) ? mapping_of(builder, node) : ASYMMETRIC;
  const float last = (float)(change->from - 1);
  const float gaps = (float)max_int(change->to - 1, 1);
  const float unused = (float)change->from - (float)change->to / change->scale;
  if (mapping == ALIGN_CORNERS) return (resize_axis_t){mode, 0, last, gaps, 0};
  if (mapping == CROP) {
    const float first = change->to > 1 ? change->start : (change->start + change->end) / 2;
    return (resize_axis_t){mode, 0, (change->end - change->start) * last, gaps, first * last};
  }
  if (mapping == ASYMMETRIC || (mapping == PYTORCH_HALF_PIXEL && change->to == 1)) {
    return (resize_axis_t){mode, 0, 1, change->scale, 0};
  }
  const float after = mapping == TF_HALF_PIXEL          ? 0
                      : mapping == HALF_PIXEL_SYMMETRIC ? unused / 2 - 0.5f
                                                        : -0.5f;
  return (resize_axis_t){mode, 0.5f, 1, change->scale, after};
}

static tensor_t resize_axis(builder_t *builder, const node_t *node, tensor_t in, int axis,
                            const change_t *change) {
  shape_t shape = in.shape;
  shape.dims[axis] = change->to;
  const tensor_t out = builder_new(builder, in.buffer->dtype, &shape, PACKING_DENSE);
  kernel_t kernel = {KERNEL_FORMULA, .formula = {FORMULA_INTERPOLATE, lookup_over(&in, axis, 1)}};
  kernel.formula.interpolation = (interpolation_t){
      .mapping = map_axis(builder, node, change),
      .inner = out.strides[axis],
      .outputs = change->to,
      .sharpness = node_float(node, "cubic_coeff_a", -0.75f),
      .squeeze = node_int(node, "antialias", 0) ? fminf(change->scale, 1) : 1,
      .drops_outside = node_int(node, "exclude_outside", 0),
      .fills_outside = mapping_of(builder, node) == CROP,
      .fill = node_float(node, "extrapolation_value", 0),
  };
  tensor_broadcast(tensor_slice(in, axis, 0, 1, 1), &shape, &in);
  builder_emit(builder, kernel, out, &in, 1);
  return out;
}

static bool suits_image_kernel(const builder_t *builder, const node_t *node, const tensor_t *in,
                               const change_t *changes) {
  return in->shape.rank == 4 && in->buffer->dtype == DTYPE_F32 && !changes_anything(&changes[0]) &&
         !changes_anything(&changes[1]) &&
         (changes_anything(&changes[2]) || changes_anything(&changes[3])) &&
         node_choice(node, "mode", modes) != CUBIC && !node_int(node, "antialias", 0) &&
         mapping_of(builder, node) != CROP;
}

/* If `*residual` has the output's shape, the kernel adds it, and `*residual` is left omitted. */
static tensor_t resize_image(builder_t *builder, const node_t *node, tensor_t in,
                             const change_t *changes, tensor_t *residual) {
  const shape_t shape = {4, {changes[0].to, changes[1].to, changes[2].to, changes[3].to}};
  const kernel_t kernel = {KERNEL_RESIZE, .resize = {{map_axis(builder, node, &changes[2]),
                                                      map_axis(builder, node, &changes[3])}}};
  tensor_t images[2] = {builder_pack(builder, tensor_as_image(in), PACKING_ALIGNED)};
  if (residual->buffer && shape_equal(&residual->shape, &shape)) {
    images[1] = builder_pack(builder, tensor_as_image(*residual), PACKING_ALIGNED);
    residual->buffer = NULL;
  }
  const tensor_t out = builder_new_channels_last(builder, DTYPE_F32, &shape);
  builder_emit(builder, kernel, tensor_as_image(out), images, 2);
  return out;
}

static tensor_t rounded_to(builder_t *builder, tensor_t blended, dtype_t dtype) {
  const epilogue_t bounds = {ACTIVATION_CLIP, (float)dtype_lowest(dtype),
                             (float)dtype_highest(dtype)};
  return builder_cast(builder, builder_map(builder, MAP_ROUND, &blended, &bounds), dtype);
}

/* To align corners, ONNX 1.24 divides by the output's whole length, and earlier releases by the
 * length before it is rounded. Exporters mean the first, but a caller could mean either. */
static bool is_ambiguous(const builder_t *builder, const node_t *node, const change_t *change) {
  const value_t *scales = node_input(node, 2);
  return mapping_of(builder, node) == ALIGN_CORNERS && scales && !scales->constant &&
         !scales->producer &&
         fabsf((float)change->from * change->scale - (float)change->to) > 1e-2f;
}

static void check_change(builder_t *builder, const node_t *node, const change_t *change) {
  if (change->to && !change->from) {
    builder_fail(builder, PIPELINE_BAD_INPUT, "an empty axis cannot grow");
  }
  if (!is_ambiguous(builder, node, change)) return;
  builder_fail(builder, PIPELINE_UNSUPPORTED,
               "Tarn does not support align_corners with an input of scales that gives a "
               "fractional size; give sizes instead");
}

static tensor_t resize_axes(builder_t *builder, const node_t *node, tensor_t tensor,
                            const change_t *changes) {
  const dtype_t dtype = tensor.buffer->dtype;
  const bool blends_integers = dtype != DTYPE_F32 && node_choice(node, "mode", modes) != NEAREST;
  builder->wide = blends_integers;
  if (blends_integers) tensor = builder_cast(builder, tensor, DTYPE_F32);
  for (int axis = tensor.shape.rank - 1; axis >= 0; axis--) {
    if (changes_anything(&changes[axis])) {
      tensor = resize_axis(builder, node, tensor, axis, &changes[axis]);
    }
  }
  return blends_integers ? rounded_to(builder, tensor, dtype) : tensor;
}

void lower_resize(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  tensor_t residual = in[RESIZE_RESIDUAL];
  change_t changes[MAX_RANK] = {0};
  read_changes(builder, node, in, changes);
  for (int axis = 0; axis < in[0].shape.rank; axis++) check_change(builder, node, &changes[axis]);
  if (!builder_expect_same_type(builder, (tensor_t[]){in[0], residual}, 2)) return;
  *out = suits_image_kernel(builder, node, in, changes)
             ? resize_image(builder, node, in[0], changes, &residual)
             : resize_axes(builder, node, in[0], changes);
  if (residual.buffer) *out = builder_binary(builder, MAP_ADD, *out, residual);
}
