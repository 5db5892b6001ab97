#include "pipeline/run/tensors.h"

#include <stdlib.h>

#include "base/numbers.h"

pipeline_status_t tensor_check_size(const shape_t *shape, pipeline_error_t *error) {
  if (shape_elements(shape) <= INT32_MAX) return PIPELINE_OK;
  return error_set(error, PIPELINE_BAD_INPUT, "a tensor of %s is past the limit of 2^31 elements",
                   shape_text(shape).text);
}

pipeline_status_t bytes_to_device(seat_t *seat, const void *host, size_t bytes, const void **out,
                                  pipeline_error_t *error) {
  *out = host;
  if (seat->device->id.kind == DEVICE_HOST) return PIPELINE_OK;
  void *copy = NULL;
  pipeline_status_t status = claim_edge(seat, bytes, &copy, error);
  *out = copy;
  return status ? status
                : staging_upload(&seat->staging, seat->launcher.stream, copy, host, bytes, error);
}

pipeline_status_t follow_caller(seat_t *seat, const pipeline_request_t *request,
                                pipeline_error_t *error) {
  if (!request->stream) return PIPELINE_OK;
  return seat->device->ops->stream_follow_foreign(seat->launcher.stream, request->stream, error);
}

pipeline_status_t view_copy(seat_t *seat, const view_t *to, const view_t *from,
                            pipeline_error_t *error) {
  kernel_t copy = kernel_copy(to, from);
  return kernel_launch(&seat->launcher, &copy, error);
}

kernel_t sample_kernel(const view_t *to, const sample_job_t *jobs, const sampling_t *sampling) {
  kernel_t sample = {KERNEL_SAMPLE, .out = *to,
                     .sample = {jobs, sampling->normalization, sampling->sampler}};
  for (int axis = 1; sampling->channels_last && axis < 4; axis++) {
    sample.out.shape.dims[axis % 3 + 1] = to->shape.dims[axis];
    sample.out.strides[axis % 3 + 1] = to->strides[axis];
  }
  return sample;
}

pipeline_status_t view_sample(seat_t *seat, const view_t *to, const sample_job_t *jobs,
                              const sampling_t *sampling, pipeline_error_t *error) {
  const kernel_t sample = sample_kernel(to, jobs, sampling);
  return kernel_launch(&seat->launcher, &sample, error);
}

pipeline_status_t view_normalize(seat_t *seat, const view_t *to, const view_t *from,
                                 pipeline_error_t *error) {
  const epilogue_t above_zero = {ACTIVATION_CLIP, 1e-12f, INFINITY};
  view_t lengths;
  pipeline_status_t status =
      view_claim(seat, DTYPE_F32, &(shape_t){1, {to->shape.dims[0]}}, &lengths, error);
  if (status != PIPELINE_OK) return status;
  const view_t divisors = {lengths.data, DTYPE_F32, to->shape, {1, 0}};
  const kernel_t kernels[] = {
      {KERNEL_MAP, .out = *to, .in = {*from, *from}, .map = {MAP_MULTIPLY}},
      {KERNEL_REDUCE, .out = lengths, .in = {*to}, .reduction = REDUCTION_SUM},
      {KERNEL_MAP, .epilogue = above_zero, .out = lengths, .in = {lengths}, .map = {MAP_SQRT}},
      {KERNEL_MAP, .out = *to, .in = {*from, divisors}, .map = {MAP_DIVIDE}},
  };
  for (size_t i = 0; i < COUNT_OF(kernels) && !status; i++) {
    status = kernel_launch(&seat->launcher, &kernels[i], error);
  }
  return status;
}

pipeline_status_t view_argmax(seat_t *seat, const view_t *from, view_t *out,
                              pipeline_error_t *error) {
  kernel_t argmax = {KERNEL_ARGMAX, .in = {*from}};
  pipeline_status_t status =
      view_claim(seat, DTYPE_F32, &(shape_t){2, {from->shape.dims[0], ARGMAX_FIELDS}}, out, error);
  if (!status && from->dtype != DTYPE_F32) {
    status = view_claim(seat, DTYPE_F32, &from->shape, &argmax.in[0], error);
    if (!status) status = view_copy(seat, &argmax.in[0], from, error);
  }
  if (status != PIPELINE_OK) return status;
  argmax.out = *out;
  return kernel_launch(&seat->launcher, &argmax, error);
}

kernel_t tensor_kernel(const tensor_cell_t *tensor, const view_t *to) {
  const view_t from = view_dense((void *)tensor->device, tensor->dtype, &tensor->shape);
  return tensor->jobs ? sample_kernel(to, tensor->jobs, tensor->sampling) : kernel_copy(to, &from);
}

pipeline_status_t tensor_write(seat_t *seat, const tensor_cell_t *tensor, const view_t *to,
                               pipeline_error_t *error) {
  const kernel_t write = tensor_kernel(tensor, to);
  seat_join(seat, tensor->writers);
  return kernel_launch(&seat->launcher, &write, error);
}

pipeline_status_t view_claim(seat_t *seat, dtype_t dtype, const shape_t *shape, view_t *out,
                             pipeline_error_t *error) {
  pipeline_status_t status = tensor_check_size(shape, error);
  if (status != PIPELINE_OK) return status;
  *out = view_dense(NULL, dtype, shape);
  return claim_edge(seat, tensor_bytes(dtype, shape), &out->data, error);
}

pipeline_status_t tensor_view(seat_t *seat, const tensor_cell_t *tensor, view_t *out,
                              pipeline_error_t *error) {
  if (tensor->jobs) {
    pipeline_status_t status = view_claim(seat, tensor->dtype, &tensor->shape, out, error);
    return status ? status : tensor_write(seat, tensor, out, error);
  }
  seat_join(seat, tensor->writers);
  *out = view_dense((void *)tensor->device, tensor->dtype, &tensor->shape);
  return PIPELINE_OK;
}

pipeline_status_t tensor_store(request_t *request, const tensor_cell_t *tensor, cell_t *cell,
                               pipeline_error_t *error) {
  tensor_cell_t *copy = arena_copy(&request->arena, tensor, sizeof *tensor);
  if (!copy) return error_no_memory(error);
  *cell = (cell_t){KIND_TENSOR, .tensor = copy};
  return PIPELINE_OK;
}

static uintptr_t start_of(const tensor_cell_t *tensor) {
  return (uintptr_t)tensor->device;
}

static int by_address(const void *left, const void *right) {
  uintptr_t a = start_of(*(tensor_cell_t *const *)left);
  uintptr_t b = start_of(*(tensor_cell_t *const *)right);
  return (a > b) - (a < b);
}

/* Starts to fetch the first tensor and those that lie right after it, and says how many that is. */
static pipeline_status_t fetch_run(seat_t *seat, arena_t *arena, tensor_cell_t **tensors,
                                   size_t count, size_t *fetched, pipeline_error_t *error) {
  enum { LARGEST_GAP = 256 }; /* What aligning an edge can leave. */
  const uintptr_t start = start_of(tensors[0]);
  uintptr_t end = start;
  for (*fetched = 0; *fetched < count && start_of(tensors[*fetched]) < end + LARGEST_GAP;
       ++*fetched) {
    const tensor_cell_t *tensor = tensors[*fetched];
    end = max_int(end, start_of(tensor) + tensor_bytes(tensor->dtype, &tensor->shape));
  }
  char *copy = NULL;
  pipeline_status_t status = staging_download(&seat->staging, seat->launcher.stream,
                                              tensors[0]->device, end - start, arena, &copy, error);
  for (size_t i = 0; i < *fetched && !status; i++) {
    tensors[i]->host = copy + (start_of(tensors[i]) - start);
  }
  return status;
}

pipeline_status_t tensors_start_fetch(seat_t *seat, arena_t *arena, tensor_cell_t **tensors,
                                      size_t count, bool *started, pipeline_error_t *error) {
  size_t missing = 0;
  for (size_t i = 0; i < count; i++) {
    tensor_cell_t *tensor = tensors[i];
    seat_join(seat, tensor->writers);
    if (seat->device->id.kind == DEVICE_HOST) tensor->host = tensor->device;
    if (!tensor->host) tensors[missing++] = tensor;
  }
  qsort(tensors, missing, sizeof(tensor_cell_t *), by_address);
  pipeline_status_t status = PIPELINE_OK;
  for (size_t done = 0, fetched = 0; done < missing && !status; done += fetched) {
    status = fetch_run(seat, arena, tensors + done, missing - done, &fetched, error);
  }
  *started |= missing > 0;
  return status;
}

pipeline_status_t tensors_fetch(seat_t *seat, arena_t *arena, tensor_cell_t **tensors, size_t count,
                                pipeline_error_t *error) {
  bool started = false;
  pipeline_status_t status = tensors_start_fetch(seat, arena, tensors, count, &started, error);
  return status || !started ? status : seat_wait(seat, error);
}
