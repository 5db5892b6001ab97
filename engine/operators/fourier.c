/* DFT and STFT, as a product with a matrix of sines and cosines, in fp32 whatever the precision.
 * That suits the short frames of audio; its cost grows with the square of their length. */
#include "engine/operators/operators.h"

enum { LONGEST_TRANSFORM = 1 << 14 };

typedef struct transform {
  int32_t length;
  bool inverse;
  bool one_sided; /* The spectrum, whether given or made, is that of a real signal: its first half.
                   */
} transform_t;

/* One turn of the cosine, or of the sine. */
static tensor_t wave(builder_t *builder, const transform_t *transform, bool sine) {
  const int32_t length = transform->length;
  float *values = arena_zeroed(&builder->arena, length, sizeof *values);
  if (!builder_have_memory(builder, values)) return builder_scalar(builder, 0);
  for (int32_t i = 0; i < length; i++) {
    const double angle = 2 * M_PI * i / length;
    values[i] = (float)(sine ? sin(angle) : cos(angle));
  }
  return builder_constant(builder, DTYPE_F32, &(shape_t){2, {1, length}}, values);
}

/* The matrix has axes: point in, its part, point out, its part. The parts are real and imaginary.
 */
static void fill_matrix(builder_t *builder, const transform_t *transform, tensor_t matrix) {
  const int32_t *dims = matrix.shape.dims;
  const tensor_t products =
      builder_binary(builder, MAP_MULTIPLY, builder_positions(builder, &(shape_t){2, {dims[0], 1}}),
                     builder_positions(builder, &(shape_t){1, {dims[2]}}));
  const tensor_t phases = builder_binary(builder, MAP_MODULO, products,
                                         builder_number(builder, DTYPE_I64, transform->length));
  const tensor_t waves[] = {
      gather_along_last_axis(builder, wave(builder, transform, false), phases),
      gather_along_last_axis(builder, wave(builder, transform, true), phases)};
  for (int from = 0; from < dims[1]; from++) {
    for (int to = 0; to < dims[3]; to++) {
      const tensor_t part = tensor_at(tensor_at(matrix, 3, to), 1, from);
      const bool negated = from != to && from == transform->inverse;
      builder_map_into(builder, part, negated ? MAP_NEGATE : MAP_COPY, &waves[from != to], NULL);
    }
  }
  if (!transform->inverse || !transform->one_sided) return;
  /* These points also stand for their conjugates, in the half that is not given. */
  const int64_t paired = max_int(min_int(dims[0] - 1, (transform->length - 1) / 2), 0);
  const tensor_t doubled = tensor_slice(matrix, 0, 1, paired, 1);
  builder_map_into(builder, doubled, MAP_ADD, (tensor_t[]){doubled, doubled}, NULL);
}

/* The last two axes of `x` are its points and their parts. `window` may be omitted. */
static tensor_t transformed(builder_t *builder, const transform_t *transform, tensor_t x,
                            tensor_t window) {
  const int last = x.shape.rank - 1;
  const int32_t length = transform->length;
  const int32_t parts = x.shape.dims[last];
  if (length < 1 || length > LONGEST_TRANSFORM || parts < 1 || parts > 2) {
    builder_fail(builder, length > LONGEST_TRANSFORM ? PIPELINE_UNSUPPORTED : PIPELINE_BAD_INPUT,
                 "it takes 1 to %d points of 1 or 2 parts, not %d of %d", LONGEST_TRANSFORM, length,
                 parts);
  }
  if (builder->status) return x;
  const bool to_real = transform->inverse && transform->one_sided;
  const int32_t spectrum = transform->one_sided ? length / 2 + 1 : length;
  const int32_t points = (int32_t)min_int(x.shape.dims[last - 1], to_real ? spectrum : length);
  const shape_t form = {4, {points, parts, to_real ? length : spectrum, to_real ? 1 : 2}};
  builder->wide = true;
  x = tensor_slice(x, last - 1, 0, points, 1);
  x = window.buffer ? builder_binary(builder, MAP_MULTIPLY, x, tensor_insert_axis(window, 1))
                    : builder_unary(builder, MAP_COPY, x);
  const tensor_t matrix = builder_new(builder, DTYPE_F32, &form, PACKING_DENSE);
  fill_matrix(builder, transform, matrix);
  shape_t shape = x.shape;
  const shape_t rows = {2, {builder_dim(builder, shape_span(&shape, 0, last - 1)), points * parts}};
  const shape_t flat = {2, {points * parts, form.dims[2] * form.dims[3]}};
  x = builder_reshape(builder, x, &rows);
  memcpy(shape.dims + last - 1, form.dims + 2, 2 * sizeof form.dims[0]);
  x = multiply_matrices(builder, x, builder_reshape(builder, matrix, &flat));
  if (transform->inverse) {
    x = builder_binary(builder, MAP_DIVIDE, x, builder_scalar(builder, (float)length));
  }
  return builder_reshape(builder, x, &shape);
}

void lower_dft(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  enum { FIRST_OPSET_WITH_AXIS_INPUT = 20 };
  const int rank = in[0].shape.rank;
  const int64_t usual = builder->graph->opset < FIRST_OPSET_WITH_AXIS_INPUT ? 1 : -2;
  const int axis = builder_axis(
      builder, in[2].buffer ? builder_int(builder, in[2]) : node_int(node, "axis", usual), rank);
  builder_axis(builder, axis, rank - 1);
  if (builder->status) return;
  transform_t transform = {0, node_int(node, "inverse", 0), node_int(node, "onesided", 0)};
  int64_t length = in[0].shape.dims[axis];
  if (transform.inverse && transform.one_sided) length = 2 * (length - 1);
  transform.length = builder_dim(builder, in[1].buffer ? builder_int(builder, in[1]) : length);
  *out = transformed(builder, &transform, tensor_move_axis(in[0], axis, rank - 2), (tensor_t){0});
  *out = tensor_move_axis(*out, rank - 2, axis);
}

void lower_stft(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  enum { SIGNAL, STEP, WINDOW, LENGTH };
  if (!builder_expect_rank(builder, in[SIGNAL], 2, 3) ||
      (in[WINDOW].buffer && !builder_expect_float(builder, in[WINDOW], 1, 1))) {
    return;
  }
  /* PyTorch leaves out a real signal's last axis. */
  const tensor_t signal =
      in[SIGNAL].shape.rank == 2 ? tensor_insert_axis(in[SIGNAL], 2) : in[SIGNAL];
  const int32_t samples = signal.shape.dims[1];
  const int64_t step = builder_int(builder, in[STEP]);
  int64_t length = in[WINDOW].buffer ? in[WINDOW].shape.dims[0] : samples;
  if (in[LENGTH].buffer) length = builder_int(builder, in[LENGTH]);
  if (step < 1 || length < 1 || length > samples) {
    builder_fail(builder, PIPELINE_BAD_INPUT, "frames of %lld, %lld apart, do not fit %d samples",
                 (long long)length, (long long)step, samples);
    return;
  }
  tensor_t frames = tensor_insert_axis(tensor_slice(signal, 1, 0, length, 1), 1);
  frames.strides[1] = signal.strides[1];
  frames = tensor_slice(frames, 1, 0, (samples - length) / step + 1, step);
  const transform_t transform = {(int32_t)length, false, node_int(node, "onesided", 1)};
  *out = transformed(builder, &transform, frames, in[WINDOW]);
}
