/* The functions that the table's rows point to, and the helpers that operators share. Operators are
 * composed from views and a few kinds of kernel, so that most need no device code of their own. */
#ifndef TARN_ENGINE_OPERATORS_OPERATORS_H
#define TARN_ENGINE_OPERATORS_OPERATORS_H

#include "base/numbers.h"
#include "engine/operators/table.h"

op_lower_t lower_activation, lower_affine, lower_align, lower_arg_extreme, lower_assignment,
    lower_attention, lower_batch_norm, lower_block_weights, lower_blocks, lower_by_rows, lower_cast,
    lower_clip, lower_concat, lower_constant_of_shape, lower_conv, lower_conv_by_taps,
    lower_conv_transpose, lower_conv_transpose_by_taps, lower_count, lower_cum_sum,
    lower_deform_conv, lower_dense, lower_dequantize, lower_dft, lower_dropout,
    lower_dynamic_quantize, lower_einsum, lower_elu, lower_expand, lower_eye_like, lower_flatten,
    lower_fused_attention, lower_gate, lower_gather, lower_gemm, lower_global_pool,
    lower_grid_sample, lower_group_attention, lower_group_norm, lower_hardmax, lower_is_inf,
    lower_layer_norm, lower_local_norm, lower_lp_norm, lower_lp_pool, lower_map, lower_matmul,
    lower_mean, lower_mod, lower_multi_head_attention, lower_noise, lower_one_hot, lower_pad,
    lower_pool, lower_positions, lower_pow, lower_quantize, lower_range, lower_recurrent,
    lower_reduce, lower_reshape, lower_resize, lower_reverse_sequence, lower_rms_norm,
    lower_roi_align, lower_rotary, lower_runtime_rotary, lower_scatter, lower_shape, lower_shift,
    lower_size, lower_slice, lower_softmax, lower_sort_slices, lower_split, lower_squeeze,
    lower_stft, lower_suppress, lower_test, lower_tile, lower_top_k, lower_transpose, lower_trilu,
    lower_turn_matrices, lower_unpool, lower_unsqueeze, lower_where;

op_prepare_t prepare_activation, prepare_batch_norm, prepare_blocks, prepare_cast, prepare_constant,
    prepare_conv, prepare_conv_transpose, prepare_grid_sample, prepare_group_attention,
    prepare_identity, prepare_layer_norm, prepare_loop, prepare_matmul, prepare_pad, prepare_pool,
    prepare_quantize, prepare_recurrent, prepare_resize, prepare_roi_align, prepare_scan,
    prepare_scatter, prepare_typed;

op_expand_t expand_affine, expand_attention, expand_bernoulli, expand_bias_gelu, expand_bitwise_not,
    expand_block_matmul, expand_celu, expand_compress, expand_crop, expand_dynamic_lstm,
    expand_dynamic_matmul, expand_embed_norm, expand_fused_conv, expand_fused_gemm,
    expand_fused_matmul, expand_gated_gelu, expand_image_scaler, expand_integer_product,
    expand_linear_add, expand_linear_concat, expand_linear_conv, expand_linear_form,
    expand_linear_matmul, expand_linear_where, expand_mean_variance_norm, expand_multinomial,
    expand_non_zero, expand_opset_6, expand_product_to_float, expand_quantized_attention,
    expand_quantized_gemm, expand_random, expand_rescaling, expand_selu, expand_shrink,
    expand_skip_norm, expand_softsign, expand_suppression, expand_swish, expand_thresholded_relu,
    expand_unique;

/* The `variant` of lower_reduce or lower_global_pool is a reduction_t, or one of these further
 * reductions. */
enum {
  REDUCTION_MEAN = REDUCTION_PRODUCT + 1,
  REDUCTION_L1,
  REDUCTION_L2,
  REDUCTION_SQUARES,
  REDUCTION_LOG_SUM,
  REDUCTION_LOG_SUM_EXP
};
/* The input that fusion gives a resize, to be added to its result. */
enum { RESIZE_RESIDUAL = 4 };
/* The optional inputs of OP_ATTENTION, after the queries, the transposed keys and the values. The
 * scores are given the bias; are reshaped; are given the windows' mask; and are reshaped again. */
enum {
  ATTENTION_QUERY_FACTOR = 3,
  ATTENTION_KEY_FACTOR,
  ATTENTION_BIAS,
  ATTENTION_SHAPE,
  ATTENTION_WINDOW_MASK,
  ATTENTION_LAST_SHAPE,
  ATTENTION_INPUTS,
};
/* The variants of lower_gather and lower_scatter. */
enum { INDEXING_AXIS, INDEXING_ELEMENTS, INDEXING_TUPLES };

/* The position of the text of attribute `name` among `choices`, which start with the default and
 * end with NULL. An unknown text gives the position of the NULL. */
int node_choice(const node_t *node, const char *name, const char *const *choices);
/* Refuses the node with graph_refuse, and clears its `op`, unless attribute `name` is omitted or is
 * among `choices`. */
pipeline_status_t check_choice(graph_t *graph, node_t *node, const char *name,
                               const char *const *choices, pipeline_error_t *error);

static inline bool node_has_residual(const node_t *node) {
  return node_input(node, node->filter ? 1 : RESIZE_RESIDUAL) &&
         (node->filter || node->op->lower == lower_resize);
}

bool casts_to_integers(const node_t *node);
/* The shape that a Reshape node gives `data`. */
shape_t reshaped_shape(builder_t *builder, const node_t *node, tensor_t data, tensor_t sizes);
/* builder_map, but along an axis where all the inputs repeat, the result does too. So it may be a
 * view, which nothing can be written to. */
tensor_t map_without_repeats(builder_t *builder, map_op_t op, const tensor_t *in,
                             const epilogue_t *epilogue);

/* ---- Windows --------------------------------------------------------------------------------- */

enum { SLIDE_AXES = 3 };

/* How the window of a convolution or a pool moves along one axis. `before` and `after` are the
 * padding at the two ends. */
typedef struct slide {
  int32_t size;
  int32_t stride;
  int32_t dilation;
  int32_t before;
  int32_t after;
} slide_t;

/* A slide for each axis after the channels. */
typedef struct slides {
  int count;
  slide_t at[SLIDE_AXES];
} slides_t;

/* How many positions of the input a window spans, counting the gaps that dilation leaves. */
static inline int64_t slide_reach(const slide_t *slide) {
  return (int64_t)(slide->size - 1) * slide->dilation + 1;
}

/* Views an N, C, [H,] W tensor as an image, whose axes are N, H, W, C. */
tensor_t tensor_as_image(tensor_t tensor);
/* Views an N, H, W, C image as N, C, H, W, or as N, C, W if `rank` is 3. */
tensor_t tensor_from_image(tensor_t image, int rank);
shape_t shape_as_image(const shape_t *shape);

/* Reads the node's strides, dilations and explicit pads, for a window of `sizes`. Fails if they are
 * malformed. */
pipeline_status_t slides_read(const node_t *node, ints_t sizes, slides_t *out,
                              pipeline_error_t *error);
/* Calls slides_read for the window that a convolution's weights of this shape have. */
pipeline_status_t slides_of_weights(const node_t *node, const shape_t *weights, slides_t *out,
                                    pipeline_error_t *error);
/* The kernels' form of `slides`, which must have one or two axes. */
window_t slides_as_window(const slides_t *slides);
/* Sets the pads in `slides` if the node's are automatic, and returns the input's shape `in` with
 * the output's extents on the axes after the channels. Fails the builder if the window does not
 * fit. */
shape_t slides_fit(builder_t *builder, const node_t *node, const shape_t *in, slides_t *slides);
/* The same for a pool, whose one window may overhang a small input by less than a stride. */
shape_t slides_fit_pool(builder_t *builder, const node_t *node, const shape_t *in,
                        slides_t *slides);
/* Does for a ConvTranspose what slides_fit does for a convolution. */
shape_t slides_fit_transposed(builder_t *builder, const node_t *node, const shape_t *in,
                              slides_t *slides);
/* Whether the node's `auto_pad` is SAME_UPPER or SAME_LOWER. */
bool pads_to_same(const node_t *node);
/* Whether a ConvTranspose's pads are explicit, and not implied by `auto_pad` or `output_shape`. */
bool transposed_pads_are_given(const node_t *node);
/* A ConvTranspose's `output_padding` along the axis of slide number `slide`. */
int32_t transposed_extra(const node_t *node, int slide);
/* Pairs up two tensors for one tap, or position within the window. Along `axis`, `windows` has an
 * element for each place that the window takes as it slides over `covered`. Both views are narrowed
 * to the places where the tap falls inside `covered` and not on padding, so that they match element
 * for element. */
void slide_meet(const slide_t *slide, int32_t tap, int axis, tensor_t *covered, tensor_t *windows);
/* The fp32 sums of the windows along one axis of `in`, as `shape`. It leaves the builder wide. */
tensor_t sum_windows(builder_t *builder, const slide_t *slide, int axis, tensor_t in,
                     const shape_t *shape);

/* ---- Filters --------------------------------------------------------------------------------- */

/* Gives the node a copy of `filter`, with a scale of 1 and a bias of 0, and drops all its inputs
 * but the first. */
pipeline_status_t filter_attach(graph_t *graph, node_t *node, const filter_t *filter,
                                pipeline_error_t *error);
/* Multiplies a filter's outputs by `factor`, and multiplies or divides them by `values`. That is a
 * float constant with one element or one for each channel, or NULL for 1. */
void filter_scale(filter_t *filter, const value_t *values, float factor, bool divide);
/* Adds `factor` times `values` to a filter's bias. `values` is a float constant with one element or
 * one for each channel. */
void filter_shift(filter_t *filter, const value_t *values, float factor);
/* Whether `value` is a float constant that broadcasts over the filter's output with one element for
 * each channel, or one for all. */
bool filter_broadcasts(const filter_t *filter, const value_t *value);

/* Convolves an N, H, W, C image with the filter, and returns an image of `out_shape` to which the
 * bias, `residual` (which may be omitted) and `epilogue` have been applied. */
tensor_t filter_apply(builder_t *builder, const filter_t *filter, tensor_t image,
                      const window_t *window, const shape_t *out_shape, tensor_t residual,
                      const epilogue_t *epilogue);

/* How a node's residual and epilogue are applied. A residual of the output's shape is `fused`: it
 * goes into filter_apply, with `epilogue`. One that needs broadcasting is kept `apart`, and
 * ending_finish adds it and then applies the node's epilogue. */
typedef struct ending {
  tensor_t fused;
  tensor_t apart;
  epilogue_t epilogue;
} ending_t;

ending_t ending_for(const node_t *node, tensor_t residual, const shape_t *shape);
tensor_t ending_finish(builder_t *builder, const node_t *node, const ending_t *ending,
                       tensor_t out);

/* ---- Pieces that operators are made of ------------------------------------------------------- */

/* A builder_map that takes integers too. `epilogue` may not be NULL, and for integers it must be
 * the identity or ReLU, or the builder fails. */
tensor_t map_with_epilogue(builder_t *builder, map_op_t op, const tensor_t *in,
                           const epilogue_t *epilogue);
/* Reduces `in` over the axes whose bits are set in `axes`. `reduction` is a reduction_t or
 * REDUCTION_MEAN. */
tensor_t reduce_axes(builder_t *builder, tensor_t in, unsigned axes, int reduction, bool keep_axes);
/* Returns a new tensor: `in` normalized to a mean of 0 and a variance of 1 along its last axis. */
tensor_t normalize_rows(builder_t *builder, tensor_t in, float epsilon);
/* The extents and strides of `count` axes of `table`, from `first` on, for a formula to index. */
lookup_t lookup_over(const tensor_t *table, int first, int count);
/* Picks the elements at `positions` along the table's last axis. The positions are not checked, and
 * must lie inside that axis. */
tensor_t gather_along_last_axis(builder_t *builder, tensor_t table, tensor_t positions);
/* The same, but a position outside the axis fails the run. */
tensor_t gather_checked_along_last_axis(builder_t *builder, tensor_t table, tensor_t positions);
/* A Gather along the table's first axis. */
tensor_t gather_rows(builder_t *builder, tensor_t table, tensor_t indices);
/* Writes `values` into `table`, at `places` along `axis`. The places broadcast over the values.
 * Unless `trusted`, one outside the axis fails the run. */
void scatter_along_axis(builder_t *builder, tensor_t table, int axis, tensor_t places,
                        tensor_t values, bool trusted);
/* The positions of the `count` least or greatest elements along the last axis, in order. */
tensor_t best_positions(builder_t *builder, tensor_t lines, int64_t count, bool largest_first);
tensor_t running_sum(builder_t *builder, tensor_t in, int axis, bool exclusive, bool reversed);
tensor_t concatenate(builder_t *builder, const tensor_t *parts, size_t count, int64_t given_axis);
/* The product of `a` and `b` by the rules of ONNX's MatMul, with leading axes broadcast. */
tensor_t multiply_matrices(builder_t *builder, tensor_t a, tensor_t b);
/* Before opset 13, Softmax flattens its axis and all that follow. */
static inline bool softmax_flattens(const graph_t *graph) {
  return graph->opset < 13;
}
tensor_t softmax_of(builder_t *builder, const node_t *softmax, tensor_t in);
tensor_t softmax_of_rows(builder_t *builder, tensor_t in); /* Along the last axis. */
bool softmax_is_over_last_axis(const builder_t *builder, const node_t *softmax, int rank);
/* The argmax along the last axis of `in`, as an fp32 tensor in which that axis is replaced by
 * KERNEL_ARGMAX's argmax_fields(softmax_first) fields. */
tensor_t argmax_of(builder_t *builder, tensor_t in, bool softmax_first);
/* The most classes that argmax_of takes, since a position is given as a float. */
enum { ARGMAX_CLASS_LIMIT = 1 << 24 };
/* Emits `argmax`, a KERNEL_ARGMAX, over the matrix `rows`. Returns its result as `shape`, with the
 * last axis replaced by the kernel's fields. */
tensor_t emit_argmax(builder_t *builder, kernel_t argmax, tensor_t rows, shape_t shape);

#endif
