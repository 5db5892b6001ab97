/* Operators that ONNX has dropped, and what opset 6 says differently. */
#include "engine/operators/expansions/expansions.h"

value_t *expand_affine(writer_t *writer, const node_t *node, value_t *const *in) {
  return WRITE(writer, "Add", write_scaled(writer, in[0], node_float(node, "alpha", 1)),
               write_float(writer, node_float(node, "beta", 0)));
}

value_t *expand_image_scaler(writer_t *writer, const node_t *node, value_t *const *in) {
  const floats_t bias = node_floats(node, "bias");
  value_t *scaled = write_scaled(writer, in[0], node_float(node, "scale", 1));
  if (!bias.count) return scaled;
  const shape_t by_channel = {3, {(int32_t)bias.count, 1, 1}};
  return WRITE(writer, "Add", scaled, write_constant(writer, DTYPE_F32, &by_channel, bias.at));
}

/* `border` is left, top, right and bottom. `scale`, a height and a width, replaces the last two. */
value_t *expand_crop(writer_t *writer, const node_t *node, value_t *const *in) {
  const ints_t border = node_ints(node, "border");
  const ints_t size = node_ints(node, "scale");
  if (border.count != 4 || (size.count && size.count != 2)) {
    return write_refusal(writer, node, "a border that is not 4 numbers, or a scale that is not 2");
  }
  value_t *x = in[0];
  for (int i = 0; i < 2; i++) {
    const int64_t start = clamp_int(border.at[1 - i], 0, INT32_MAX);
    const int64_t margin = border.at[3 - i];
    const int64_t end = margin > 0 ? -margin : INT64_MAX;
    x = write_slice(writer, x, 2 + i, start,
                    size.count ? start + clamp_int(size.at[i], 0, INT32_MAX) : end);
  }
  return x;
}

/* Its second input starts at an axis of the first, and does not end with the last. */
static value_t *aligned_at(writer_t *writer, const node_t *node, value_t *const *in, int64_t axis) {
  value_t *second = with_int(writer, WRITE(writer, OP_ALIGN, in[1], in[0]), "axis", axis);
  return with_attributes_of(writer, WRITE(writer, node->type, in[0], second), node);
}

value_t *expand_opset_6(writer_t *writer, const node_t *node, value_t *const *in) {
  if (node_is(node, "PRelu")) return aligned_at(writer, node, in, 1);
  if (node->input_count == 2 && node_int(node, "broadcast", 0) && node_attribute(node, "axis")) {
    return aligned_at(writer, node, in, node_int(node, "axis", 0));
  }
  if (!node_is(node, "Upsample") || !node_attribute(node, "width_scale")) return NULL;
  const float scales[] = {1, 1, node_float(node, "height_scale", 1),
                          node_float(node, "width_scale", 1)};
  value_t *larger = WRITE(writer, "Upsample", in[0],
                          write_constant(writer, DTYPE_F32, &(shape_t){1, {4}}, scales));
  const bool blends = !node_text_is(node, "mode", "nearest", "nearest");
  return with_attribute(writer, larger,
                        (attribute_t){"mode", .text = blends ? "linear" : "nearest"});
}
