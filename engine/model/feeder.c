#include "engine/model/feeder.h"

pipeline_status_t feeder_finish(feeder_t *feeder, pipeline_error_t *error) {
  const size_t count = feeder->count;
  feeder->count = 0;
  return kernels_launch(feeder->launcher, feeder->kernels, count, error);
}

pipeline_status_t feeder_add(feeder_t *feeder, const kernel_t *kernel, pipeline_error_t *error) {
  if (!shape_elements(&kernel->out.shape)) return PIPELINE_OK;
  const bool full =
      feeder->count == RAGGED_PARTS || (feeder->count && feeder->kernels->kind != kernel->kind);
  const pipeline_status_t status = full ? feeder_finish(feeder, error) : PIPELINE_OK;
  feeder->kernels[feeder->count++] = *kernel;
  return status;
}

pipeline_status_t feeder_clear(feeder_t *feeder, const view_t *to, pipeline_error_t *error) {
  const kernel_t clear = kernel_copy(to, &(view_t){.dtype = DTYPE_F32, .shape = to->shape});
  return feeder_add(feeder, &clear, error);
}
