#include "pipeline/tensors.h"

#include <stdlib.h>

#include "base/numbers.h"

size_t tensor_bytes(dtype_t dtype, const shape_t *shape) {
  return shape_elements(shape) * dtype_bytes(dtype);
}

pipeline_status_t bytes_to_device(lane_t *lane, const void *host, size_t bytes, const void **out,
                                  pipeline_error_t *error) {
  *out = host;
  if (lane->device->id.kind == DEVICE_HOST) return PIPELINE_OK;
  void *copy = NULL;
  pipeline_status_t status = claim_edge(lane, bytes, &copy, error);
  *out = copy;
  return status ? status
                : lane->device->ops->upload(lane->launcher.stream, copy, host, bytes, error);
}

pipeline_status_t follow_caller(lane_t *lane, const pipeline_request_t *request,
                                pipeline_error_t *error) {
  if (!request->stream) return PIPELINE_OK;
  return lane->device->ops->stream_follow_foreign(lane->launcher.stream, request->stream, error);
}

pipeline_status_t view_copy(lane_t *lane, const view_t *to, const view_t *from,
                            pipeline_error_t *error) {
  kernel_t copy = kernel_copy(to, from);
  return kernel_launch(&lane->launcher, &copy, error);
}

pipeline_status_t view_sample(lane_t *lane, const view_t *to, const sample_job_t *jobs,
                              const normalization_t *normalization, pipeline_error_t *error) {
  const kernel_t sample = {KERNEL_SAMPLE, .out = *to, .sample = {jobs, *normalization}};
  return kernel_launch(&lane->launcher, &sample, error);
}

pipeline_status_t tensor_write(lane_t *lane, const tensor_cell_t *tensor, const view_t *to,
                               pipeline_error_t *error) {
  const view_t from = view_dense((void *)tensor->device, tensor->dtype, &tensor->shape);
  return tensor->jobs ? view_sample(lane, to, tensor->jobs, tensor->normalization, error)
                      : view_copy(lane, to, &from, error);
}

static pipeline_status_t materialize(request_t *request, tensor_cell_t *tensor,
                                     pipeline_error_t *error) {
  if (!tensor->jobs) return PIPELINE_OK;
  view_t view = view_dense(NULL, tensor->dtype, &tensor->shape);
  pipeline_status_t status =
      claim_edge(request->lane, tensor_bytes(tensor->dtype, &tensor->shape), &view.data, error);
  if (status == PIPELINE_OK) status = tensor_write(request->lane, tensor, &view, error);
  tensor->device = view.data;
  tensor->jobs = NULL;
  return status;
}

static uintptr_t start_of(const tensor_cell_t *tensor) {
  return (uintptr_t)tensor->device;
}

static int by_address(const void *left, const void *right) {
  uintptr_t a = start_of(*(tensor_cell_t *const *)left);
  uintptr_t b = start_of(*(tensor_cell_t *const *)right);
  return (a > b) - (a < b);
}

/* Fetches the first tensor and those that lie right after it, and says how many that is. */
static pipeline_status_t fetch_run(request_t *request, tensor_cell_t **tensors, size_t count,
                                   size_t *fetched, pipeline_error_t *error) {
  enum { LARGEST_GAP = 256 }; /* What aligning an edge can leave. */
  const uintptr_t start = start_of(tensors[0]);
  uintptr_t end = start;
  for (*fetched = 0; *fetched < count && start_of(tensors[*fetched]) < end + LARGEST_GAP;
       ++*fetched) {
    const tensor_cell_t *tensor = tensors[*fetched];
    end = max_int(end, start_of(tensor) + tensor_bytes(tensor->dtype, &tensor->shape));
  }
  const lane_t *lane = request->lane;
  char *copy = arena_take(request->downloads, end - start);
  if (!copy) return error_no_memory(error);
  for (size_t i = 0; i < *fetched; i++) tensors[i]->host = copy + (start_of(tensors[i]) - start);
  return lane->device->ops->download(lane->launcher.stream, copy, tensors[0]->device, end - start,
                                     error);
}

pipeline_status_t tensors_fetch(request_t *request, tensor_cell_t **tensors, size_t count,
                                pipeline_error_t *error) {
  size_t missing = 0;
  for (size_t i = 0; i < count; i++) {
    tensor_cell_t *tensor = tensors[i];
    pipeline_status_t status = materialize(request, tensor, error);
    if (status != PIPELINE_OK) return status;
    if (request->lane->device->id.kind == DEVICE_HOST) tensor->host = tensor->device;
    if (!tensor->host) tensors[missing++] = tensor;
  }
  qsort(tensors, missing, sizeof(tensor_cell_t *), by_address);
  pipeline_status_t status = PIPELINE_OK;
  for (size_t done = 0, fetched = 0; done < missing && !status; done += fetched) {
    status = fetch_run(request, tensors + done, missing - done, &fetched, error);
  }
  return status;
}
