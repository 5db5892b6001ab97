/* Launches of attention: on tensor cores in fp16, and with a plain kernel in fp32. */
#include "kernels/cuda/cuda_backend.h"

pipeline_status_t launch_attention(launcher_t *launcher, const kernel_t *kernel,
                                   pipeline_error_t *error) {
  const shape_t *shape = &kernel->out.shape;
  const cuda_functions_t *functions = functions_of(launcher);
  attention_arguments_t arguments = {kernel->in[0], kernel->in[1], kernel->in[2], kernel->out,
                                     kernel->attention_scale};
  const int64_t width = max_int(kernel->in[0].shape.dims[3], shape->dims[3]);
  const int64_t heads = shape_span(shape, 0, 2);
  if (kernel->out.dtype == DTYPE_F32) {
    return launch_threads(launcher, width <= 16 ? functions->attention_16 : functions->attention_32,
                          heads * round_up(shape->dims[2], ATTENTION_QUERIES) * ATTENTION_SPLITS,
                          ATTENTION_QUERIES * ATTENTION_SPLITS, &arguments, sizeof arguments,
                          error);
  }
  const CUfunction by_width[] = {functions->flash_attention_16, functions->flash_attention_32,
                                 functions->flash_attention_64, functions->flash_attention_128};
  arguments.aligned = view_moves_in_groups(&kernel->out);
  for (int i = 0; i < 3; i++) {
    arguments.aligned &= view_moves_in_groups(&kernel->in[i]) && kernel->in[i].strides[3];
  }
  const int doublings = (width > 16) + (width > 32) + (width > 64);
  const cuda_launch_t launch = {
      .function = by_width[doublings],
      .grid = {(unsigned)(heads * divide_up(shape->dims[2], FLASH_QUERIES))},
      .block = {FLASH_THREADS},
      .shared_bytes = 4 * FLASH_QUERIES * ((16 << doublings) + CHANNEL_GROUP) * 2,
      .argument = &arguments,
  };
  return launch_part(launcher, &launch, sizeof arguments, error);
}
