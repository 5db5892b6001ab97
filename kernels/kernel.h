/* The few kernels that every operator is lowered to, so that a device implements these and no
 * operators. A kernel_t is one launch, described in full and the same way for every device.
 *
 * An "image" operand has axes N, H, W, C, with adjacent channels and evenly spaced pixels; "rows"
 * have axes R, C. Both are aligned as CHANNEL_GROUP describes. Arithmetic is done in fp32 whatever
 * the operands' type, and one item's result never depends on the others in its batch. */
#ifndef TARN_KERNELS_KERNEL_H
#define TARN_KERNELS_KERNEL_H

#include "kernels/shared/chain.h"
#include "kernels/shared/formula.h"
#include "kernels/shared/recurrence.h"
#include "kernels/shared/reduce.h"
#include "kernels/shared/sample.h"
#include "kernels/shared/series.h"
#include "kernels/shared/suppression.h"
#include "kernels/shared/window.h"
#include "kernels/view.h"

typedef enum kernel_kind {
  /* out = epilogue(op(in[0], in[1], in[2])), over views of one shape and of any strides. Integer
   * arithmetic is used when in[0] and out are both integers. */
  KERNEL_MAP,
  /* Fills the packed `out` from `literal`, which is host memory. */
  KERNEL_LITERAL,
  /* Image out = epilogue(in[0] * filter in[1] + fp32 bias in[2] + optional image in[3]). The
   * filter's format decides which of the four convolution kinds is used. KERNEL_NARROW_CONV takes
   * an in[0] of any strides. KERNEL_LIBRARY_CONV computes the product alone, over packed images
   * with the same padding on opposite sides. With `partial_argmax_of`, a pointwise KERNEL_CONV of
   * that many outputs, with no residual or epilogue, writes only their fp32 partial argmaxes (see
   * PARTIAL_ARGMAX_RUN). */
  KERNEL_CONV,
  KERNEL_NARROW_CONV,
  KERNEL_DEPTHWISE,
  KERNEL_LIBRARY_CONV,
  /* The layers in `series`, of image in[0], and then their *projection*, if in[1] is given: a
   * pointwise KERNEL_CONV with the other operands. `window` is the depthwise layer's. Ask the
   * backend's `takes_series` first. */
  KERNEL_SERIES,
  /* Packed out [B, M, N] = in[0] [B, M, K] x in[1] [B, K, N]; see matrix_leading_dimension. */
  KERNEL_MATMUL,
  /* out [B, H, T, E] = softmax(scale * q k' + bias) v, of in[0] [B, H, T, D], in[1] [B, H, S, D]
   * and in[2] [B, H, S, E], whose last axes are adjacent. The optional bias in[3] [B, H, T, S] has
   * any strides. Ask the backend's `supports` first. */
  KERNEL_ATTENTION,
  KERNEL_POOL, /* Image out = the maximum or the average of each window of image in[0]. */
  /* Image out = image in[0] resized, plus the optional image in[1]. Each of the two is multiplied
   * by the optional factors that come RESIZE_FACTORS inputs later, as a KERNEL_GATE gives them. */
  KERNEL_RESIZE,
  /* out = epilogue(reduction over the axes of in[0] that come after out's). Any strides. Integers
   * have no epilogue. */
  KERNEL_REDUCE,
  /* Packed int64 out [..., K] = the positions of the K smallest elements, or with `largest_first`
   * the K largest, along the last axis of in[0], of any type and strides, in order. Of equal
   * elements, the earlier comes first. */
  KERNEL_TOP,
  /* Each element of out is computed by itself, as `formula` says; see shared/formula.h. */
  KERNEL_FORMULA,
  /* Every step of a recurrent layer, over D directions, B rows, T times, G gates and H hidden
   * units. Out [D, B, T, H] is the hidden values. in[0] [D, B, T, G * H] is the gates' terms from
   * the input; aligned in[1] [D, G * H, H] is the weights; in[2] [D, B, STATE_PARTS * H] is the
   * fp32 state, which is updated; and the optional in[3] [B] is the rows' lengths. Each last axis
   * is adjacent. */
  KERNEL_RECURRENCE,
  /* Greedy non-maximum suppression of N boxes. Int64 out [B, C, K] is the numbers of those that are
   * kept, best first, and then -1. in[0] [B, C, N, 4] is the boxes, in[1] [B, C, N] their scores,
   * and in[2] [B, C, N] is int32 room for the kernel to work in. */
  KERNEL_SUPPRESSION,
  /* Aligned out [N, S, C] = epilogue(the sums of image in[0] over S equal runs of its pixels).
   * Either may be of either float type. */
  KERNEL_CHANNEL_SUMS,
  /* Squeeze and excite: image out = in[0] * epilogue(second layer(hidden(first layer(mean)))).
   * in[1] is aligned [2, hidden, C], padded with zeros, and holds the first layer and the
   * transposed second; in[2] is the two fp32 biases in a row; in[3], if given, is the channel sums
   * of in[0]. With `gives_factors`, aligned fp32 out [N, 1, 1, C] is only what in[0] is multiplied
   * by. */
  KERNEL_GATE,
  /* Softmax and layer norm of each row of in[0]. Neither they nor KERNEL_ARGMAX need aligned rows.
   * Layer norm has an optional gain in[1] and an optional offset in[2]. */
  KERNEL_SOFTMAX,
  KERNEL_LAYER_NORM,
  /* Packed fp32 out [R, 2] = the position of each row's first largest element, and its value, or
   * with `softmax_first` its probability. Out [R, ARGMAX_FIELDS] has the probability after those.
   * With `of_partials`, in[0] holds the rows' partial argmaxes in place of the rows. */
  KERNEL_ARGMAX,
  /* out [N, 3, H, W], or luma [N, 1, H, W], of any strides, from one job for each N. The jobs are
     host memory. */
  KERNEL_SAMPLE,
  /* out = the last link of `chain`, over views of one shape and of any strides, in fp32. */
  KERNEL_CHAIN,
  KERNEL_KIND_COUNT,
} kernel_kind_t;

enum {
  KERNEL_INPUTS = FORMULA_INPUTS,
  RESIZE_FACTORS = 2,

  GATE_MAX_CHANNELS = 2048, /* The most channels, and the most hidden units, of a KERNEL_GATE. */
};

typedef struct attention_params {
  float scale;
  /* A query is blind if its bias hides every key with minus infinity. It otherwise gives NaN. */
  bool zeroes_blind_queries;
} attention_params_t;

typedef struct kernel {
  kernel_kind_t kind;
  bool tf32; /* Lets fp32 products use tensor cores. */
  epilogue_t epilogue;
  view_t out;
  view_t in[KERNEL_INPUTS];
  void *workspace;
  size_t workspace_bytes;
  /* Whether its items also run beside others, and should get the same bits there. A launch then
   * does not spread a sum over the device merely because the batch is small. */
  bool in_company;
  union {
    map_params_t map;
    chain_t chain;
    const void *literal;
    struct {
      window_t window;
      int32_t groups;
      /* If not 0, the number of outputs to reduce to partial argmaxes. Ask the backend's `supports`
       * first. */
      int32_t partial_argmax_of;
      /* Into how many parts each sum's terms are dealt, and whether they go by channels before
       * taps. The backend's `prepare` sets these, so that joining this kernel with another cannot
       * change the order of its sums. */
      int32_t layers;
      bool in_patches;
      /* These two are for KERNEL_CONV and KERNEL_NARROW_CONV with whole channel groups of output.
       * With `adds_last`, in[3] is added after the epilogue. The optional `slopes` are weights, one
       * for each channel, by which negative sums are multiplied before the epilogue. */
      bool adds_last;
      const void *slopes;
      series_t series;
      series_tile_t tile;
    } conv;
    attention_params_t attention;
    pool_params_t pool;
    resize_params_t resize;
    reduction_t reduction;
    struct {
      epilogue_t gate_hidden;
      bool gives_factors;
    };
    struct {
      float epsilon;
      bool factors_are_weights; /* So no kernel writes the layer norm's gain or offset. */
    };
    bool logarithm; /* Makes KERNEL_SOFTMAX a log-softmax. */
    struct {
      bool softmax_first;
      bool of_partials;
    };
    bool largest_first;
    formula_t formula;
    recurrence_t recurrence;
    box_rules_t suppression;
    struct {
      const sample_job_t *jobs;
      normalization_t normalization;
      sampler_t sampler;
    } sample;
  };
} kernel_t;

static const window_t pointwise_window = {{1, 1}, {1, 1}, {1, 1}};

/* The length of KERNEL_ARGMAX's output rows for a caller that wants the probability. With
 * `softmax_first` the value is the probability already, so the third field is left off. */
static inline int32_t argmax_fields(bool softmax_first) {
  return softmax_first ? ARGMAX_PROBABILITY : ARGMAX_FIELDS;
}

static inline bool epilogue_is_identity(const epilogue_t *epilogue) {
  return epilogue->activation == ACTIVATION_NONE && !epilogue->affine;
}

bool epilogues_equal(const epilogue_t *a, const epilogue_t *b);

/* Whether the activation is ReLU. The epilogue may still scale and shift after it. */
static inline bool epilogue_is_relu(const epilogue_t *epilogue) {
  return epilogue->activation == ACTIVATION_CLIP && epilogue->alpha == 0 &&
         epilogue->beta == INFINITY;
}

/* The index of the input that a kernel writes as well as reads, or -1 if there is none. */
static inline int kernel_updated_input(const kernel_t *kernel) {
  return kernel->kind == KERNEL_RECURRENCE || kernel->kind == KERNEL_SUPPRESSION ? 2 : -1;
}

/* Describes a kernel that copies between views of one shape, and converts the type if it
 * differs. */
kernel_t kernel_copy(const view_t *to, const view_t *from);

/* Merges `next` into `kernel`, if both do the same to each row or pixel and the rows of `next`
 * follow those of `kernel` in memory. Otherwise it changes nothing and returns false. */
bool kernel_extend(kernel_t *kernel, const kernel_t *next);

/* Fills `operands` with the output and then the inputs of a KERNEL_MAP or a KERNEL_CHAIN, after
 * views_simplify. Returns how many there are. */
int kernel_map_operands(const kernel_t *kernel, view_t operands[1 + KERNEL_INPUTS]);

/* For a large copy between floats whose input is adjacent along another axis than its output: that
 * axis, of the `operands` that kernel_map_operands gives. For any other kernel, -1. */
int kernel_transposed_axis(const kernel_t *kernel, const view_t *operands);

/* Whether the kernel may be launched with the launcher's `overlaps`, or just before one that is.
 * Those that call a library, or take several dependent launches, may not. */
bool kernel_can_overlap(const kernel_t *kernel);

/* For a view whose last two axes BLAS can read as a matrix: the distance between its rows, or
 * between its columns if `*transposed`. For any other view, 0. */
int32_t matrix_leading_dimension(const view_t *view, bool *transposed);

#endif
