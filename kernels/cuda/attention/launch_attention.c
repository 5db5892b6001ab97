/* Launches of attention: on tensor cores in fp16 and TF32, and with a plain kernel in fp32. */
#include "kernels/cuda/cuda_backend.h"

enum { WIDEST_EXACT = 32, WIDEST_TF32 = 64, WIDEST_FP16 = 128 };

static int64_t head_width(const kernel_t *kernel) {
  return max_int(kernel->in[0].shape.dims[3], kernel->in[2].shape.dims[3]);
}

/* Two buffers, each with a tile of keys and one of values. What pads their rows leaves Hopper's
 * kernels, which swizzle instead, room to align them. */
static unsigned flash_shared_bytes(dtype_t dtype, int64_t width, int keys) {
  return (unsigned)((width * dtype_bytes(dtype) + CHUNK_BYTES) * keys * 4);
}

/* Spreading the keys reads them four times as often, which pays only while the GPU has room. */
static bool spreads_keys(const launcher_t *launcher, const kernel_t *kernel, int width,
                         int64_t blocks) {
  const cuda_device_t *gpu = gpu_of(launcher);
  return !launcher->ragged && !kernel->in_company && kernel->out.dtype == DTYPE_F16 &&
         (width == 32 || width == 64) && kernel->in[1].shape.dims[2] > FLASH_QUERIES &&
         blocks * 4 <= gpu->multiprocessors * 3 &&
         flash_shared_bytes(DTYPE_F16, width, SPREAD_KEYS) + ALL_MARKS <=
             (int64_t)gpu->shared_bytes;
}

bool suits_attention(const backend_t *backend, const kernel_t *kernel) {
  const int64_t room = ((const cuda_backend_t *)backend)->device->shared_bytes;
  if (kernel->in[0].dtype == DTYPE_F16) {
    const bool fits_widest = flash_shared_bytes(DTYPE_F16, WIDEST_FP16, FLASH_QUERIES) < room;
    return head_width(kernel) <= (fits_widest ? WIDEST_FP16 : WIDEST_FP16 / 2);
  }
  return head_width(kernel) <= (kernel->tf32 && has_tf32(backend) ? WIDEST_TF32 : WIDEST_EXACT);
}

pipeline_status_t launch_attention(launcher_t *launcher, const kernel_t *kernel,
                                   pipeline_error_t *error) {
  const shape_t *shape = &kernel->out.shape;
  const dtype_t dtype = kernel->out.dtype;
  const cuda_functions_t *functions = functions_of(launcher);
  attention_arguments_t arguments = {kernel->in[0],
                                     kernel->in[1],
                                     kernel->in[2],
                                     kernel->out,
                                     kernel->in[3],
                                     kernel->attention.scale,
                                     kernel->attention.zeroes_blind_queries};
  const int64_t width = head_width(kernel);
  const int64_t heads = shape_span(shape, 0, 2);
  if (dtype == DTYPE_F32 && !kernel->tf32) {
    return launch_threads(launcher, width <= 16 ? functions->attention_16 : functions->attention_32,
                          heads * round_up(shape->dims[2], ATTENTION_QUERIES) * ATTENTION_SPLITS,
                          ATTENTION_QUERIES * ATTENTION_SPLITS, &arguments, sizeof arguments,
                          error);
  }
  const CUfunction by_width[][4] = {
      [DTYPE_F32] = {NULL, functions->flash_attention_32_tf32, functions->flash_attention_64_tf32},
      [DTYPE_F16] = {functions->flash_attention_16, functions->flash_attention_32,
                     functions->flash_attention_64, functions->flash_attention_128}};
  arguments.in_whole_chunks = view_moves_in_groups(&kernel->out);
  for (int i = 0; i < 3; i++) {
    arguments.in_whole_chunks &= view_moves_in_groups(&kernel->in[i]) &&
                                 kernel->in[i].shape.dims[3] % chunk_elements(dtype) == 0;
  }
  arguments.bias_in_groups = kernel->in[3].strides[3] == 1 && view_moves_in_groups(&kernel->in[3]);
  const int doublings = (width > 16 || dtype == DTYPE_F32) + (width > 32) + (width > 64);
  cuda_launch_t launch = {
      .function = by_width[dtype][doublings],
      .grid = {(unsigned)(heads * divide_up(shape->dims[2], FLASH_QUERIES))},
      .block = {FLASH_THREADS},
      .shared_bytes = flash_shared_bytes(dtype, 16 << doublings, FLASH_QUERIES),
      .argument = &arguments,
  };
  if (spreads_keys(launcher, kernel, 16 << doublings, launch.grid[0])) {
    launch.function = width > 32 ? functions->spread_attention_64 : functions->spread_attention_32;
    launch.grid[0] = (unsigned)(heads * divide_up(shape->dims[2], SPREAD_QUERIES));
    launch.shared_bytes = flash_shared_bytes(dtype, 16 << doublings, SPREAD_KEYS);
  } else if (uses_hopper(launcher->backend) && dtype == DTYPE_F16 && width > 16 && width <= 64) {
    launch.function = width > 32 ? functions->hopper_attention_64 : functions->hopper_attention_32;
  }
  arguments.heads = divisor_of(shape->dims[1]);
  arguments.blocks_per_head = divisor_of(launch.grid[0] / heads);
  return launch_part(launcher, &launch, sizeof arguments, error);
}
