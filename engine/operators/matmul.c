/* MatMul and Gemm, and the dense layers that they fuse into. */
#include "engine/operators/operators.h"

/* With a constant second operand, either operator is a pointwise convolution. */
pipeline_status_t prepare_matmul(graph_t *graph, node_t *node, pipeline_error_t *error) {
  const value_t *weights = node->inputs[1];
  const value_t *bias = node_float(node, "beta", 1) != 0 ? node_input(node, 2) : NULL;
  if (!value_can_be_filter(weights) || weights->shape.rank != 2 ||
      !shape_elements(&weights->shape) || node_int(node, "transA", 0)) {
    return PIPELINE_OK;
  }
  const bool by_output = node_int(node, "transB", 0);
  const int32_t outputs = weights->shape.dims[!by_output];
  const filter_t filter = {
      .shape = {1, outputs, weights->shape.dims[by_output], {1, 1}},
      .origin = by_output ? FILTER_CONV : FILTER_MATRIX,
      .channels = outputs,
      .source = weights->data,
      .source_type = weights->dtype,
  };
  if (bias && !filter_broadcasts(&filter, bias)) return PIPELINE_OK;
  pipeline_status_t status = filter_attach(graph, node, &filter, error);
  if (status != PIPELINE_OK) return status;
  filter_scale(node->filter, NULL, node_float(node, "alpha", 1), false);
  if (bias) filter_shift(node->filter, bias, node_float(node, "beta", 1));
  op_assign(node, OP_DENSE);
  return PIPELINE_OK;
}

static tensor_t rows_as_image(builder_t *builder, tensor_t tensor, packing_t packing) {
  return tensor_insert_axis(tensor_insert_axis(builder_rows(builder, tensor, packing), 0), 0);
}

/* `in` is the rows and the optional residual. */
static void apply_to_rows(builder_t *builder, const node_t *node, const tensor_t *in,
                          tensor_t *out) {
  const filter_t *filter = node->filter;
  packing_t packing = filter->format.kernel == KERNEL_CONV ? PACKING_ALIGNED : PACKING_ROWS;
  const row_order_t order = tensor_row_order(&in[0]);
  const tensor_t rows = tensor_permute(in[0], order.to_memory);
  tensor_t image = rows_as_image(builder, rows, packing);
  shape_t shape = in[0].shape;
  shape_t image_shape = image.shape;
  shape.dims[shape.rank - 1] = image_shape.dims[3] = filter->channels;
  const ending_t ending = ending_for(node, in[1], &shape);
  const tensor_t residual =
      ending.fused.buffer
          ? rows_as_image(builder, tensor_permute(ending.fused, order.to_memory), packing)
          : ending.fused;
  *out = filter_apply(builder, filter, image, &pointwise_window, &image_shape, residual,
                      &ending.epilogue);
  shape = tensor_permute((tensor_t){.shape = shape}, order.to_memory).shape;
  *out = ending_finish(builder, node, &ending,
                       tensor_permute(builder_reshape(builder, *out, &shape), order.back));
}

/* If `matrix` is a Reshape's copy that only put rows in another order, gives those rows as they
 * were, with the axes that they had. */
static bool find_original_rows(tensor_t matrix, tensor_t *rows) {
  const tensor_t *origin = matrix.buffer->origin;
  const shape_t *shape = &matrix.shape;
  if (!origin || shape->rank != 2 || shape_elements(shape) != matrix.buffer->elements ||
      matrix.strides[0] != shape->dims[1] || matrix.strides[1] != 1) {
    return false;
  }
  shape_t axes = {0};
  while (axes.rank < origin->shape.rank - 1 && shape_elements(&axes) < shape->dims[0]) {
    axes.dims[axes.rank] = origin->shape.dims[axes.rank];
    axes.rank++;
  }
  if (shape_elements(&axes) != shape->dims[0]) return false;
  axes.dims[axes.rank++] = shape->dims[1];
  tensor_t flat;
  return tensor_reshape(*origin, &axes, rows) && rows->strides[axes.rank - 1] == 1 &&
         tensor_reshape(tensor_permute(*rows, tensor_row_order(rows).to_memory), shape, &flat);
}

/* PyTorch's attention puts time before the batch for its last layer, and back again after it. If
 * the copy is made after the layer instead, the next Reshape can view its origin, and none is left.
 */
void lower_dense(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  tensor_t original[2] = {0};
  if (!builder_expect_float(builder, in[0], 1, MAX_RANK)) return;
  if (in[1].buffer || node->filter->channels > node->filter->shape.inputs ||
      !find_original_rows(in[0], original)) {
    apply_to_rows(builder, node, in, out);
    return;
  }
  tensor_t *product = arena_take(&builder->arena, sizeof *product);
  if (!builder_have_memory(builder, product)) return;
  apply_to_rows(builder, node, original, product);
  *out = builder_reshape(builder, *product,
                         &(shape_t){2, {in[0].shape.dims[0], node->filter->channels}});
  if (out->buffer != product->buffer) out->buffer->origin = product;
}

/* [batch, rows, columns], as BLAS can read it. `batch` is what the leading axes broadcast to. */
static tensor_t as_matrices(builder_t *builder, tensor_t tensor, shape_t batch) {
  const int32_t *dims = tensor.shape.dims + tensor.shape.rank - 2;
  const shape_t flat = {3, {(int32_t)shape_elements(&batch), dims[0], dims[1]}};
  batch.dims[batch.rank++] = dims[0];
  batch.dims[batch.rank++] = dims[1];
  tensor_broadcast(tensor, &batch, &tensor);
  tensor = builder_reshape(builder, tensor, &flat);
  view_t view = {.shape = flat, .strides = {0, tensor.strides[1], tensor.strides[2]}};
  bool transposed;
  bool readable = tensor.strides[0] >= 0 && matrix_leading_dimension(&view, &transposed);
  return readable ? tensor : builder_pack(builder, tensor, PACKING_DENSE);
}

/* No library multiplies integer matrices of these types. */
static tensor_t multiply_integers(builder_t *builder, const tensor_t *in) {
  const shape_t shape = {3, {in[0].shape.dims[0], in[0].shape.dims[1], in[1].shape.dims[2]}};
  const lookup_t depth = {1, {in[0].shape.dims[2]}, {in[0].strides[2], in[1].strides[1]}};
  tensor_t lines[] = {in[0], in[1]};
  lines[0].strides[2] = lines[1].strides[1] = 0;
  lines[0].shape = lines[1].shape = shape;
  const tensor_t out = builder_new(builder, in[0].buffer->dtype, &shape, PACKING_DENSE);
  builder_emit(builder, (kernel_t){KERNEL_FORMULA, .formula = {FORMULA_INTEGER_DOT, depth}}, out,
               lines, 2);
  return out;
}

static tensor_t multiply_floats(builder_t *builder, const tensor_t *in) {
  const shape_t shape = {3, {in[0].shape.dims[0], in[0].shape.dims[1], in[1].shape.dims[2]}};
  if (!in[0].shape.dims[2]) return builder_new_filled(builder, DTYPE_F32, &shape, 0);
  const tensor_t out = builder_new(builder, DTYPE_F32, &shape, PACKING_DENSE);
  builder_emit(builder, (kernel_t){KERNEL_MATMUL}, out, in, 2);
  return out;
}

tensor_t multiply_matrices(builder_t *builder, tensor_t a, tensor_t b) {
  if (!builder_expect_rank(builder, a, 1, MAX_RANK) ||
      !builder_expect_rank(builder, b, 1, MAX_RANK) ||
      !builder_expect_same_type(builder, (tensor_t[]){a, b}, 2)) {
    return a;
  }
  tensor_t left = a.shape.rank == 1 ? tensor_insert_axis(a, 0) : a;
  tensor_t right = b.shape.rank == 1 ? tensor_insert_axis(b, 1) : b;
  const int32_t rows = left.shape.dims[left.shape.rank - 2];
  const int32_t depth = left.shape.dims[left.shape.rank - 1];
  const int32_t columns = right.shape.dims[right.shape.rank - 1];
  if (depth != right.shape.dims[right.shape.rank - 2]) {
    builder_fail(builder, PIPELINE_BAD_INPUT, "%s and %s cannot be multiplied",
                 shape_text(&a.shape).text, shape_text(&b.shape).text);
  }
  tensor_t batches[] = {left, right};
  batches[0].shape.rank -= 2;
  batches[1].shape.rank -= 2;
  shape_t shape = builder_common_shape(builder, batches, 2);
  if (builder->status) return a;
  tensor_t in[] = {as_matrices(builder, left, shape), as_matrices(builder, right, shape)};
  const tensor_t out =
      (a.buffer->dtype == DTYPE_F32 ? multiply_floats : multiply_integers)(builder, in);
  if (a.shape.rank > 1) shape.dims[shape.rank++] = rows;
  if (b.shape.rank > 1) shape.dims[shape.rank++] = columns;
  return builder_reshape(builder, out, &shape);
}

void lower_matmul(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  (void)node;
  *out = multiply_matrices(builder, in[0], in[1]);
}

static tensor_t scaled(builder_t *builder, tensor_t tensor, float scale) {
  const dtype_t dtype = tensor.buffer->dtype;
  if (scale == 1) return tensor;
  builder->wide |= dtype != DTYPE_F32;
  return builder_cast(
      builder, builder_affine(builder, builder_cast(builder, tensor, DTYPE_F32), scale, 0), dtype);
}

static tensor_t transposed_if(tensor_t tensor, bool transposes) {
  const int last = tensor.shape.rank - 1;
  return transposes && last > 0 ? tensor_move_axis(tensor, last - 1, last) : tensor;
}

void lower_gemm(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  const float beta = node_float(node, "beta", 1);
  if (!builder_expect_rank(builder, in[1], 2, 2) || !builder_expect_same_type(builder, in, 3)) {
    return;
  }
  *out = multiply_matrices(builder, transposed_if(in[0], node_int(node, "transA", 0)),
                           transposed_if(in[1], node_int(node, "transB", 0)));
  *out = scaled(builder, *out, node_float(node, "alpha", 1));
  if (builder->status || !in[2].buffer || beta == 0) return;
  builder_map_into(builder, *out, MAP_ADD, (tensor_t[]){*out, scaled(builder, in[2], beta)}, NULL);
}
