/* The two launches of a recurrent layer; see recurrence.cu. */
#include "kernels/cuda/cuda_backend.h"

static int64_t chain_count(const kernel_t *kernel) {
  const int32_t *dims = kernel->out.shape.dims;
  return dims[0] * divide_up(dims[1], RECURRENCE_ROWS);
}

static size_t counter_bytes(const kernel_t *kernel) {
  return (1 + chain_count(kernel)) * RECURRENCE_COUNTER_WORDS * sizeof(uint32_t);
}

size_t recurrence_workspace(const kernel_t *kernel) {
  const shape_t *shape = &kernel->out.shape;
  const int64_t operands = shape_span(shape, 0, 2) * round_up(shape->dims[3], CHANNEL_GROUP);
  return counter_bytes(kernel) + 2 * operands * dtype_bytes(kernel->in[1].dtype);
}

pipeline_status_t launch_recurrence(launcher_t *launcher, const kernel_t *kernel,
                                    pipeline_error_t *error) {
  const int32_t *dims = kernel->out.shape.dims;
  const recurrence_t *how = &kernel->recurrence;
  const int64_t unit_tiles = divide_up(dims[3], RECURRENCE_UNITS);
  const int64_t tiles = chain_count(kernel) * unit_tiles;
  const int phases = resets_before_product(how) || how->rounds_hidden ? 2 : 1;
  recurrence_arguments_t arguments = {
      .out = kernel->out,
      .how = *how,
      .counters = kernel->workspace,
      .operands = (char *)kernel->workspace + counter_bytes(kernel),
      .unit_tiles = divisor_of(unit_tiles),
      .row_tiles = divisor_of(divide_up(dims[1], RECURRENCE_ROWS)),
      .chains = divisor_of(chain_count(kernel)),
      .tasks = (uint32_t)(tiles * dims[2] * phases),
      .gates = kernel->in[1].shape.dims[1] / dims[3],
  };
  memcpy(arguments.in, kernel->in, sizeof arguments.in);
  const cuda_functions_t *functions = functions_of(launcher);
  const dtype_t dtype = kernel->in[1].dtype;
  const pipeline_status_t status =
      launch_threads(launcher, functions->begin_recurrence[dtype], tiles * RECURRENCE_THREADS,
                     RECURRENCE_THREADS, &arguments, sizeof arguments, error);
  if (status != PIPELINE_OK) return status;
  return launch_threads(launcher, functions->recurrence[dtype],
                        min_int(tiles, own_blocks(launcher, 2)) * RECURRENCE_THREADS,
                        RECURRENCE_THREADS, &arguments, sizeof arguments, error);
}
