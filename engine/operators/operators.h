/* What the table's rows point to, and what operators share. */
#ifndef TARN_ENGINE_OPERATORS_OPERATORS_H
#define TARN_ENGINE_OPERATORS_OPERATORS_H

#include "base/numbers.h"
#include "engine/op.h"

op_lower_t lower_activation, lower_affine, lower_attention, lower_cast, lower_concat,
    lower_constant_of_shape, lower_conv, lower_conv_transpose, lower_dense, lower_expand,
    lower_flatten, lower_gate, lower_gather, lower_gemm, lower_global_pool, lower_layer_norm,
    lower_map, lower_matmul, lower_pad, lower_pool, lower_reduce, lower_reshape, lower_resize,
    lower_shape, lower_slice, lower_softmax, lower_split, lower_squeeze, lower_transpose,
    lower_unsqueeze;

op_prepare_t prepare_activation, prepare_batch_norm, prepare_cast, prepare_conv,
    prepare_conv_transpose, prepare_gather, prepare_identity, prepare_layer_norm, prepare_matmul,
    prepare_pad, prepare_pool, prepare_resize;

/* The variants of lower_reduce and lower_global_pool are reduction_t and this. */
enum { REDUCTION_MEAN = REDUCTION_MIN + 1 };

bool epilogue_is_identity(const epilogue_t *epilogue);

/* ---- Windows --------------------------------------------------------------------------------- */

/* An N, C, [H,] W tensor as N, H, W, C, and back to `rank` axes. Both are views. */
tensor_t tensor_as_image(tensor_t tensor);
tensor_t tensor_from_image(tensor_t image, int rank);

/* Reads strides, dilations and explicit pads, for windows of `size` over `rank` - 2 axes. */
pipeline_status_t window_read(const node_t *node, int rank, const int32_t size[2], window_t *out,
                              pipeline_error_t *error);
/* Settles automatic padding for this image, and returns the shape of the output image. */
shape_t window_fit(builder_t *builder, const node_t *node, const shape_t *image, window_t *window);

/* ---- Filters --------------------------------------------------------------------------------- */

/* Gives the node a filter with these weights and an optional bias, and leaves it one input. */
pipeline_status_t filter_attach(graph_t *graph, node_t *node, const filter_t *filter,
                                pipeline_error_t *error);
/* Multiplies a filter's outputs, or adds to them. `values` has one for each channel, or just one.
 */
void filter_scale(filter_t *filter, const value_t *values, float factor, bool divide);
void filter_shift(filter_t *filter, const value_t *values, float factor);
/* True if the constant broadcasts over the filter's output with one value for each channel. */
bool filter_broadcasts(const filter_t *filter, const value_t *value);

/* The output image, with the bias, `residual` (which may be omitted) and `epilogue` applied. */
tensor_t filter_apply(builder_t *builder, const filter_t *filter, tensor_t image,
                      const window_t *window, const shape_t *out_shape, tensor_t residual,
                      const epilogue_t *epilogue);

/* ---- Pieces of fused operators --------------------------------------------------------------- */

tensor_t multiply_matrices(builder_t *builder, tensor_t a, tensor_t b);
tensor_t softmax_of(builder_t *builder, const node_t *softmax, tensor_t in);
bool softmax_is_over_last_axis(const builder_t *builder, const node_t *softmax, int rank);
/* fp32 [..., 2]: the position and the value of the largest element along the last axis. */
tensor_t best_of(builder_t *builder, tensor_t in, bool softmax_first);

#endif
