/* RoiAlign. */
#include "engine/operators/operators.h"

enum { IMAGE, REGIONS, IMAGE_NUMBERS };

static const char *const modes[] = {"avg", "max", NULL};
static const char *const origins[] = {"half_pixel", "output_half_pixel", NULL};

pipeline_status_t prepare_roi_align(graph_t *graph, node_t *node, pipeline_error_t *error) {
  if (node_int(node, "sampling_ratio", 0) > ROI_SAMPLE_LIMIT) {
    return graph_refuse(graph, error, "RoiAlign with a sampling_ratio over %d", ROI_SAMPLE_LIMIT);
  }
  const pipeline_status_t status = check_choice(graph, node, "mode", modes, error);
  return status ? status
                : check_choice(graph, node, "coordinate_transformation_mode", origins, error);
}

static tensor_t by_region(tensor_t list, const shape_t *shape) {
  return (tensor_t){list.buffer, list.offset, *shape, {list.strides[0]}};
}

void lower_roi_align(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  enum { FIRST_OPSET_WITH_HALF_PIXEL = 16 };
  tensor_t image = in[IMAGE];
  const int32_t count = in[REGIONS].shape.dims[0];
  if (!builder_expect_rank(builder, image, 4, 4) ||
      !builder_expect_float(builder, in[REGIONS], 2, 2)) {
    return;
  }
  if (in[REGIONS].shape.dims[1] != 4 || !shape_span(&image.shape, 2, 4) ||
      !shape_equal(&in[IMAGE_NUMBERS].shape, &(shape_t){1, {count}})) {
    builder_fail(builder, PIPELINE_BAD_INPUT, "regions of %s and indices of %s do not fit %s",
                 shape_text(&in[REGIONS].shape).text, shape_text(&in[IMAGE_NUMBERS].shape).text,
                 shape_text(&image.shape).text);
  }
  const int64_t dims[] = {count, image.shape.dims[1], node_int(node, "output_height", 1),
                          node_int(node, "output_width", 1)};
  const shape_t shape = builder_shape(builder, (ints_t){4, dims});
  /* A sample reads all the channels of a pixel, so many samples pay for putting those together. */
  if (saturating_multiply(count, shape_span(&shape, 2, 4)) >= shape_span(&image.shape, 2, 4) / 8) {
    image = tensor_from_image(builder_pack(builder, tensor_as_image(image), PACKING_ROWS), 4);
  }
  const char *usual = origins[builder->graph->opset < FIRST_OPSET_WITH_HALF_PIXEL];
  kernel_t kernel = {KERNEL_FORMULA, .formula = {FORMULA_ROI_ALIGN}};
  const tensor_t planes = tensor_remove_axis(image, 1);
  kernel.formula.lookup = lookup_over(&planes, 0, 3);
  kernel.formula.lookup.count = 1;
  kernel.formula.lookup.step = in[REGIONS].strides[1];
  kernel.formula.roi = (roi_pooling_t){
      node_float(node, "spatial_scale", 1),
      (int32_t)max_int(node_int(node, "sampling_ratio", 0), 0),
      node_text_is(node, "coordinate_transformation_mode", usual, origins[0]),
      node_choice(node, "mode", modes),
  };
  const tensor_t operands[] = {
      {image.buffer, image.offset, shape, {0, image.strides[1]}},
      by_region(in[REGIONS], &shape),
      by_region(builder_cast(builder, in[IMAGE_NUMBERS], DTYPE_I64), &shape),
      builder_fault_word(builder, &kernel.formula.roi.fault_code),
  };
  *out = builder_new(builder, DTYPE_F32, &shape, PACKING_DENSE);
  builder_emit(builder, kernel, *out, operands, COUNT_OF(operands));
}
