/* What the table's rows point to, and what operators share. */
#ifndef TARN_ENGINE_OPERATORS_OPERATORS_H
#define TARN_ENGINE_OPERATORS_OPERATORS_H

#include "base/numbers.h"
#include "engine/operators/table.h"

op_lower_t lower_activation, lower_affine, lower_arg_extreme, lower_attention, lower_batch_norm,
    lower_blocks, lower_cast, lower_clip, lower_concat, lower_constant_of_shape, lower_conv,
    lower_conv_by_taps, lower_conv_transpose, lower_conv_transpose_by_taps, lower_cum_sum,
    lower_dense, lower_dropout, lower_elu, lower_expand, lower_flatten, lower_gate, lower_gather,
    lower_gemm, lower_global_pool, lower_grid_sample, lower_group_norm, lower_is_inf,
    lower_layer_norm, lower_lp_norm, lower_lstm, lower_map, lower_matmul, lower_mean, lower_mod,
    lower_pad, lower_pool, lower_pow, lower_range, lower_reduce, lower_reshape, lower_resize,
    lower_scatter, lower_shape, lower_size, lower_slice, lower_softmax, lower_split, lower_squeeze,
    lower_test, lower_tile, lower_top_k, lower_transpose, lower_trilu, lower_unsqueeze, lower_where;

op_prepare_t prepare_activation, prepare_batch_norm, prepare_blocks, prepare_cast, prepare_constant,
    prepare_conv, prepare_conv_transpose, prepare_grid_sample, prepare_identity, prepare_layer_norm,
    prepare_lstm, prepare_matmul, prepare_pad, prepare_pool, prepare_resize, prepare_scatter;

/* The variants of lower_reduce and lower_global_pool are reduction_t and these. */
enum { REDUCTION_MEAN = REDUCTION_PRODUCT + 1, REDUCTION_L1, REDUCTION_L2, REDUCTION_SQUARES };
/* The input that fusion gives a resize, to be added to its result. */
enum { RESIZE_RESIDUAL = 4 };
/* The variants of lower_gather and lower_scatter. */
enum { INDEXING_AXIS, INDEXING_ELEMENTS, INDEXING_TUPLES };

/* The position of an attribute's text among `choices`, which start with the default and end with
 * NULL. check_choice refuses the node unless it is one of them. */
int node_choice(const node_t *node, const char *name, const char *const *choices);
pipeline_status_t check_choice(graph_t *graph, node_t *node, const char *name,
                               const char *const *choices, pipeline_error_t *error);

static inline bool node_has_residual(const node_t *node) {
  return node_input(node, node->filter ? 1 : RESIZE_RESIDUAL) &&
         (node->filter || node->op->lower == lower_resize);
}

bool casts_to_integers(const node_t *node);

/* ---- Windows --------------------------------------------------------------------------------- */

enum { SLIDE_AXES = 3 };

/* How a window moves along one axis. */
typedef struct slide {
  int32_t size;
  int32_t stride;
  int32_t dilation;
  int32_t before;
  int32_t after;
} slide_t;

/* For each axis after the channels. */
typedef struct slides {
  int count;
  slide_t at[SLIDE_AXES];
} slides_t;

static const window_t pointwise_window = {.size = {1, 1}, .stride = {1, 1}, .dilation = {1, 1}};

static inline int64_t slide_reach(const slide_t *slide) {
  return (int64_t)(slide->size - 1) * slide->dilation + 1;
}

/* An N, C, [H,] W tensor as N, H, W, C, and back to `rank` axes. Both are views. */
tensor_t tensor_as_image(tensor_t tensor);
tensor_t tensor_from_image(tensor_t image, int rank);
shape_t shape_as_image(const shape_t *shape);

/* Both read strides, dilations and explicit pads. */
pipeline_status_t slides_read(const node_t *node, ints_t sizes, slides_t *out,
                              pipeline_error_t *error);
pipeline_status_t slides_of_weights(const node_t *node, const shape_t *weights, slides_t *out,
                                    pipeline_error_t *error);
/* For one or two axes. */
window_t slides_as_window(const slides_t *slides);
/* Both settle automatic padding for this input, and return its shape with the output's extents. */
shape_t slides_fit(builder_t *builder, const node_t *node, const shape_t *in, slides_t *slides);
shape_t slides_fit_transposed(builder_t *builder, const node_t *node, const shape_t *in,
                              slides_t *slides);
bool pads_to_same(const node_t *node);
bool transposed_pads_are_given(const node_t *node);
int32_t transposed_extra(const node_t *node, int slide);
/* `windows` has one position along `axis` for each place that the window takes over `covered`.
 * Narrows both to where this tap of the window falls inside. */
void slide_meet(const slide_t *slide, int32_t tap, int axis, tensor_t *covered, tensor_t *windows);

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

/* A residual of the output's shape goes into filter_apply, with the node's epilogue. One that
 * broadcasts is added apart, by ending_finish. */
typedef struct ending {
  tensor_t fused;
  tensor_t apart;
  epilogue_t epilogue;
} ending_t;

ending_t ending_for(const node_t *node, tensor_t residual, const shape_t *shape);
tensor_t ending_finish(builder_t *builder, const node_t *node, const ending_t *ending,
                       tensor_t out);

/* ---- Pieces that operators are made of ------------------------------------------------------- */

/* builder_map, for integers too. */
tensor_t map_with_epilogue(builder_t *builder, map_op_t op, const tensor_t *in,
                           const epilogue_t *epilogue);
/* `reduction` is a reduction_t or REDUCTION_MEAN, and `axes` has a bit for each. */
tensor_t reduce_axes(builder_t *builder, tensor_t in, unsigned axes, int reduction, bool keep_axes);
/* To a mean of 0 and a variance of 1 along the last axis. The result is new. */
tensor_t normalize_rows(builder_t *builder, tensor_t in, float epsilon);
lookup_t lookup_over(const tensor_t *table, int first, int count);
/* The positions must lie inside the axis. */
tensor_t gather_along_last_axis(builder_t *builder, tensor_t table, tensor_t positions);
tensor_t multiply_matrices(builder_t *builder, tensor_t a, tensor_t b);
/* Before opset 13, Softmax flattens its axis and all that follow. */
static inline bool softmax_flattens(const graph_t *graph) {
  return graph->opset < 13;
}
tensor_t softmax_of(builder_t *builder, const node_t *softmax, tensor_t in);
bool softmax_is_over_last_axis(const builder_t *builder, const node_t *softmax, int rank);
/* fp32 [..., argmax_fields(softmax_first)]: KERNEL_ARGMAX's fields for the largest element along
 * the last axis. */
tensor_t argmax_of(builder_t *builder, tensor_t in, bool softmax_first);
/* The most classes that argmax_of takes, since a position is given as a float. */
enum { ARGMAX_CLASS_LIMIT = 1 << 24 };
/* Emits a KERNEL_ARGMAX over the matrix `rows`, which stands for the last axis of `shape`. */
tensor_t emit_argmax(builder_t *builder, kernel_t argmax, tensor_t rows, shape_t shape);

#endif
