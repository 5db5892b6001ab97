/* Tensors that a step computes on the host. Every tensor between steps must be on the device too,
 * since any step, or the caller, may want it there. */
#ifndef TARN_PIPELINE_STEPS_HOST_TENSOR_H
#define TARN_PIPELINE_STEPS_HOST_TENSOR_H

#include "pipeline/run/tensors.h"

/* Sets the tensor's `device` from its `host`, which must last as long as the request. Waits for the
 * copy, because the request's arena is freed before its seat's last wait. */
static inline pipeline_status_t host_tensor_upload(seat_t *seat, tensor_cell_t *tensor,
                                                   pipeline_error_t *error) {
  const pipeline_status_t status = bytes_to_device(
      seat, tensor->host, tensor_bytes(tensor->dtype, &tensor->shape), &tensor->device, error);
  return status ? status : seat_wait(seat, error);
}

#endif
