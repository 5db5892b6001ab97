/* Resize and Upsample, of an image's height and width. */
#include "engine/operators/operators.h"

typedef enum mapping {
  HALF_PIXEL,
  PYTORCH_HALF_PIXEL,
  ALIGN_CORNERS,
  ASYMMETRIC,
  MAPPING_COUNT
} mapping_t;

/* Before opset 11 there is one way to map coordinates, and one to round them. */
static bool is_legacy(const graph_t *graph, const node_t *node) {
  return graph->opset < 11 || node_is(node, "Upsample");
}

static mapping_t read_mapping(const graph_t *graph, const node_t *node) {
  static const char *const names[] = {"half_pixel", "pytorch_half_pixel", "align_corners",
                                      "asymmetric"};
  const char *fallback = names[is_legacy(graph, node) ? ASYMMETRIC : HALF_PIXEL];
  mapping_t mapping = HALF_PIXEL;
  while (mapping < MAPPING_COUNT &&
         !node_text_is(node, "coordinate_transformation_mode", fallback, names[mapping])) {
    mapping++;
  }
  return mapping;
}

static resize_mode_t read_mode(const graph_t *graph, const node_t *node) {
  if (node_text_is(node, "mode", "", "linear")) return RESIZE_LINEAR;
  if (is_legacy(graph, node) || node_text_is(node, "nearest_mode", "", "floor"))
    return RESIZE_FLOOR;
  if (node_text_is(node, "nearest_mode", "", "ceil")) return RESIZE_CEIL;
  bool up = node_text_is(node, "nearest_mode", "", "round_prefer_ceil");
  return up ? RESIZE_ROUND_UP : RESIZE_ROUND_DOWN;
}

pipeline_status_t prepare_resize(graph_t *graph, node_t *node, pipeline_error_t *error) {
  if (!node_text_is(node, "mode", "nearest", "nearest") &&
      !node_text_is(node, "mode", "", "linear")) {
    return graph_refuse(graph, error, "%s in a mode other than nearest or linear", node->type);
  }
  if (read_mapping(graph, node) == MAPPING_COUNT || node_int(node, "antialias", 0) ||
      node_ints(node, "axes").count ||
      !node_text_is(node, "keep_aspect_ratio_policy", "stretch", "stretch")) {
    return graph_refuse(graph, error,
                        "Resize with cropping, antialiasing, axes or an aspect policy");
  }
  return PIPELINE_OK;
}

static bool has_four(const tensor_t *tensor) {
  return tensor->buffer && shape_elements(&tensor->shape) == 4;
}

static const float *given_scales(builder_t *builder, const node_t *node, const tensor_t *in) {
  const attribute_t *attribute = node_attribute(node, "scales");
  const value_t *listed = attribute ? attribute->tensor : NULL;
  if (value_is_float_constant(listed) && shape_elements(&listed->shape) == 4) return listed->data;
  const tensor_t *scales = &in[is_legacy(builder->graph, node) ? 1 : 2];
  return has_four(scales) ? builder_floats(builder, *scales) : NULL;
}

static shape_t output_shape(builder_t *builder, const node_t *node, const tensor_t *in,
                            float scales[4]) {
  const float *given = given_scales(builder, node, in);
  shape_t shape = in[0].shape;
  if (!given && has_four(&in[3])) {
    shape = builder_shape(builder, builder_ints(builder, in[3]));
  } else if (!given) {
    builder_fail(builder, PIPELINE_BAD_MODEL, "it needs four scales or four sizes");
  }
  for (int axis = 0; axis < 4; axis++) {
    float extent = (float)in[0].shape.dims[axis];
    scales[axis] = given ? given[axis] : (float)shape.dims[axis] / extent;
    float scaled = floorf(extent * scales[axis]);
    if (given)
      shape.dims[axis] = builder_dim(builder, fabsf(scaled) < 0x1p40f ? (int64_t)scaled : -1);
  }
  if (memcmp(shape.dims, in[0].shape.dims, 2 * sizeof shape.dims[0]) != 0 ||
      !shape_span(&in[0].shape, 2, 4)) {
    builder_fail(builder, PIPELINE_UNSUPPORTED, "only the last two axes of %s can be resized",
                 shape_text(&in[0].shape).text);
  }
  return shape;
}

static void map_axis(mapping_t mapping, int axis, float scale, int32_t from, int32_t to,
                     resize_params_t *params) {
  bool centred = mapping == HALF_PIXEL || (mapping == PYTORCH_HALF_PIXEL && to > 1);
  params->before[axis] = centred ? 0.5f : 0;
  params->after[axis] = -params->before[axis];
  params->numerator[axis] = mapping == ALIGN_CORNERS ? (float)(from - 1) : 1;
  params->denominator[axis] = mapping == ALIGN_CORNERS ? (float)max_int(to - 1, 1) : scale;
}

void lower_resize(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  float scales[4];
  if (!builder_expect_float(builder, in[0], 4, 4)) return;
  shape_t shape = output_shape(builder, node, in, scales);
  kernel_t kernel = {KERNEL_RESIZE, .resize = {.mode = read_mode(builder->graph, node)}};
  for (int axis = 0; axis < 2; axis++) {
    map_axis(read_mapping(builder->graph, node), axis, scales[2 + axis], in[0].shape.dims[2 + axis],
             shape.dims[2 + axis], &kernel.resize);
  }
  if (builder->status) return;
  tensor_t image = builder_pack(builder, tensor_as_image(in[0]), PACKING_ALIGNED);
  *out = builder_new_channels_last(builder, DTYPE_F32, &shape);
  builder_emit(builder, kernel, tensor_as_image(*out), &image, 1);
}
