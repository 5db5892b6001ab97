/* The mean of a text model's vectors over each sentence's tokens, without the padding. */
#include "pipeline/run/tensors.h"
#include "pipeline/steps/step.h"

enum { TENSOR, MASK };

/* The result has the tensor's shape without the axis of tokens, which is the last but one. */
static pipeline_status_t result_shape(dtype_t dtype, const shape_t *tensor, const shape_t *mask,
                                      shape_t *out, pipeline_error_t *error) {
  *out = *tensor;
  out->rank--;
  if (tensor->rank < 2 || !dtype_is_float(dtype) || !shape_equal(out, mask)) {
    return error_set(error, PIPELINE_BAD_INPUT,
                     "masked_mean takes floats of NxTxD and a mask of NxT, not %s %s and %s",
                     dtype_name(dtype), shape_text(tensor).text, shape_text(mask).text);
  }
  out->dims[out->rank - 1] = tensor->dims[out->rank];
  return PIPELINE_OK;
}

/* `vectors` is NxTxD, `mask` NxT and `means` NxD, all packed. */
static pipeline_status_t average(seat_t *seat, const view_t *means, const view_t *vectors,
                                 const view_t *mask, pipeline_error_t *error) {
  const epilogue_t above_zero = {ACTIVATION_CLIP, 1e-9f, INFINITY};
  const int32_t sentences = vectors->shape.dims[0];
  const int32_t tokens = vectors->shape.dims[1];
  const int32_t length = vectors->shape.dims[2];
  view_t weights;
  view_t terms;
  view_t counts;
  pipeline_status_t status = view_claim(seat, DTYPE_F32, &mask->shape, &weights, error);
  if (!status) status = view_claim(seat, DTYPE_F32, &vectors->shape, &terms, error);
  if (!status) status = view_claim(seat, DTYPE_F32, &(shape_t){1, {sentences}}, &counts, error);
  if (status != PIPELINE_OK) return status;
  const view_t factors = {weights.data, DTYPE_F32, terms.shape, {tokens, 1, 0}};
  const view_t tokens_last = {
      terms.data, DTYPE_F32, {3, {sentences, length, tokens}}, {tokens * length, 1, length}};
  const view_t divisors = {counts.data, DTYPE_F32, means->shape, {1, 0}};
  kernel_t at_least_some = kernel_copy(&counts, &counts);
  at_least_some.epilogue = above_zero;
  const kernel_t kernels[] = {
      kernel_copy(&weights, mask),
      {KERNEL_MAP, .out = terms, .in = {*vectors, factors}, .map = {MAP_MULTIPLY}},
      {KERNEL_REDUCE, .out = *means, .in = {tokens_last}, .reduction = REDUCTION_SUM},
      {KERNEL_REDUCE, .out = counts, .in = {weights}, .reduction = REDUCTION_SUM},
      at_least_some,
      {KERNEL_MAP, .out = *means, .in = {*means, divisors}, .map = {MAP_DIVIDE}},
  };
  for (size_t i = 0; i < COUNT_OF(kernels) && !status; i++) {
    status = kernel_launch(&seat->launcher, &kernels[i], error);
  }
  return status;
}

static pipeline_status_t run(const step_call_t *call, pipeline_error_t *error) {
  seat_t *seat = call->request->seat;
  view_t vectors;
  view_t mask;
  view_t means;
  shape_t shape;
  pipeline_status_t status = tensor_view(seat, call->in[TENSOR]->tensor, &vectors, error);
  if (!status) status = tensor_view(seat, call->in[MASK]->tensor, &mask, error);
  if (!status) status = result_shape(vectors.dtype, &vectors.shape, &mask.shape, &shape, error);
  if (!status) status = view_claim(seat, DTYPE_F32, &shape, &means, error);
  if (status != PIPELINE_OK) return status;
  const int last = shape.rank - 1;
  const shape_t folded = {
      3, {(int32_t)shape_span(&shape, 0, last), mask.shape.dims[last], shape.dims[last]}};
  vectors = view_dense(vectors.data, vectors.dtype, &folded);
  mask = view_dense(mask.data, mask.dtype, &(shape_t){2, {folded.dims[0], folded.dims[1]}});
  means = view_dense(means.data, DTYPE_F32, &(shape_t){2, {folded.dims[0], folded.dims[2]}});
  status = average(seat, &means, &vectors, &mask, error);
  const tensor_cell_t result = {DTYPE_F32, shape, means.data};
  return status ? status : tensor_store(call->request, &result, call->out, error);
}

static pipeline_status_t prepare(loader_t *loader, step_t *step, const tree_t *tree) {
  const slot_t *tensor = step->inputs[TENSOR];
  const shape_t *mask = &step->inputs[MASK]->example;
  if (tensor->example.rank < 0 || mask->rank < 0 ||
      !result_shape(tensor->dtype, &tensor->example, mask, &step->outputs->example,
                    loader->error)) {
    return PIPELINE_OK;
  }
  error_prepend(loader->error, PIPELINE_BAD_CONFIG, "step '%s'", step->name);
  return tree_locate(tree_get(tree, "from"), PIPELINE_BAD_CONFIG, loader->error);
}

const step_type_t masked_mean_step = {
    .name = "masked_mean",
    .inputs = {{"tensor", KIND_TENSOR}, {"mask", KIND_TENSOR}},
    .outputs = {{"tensor", KIND_TENSOR}},
    .on_device = true,
    .params = (const param_t[]){{0}},
    .prepare = prepare,
    .run = run,
};
