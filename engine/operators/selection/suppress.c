/* The part of NonMaxSuppression whose size is known: for each class of each image, a list with room
 * for the most boxes that it may keep. */
#include "engine/operators/operators.h"

enum { BOXES, SCORES, MOST_BOXES, MOST_OVERLAP, LEAST_SCORE };

static bool is_given(tensor_t tensor) {
  return tensor.buffer && shape_elements(&tensor.shape);
}

void lower_suppress(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  const int32_t *dims = in[SCORES].shape.dims;
  if (!builder_expect_float(builder, in[SCORES], 3, 3)) return;
  if (!shape_equal(&in[BOXES].shape, &(shape_t){3, {dims[0], dims[2], 4}})) {
    builder_fail(builder, PIPELINE_BAD_INPUT, "boxes of %s do not fit scores of %s",
                 shape_text(&in[BOXES].shape).text, shape_text(&in[SCORES].shape).text);
    return;
  }
  const box_rules_t how = {
      is_given(in[MOST_OVERLAP]) ? builder_float(builder, in[MOST_OVERLAP]) : 0,
      is_given(in[LEAST_SCORE]) ? builder_float(builder, in[LEAST_SCORE]) : NAN,
      node_int(node, "center_point_box", 0),
  };
  const int64_t most = is_given(in[MOST_BOXES]) ? builder_int(builder, in[MOST_BOXES]) : 0;
  tensor_t operands[] = {tensor_insert_axis(in[BOXES], 1), in[SCORES],
                         builder_new(builder, DTYPE_I32, &in[SCORES].shape, PACKING_DENSE)};
  operands[0].shape.dims[1] = dims[1];
  const shape_t lists = {3, {dims[0], dims[1], (int32_t)clamp_int(most, 0, dims[2])}};
  *out = builder_new(builder, DTYPE_I64, &lists, PACKING_DENSE);
  builder_emit(builder, (kernel_t){KERNEL_SUPPRESSION, .suppression = how}, *out, operands,
               COUNT_OF(operands));
}
