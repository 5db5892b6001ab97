#include "kernels/cuda/cuda_backend.h"

#include "base/memory.h"
#include "kernels/cuda/generation.h"

static void cuda_close(backend_t *backend) {
  cuda_enter(device_of(backend));
  cuda_functions_unload(&((cuda_backend_t *)backend)->functions);
  cuda_leave();
  memory_free(backend);
}

static void cuda_close_launcher(launcher_t *launcher) {
  cuda_enter(device_of(launcher->backend));
  close_cudnn(launcher);
  close_cublas(launcher);
  cuda_leave();
}

/* On tensor cores, small groups are best multiplied several at a time, zeros and all. */
static filter_format_t cuda_filter_format(const backend_t *backend, const filter_shape_t *shape,
                                          dtype_t dtype) {
  enum { NARROW_TAPS = 64, TILE_OUTPUTS = 32 };
  (void)backend;
  if (filter_is_depthwise(shape)) return filter_format_depthwise(shape);
  const int64_t taps = (int64_t)shape->size[0] * shape->size[1];
  if (dtype == DTYPE_F16 && shape->groups > 1 && shape->inputs == shape->outputs &&
      BUNDLE_CHANNELS % shape->inputs == 0) {
    return (filter_format_t){KERNEL_CONV, 1, 1, TILE_OUTPUTS, BUNDLE_CHANNELS};
  }
  if (shape->groups > 1) return (filter_format_t){KERNEL_LIBRARY_CONV, 1, 1};
  if (dtype == DTYPE_F16 && shape->inputs <= NARROW_CHANNELS && taps <= NARROW_TAPS) {
    return (filter_format_t){KERNEL_NARROW_CONV, 1, NARROW_CHANNELS};
  }
  return (filter_format_t){KERNEL_CONV, 1, chunk_elements(dtype), TILE_OUTPUTS};
}

/* The libraries multiply faster than conv.cu does, but need a further pass for the epilogue. That
 * pays only for a deep, wide and large product. */
static bool cuda_prefers_library(const backend_t *backend, const kernel_t *conv) {
  enum { EXACT_WIDE = 512, EXACT_PIXELS = 2048, DEEP = 768, WIDE = 256 };
  enum { CUBLAS_PRODUCTS = 1 << 28, CUDNN_PRODUCTS = 1 << 29 };
  const window_t *window = &conv->conv.window;
  const int32_t inputs = conv->in[0].shape.dims[3], outputs = conv->out.shape.dims[3];
  const int64_t pixels = shape_span(&conv->out.shape, 0, 3);
  const int64_t depth = (int64_t)inputs * window->size[0] * window->size[1];
  if (conv->conv.groups > 1 || inputs % CHANNEL_GROUP) return false;
  if (conv->in[0].dtype == DTYPE_F16) {
    const int64_t products = window_is_pointwise(window) ? CUBLAS_PRODUCTS : CUDNN_PRODUCTS;
    return !uses_hopper(backend) && !conv->in_company && outputs % CHANNEL_GROUP == 0 &&
           depth >= DEEP && outputs >= WIDE && pixels * depth >= products / outputs;
  }
  return !(conv->tf32 && has_tf32(backend)) && window_is_pointwise(window) &&
         inputs >= EXACT_WIDE && outputs >= EXACT_WIDE && pixels >= EXACT_PIXELS;
}

static bool cuda_supports(const backend_t *backend, const kernel_t *kernel) {
  if (kernel->kind == KERNEL_ATTENTION) return suits_attention(backend, kernel);
  return kernel->kind != KERNEL_CONV || !kernel->conv.partial_argmax_of || !is_bundled(kernel);
}

static pipeline_status_t cuda_prepare(launcher_t *launcher, kernel_t *kernel,
                                      pipeline_error_t *error) {
  kernel->tf32 &= has_tf32(launcher->backend);
  if (kernel->kind == KERNEL_CONV) prepare_conv_sums(launcher, kernel);
  if (kernel->kind == KERNEL_RECURRENCE) kernel->workspace_bytes = recurrence_workspace(kernel);
  if (kernel->kind != KERNEL_LIBRARY_CONV && kernel->kind != KERNEL_MATMUL) return PIPELINE_OK;
  cuda_enter(device_of(launcher->backend));
  pipeline_status_t status = kernel->kind == KERNEL_MATMUL
                                 ? prepare_cublas_matmul(launcher, kernel, error)
                                 : prepare_cudnn_conv(launcher, kernel, error);
  cuda_leave();
  return status;
}

/* A kernel that overlaps has nothing to wait for, so the rest of its wave need not wait for it to
 * fetch its weights. Any other does so only if it is small, since it shares the GPU with the next
 * one's waiting blocks. */
static bool starts_next_early(const launcher_t *launcher, const cuda_launch_t *launch) {
  enum { THREADS_EACH = 512 };
  if (launcher->crowded) return false;
  if (launcher->overlaps) return true;
  const int64_t threads =
      (int64_t)launch->grid[0] * launch->block[0] * max_int(launch->block[1], 1);
  return launcher->ends_wave && !launcher->ragged && !launch->shared_bytes &&
         threads <= (int64_t)gpu_of(launcher)->multiprocessors * THREADS_EACH;
}

pipeline_status_t launch_whole(const launcher_t *launcher, const cuda_launch_t *launch,
                               pipeline_error_t *error) {
  cuda_launch_t marked = *launch;
  marked.overlaps = launcher->overlaps;
  marked.shared_bytes = (unsigned)round_up(launch->shared_bytes, ALL_MARKS + 1);
  if (starts_next_early(launcher, launch)) marked.shared_bytes |= EARLY_MARK;
  if (launcher->crowded) marked.shared_bytes |= CROWDED_MARK;
  if (launcher->overlaps) marked.shared_bytes |= OVERLAP_MARK;
  return cuda_launch(launcher->stream, &marked, error);
}

static pipeline_status_t cuda_launch_together(launcher_t *launcher, const kernel_t *kernels,
                                              size_t count, pipeline_error_t *error) {
  static cuda_kernel_t *const by_kind[KERNEL_KIND_COUNT] = {
      [KERNEL_MAP] = launch_map,
      [KERNEL_CHAIN] = launch_map,
      [KERNEL_LITERAL] = launch_literal,
      [KERNEL_CONV] = launch_conv,
      [KERNEL_NARROW_CONV] = launch_narrow_conv,
      [KERNEL_DEPTHWISE] = launch_depthwise,
      [KERNEL_LIBRARY_CONV] = launch_cudnn_conv,
      [KERNEL_SERIES] = launch_series,
      [KERNEL_MATMUL] = launch_cublas_matmul,
      [KERNEL_ATTENTION] = launch_attention,
      [KERNEL_POOL] = launch_resample,
      [KERNEL_RESIZE] = launch_resample,
      [KERNEL_REDUCE] = launch_reduce,
      [KERNEL_TOP] = launch_top,
      [KERNEL_FORMULA] = launch_formula,
      [KERNEL_RECURRENCE] = launch_recurrence,
      [KERNEL_SUPPRESSION] = launch_suppression,
      [KERNEL_CHANNEL_SUMS] = launch_channel_sums,
      [KERNEL_GATE] = launch_gate,
      [KERNEL_SOFTMAX] = launch_rows,
      [KERNEL_LAYER_NORM] = launch_rows,
      [KERNEL_ARGMAX] = launch_rows,
  };
  enum { SHORT_KERNEL_ELEMENTS = 32 << 20 };
  int64_t elements = 0;
  for (size_t i = 0; i < count; i++) elements += shape_elements(&kernels[i].out.shape);
  launcher->takes_half = launcher->crowded && elements <= SHORT_KERNEL_ELEMENTS;
  cuda_enter(device_of(launcher->backend));
  cuda_kernel_t *const launch = by_kind[kernels->kind];
  pipeline_status_t status;
  if (kernels->kind == KERNEL_SAMPLE) {
    status = launch_samples(launcher, kernels, count, error);
  } else {
    status = count == 1 ? launch(launcher, kernels, error)
                        : launch_parts(launcher, launch, kernels, count, error);
  }
  cuda_leave();
  return status;
}

static pipeline_status_t cuda_launch_kernel(launcher_t *launcher, const kernel_t *kernel,
                                            pipeline_error_t *error) {
  return cuda_launch_together(launcher, kernel, 1, error);
}

void cuda_backend_allow_hopper(backend_t *backend, bool allowed) {
  cuda_backend_t *own = (cuda_backend_t *)backend;
  own->uses_hopper = allowed && own->device->generation == CUDA_HOPPER;
}

pipeline_status_t cuda_backend_open(device_t *device, backend_t **out, pipeline_error_t *error) {
  static const backend_ops_t ops = {cuda_close,           cuda_close_launcher,  cuda_filter_format,
                                    cuda_supports,        cuda_prepare,         cuda_launch_kernel,
                                    cuda_launch_together, cuda_prefers_library, cuda_takes_series};
  enum { BATCH_ELEMENTS = 4 << 20, RAGGED_ELEMENTS = 3 << 20 };
  cuda_backend_t *backend = memory_zeroed(1, sizeof *backend);
  if (!backend) return error_no_memory(error);
  backend->base = (backend_t){&ops, .computes_in_half = true, .batch_elements = BATCH_ELEMENTS,
                              .ragged_elements = RAGGED_ELEMENTS};
  backend->device = (cuda_device_t *)device;
  cuda_enter(device);
  pipeline_status_t status = cuda_functions_load(backend->device, &backend->functions, error);
  cuda_leave();
  if (status != PIPELINE_OK) {
    cuda_close(&backend->base);
    return status;
  }
  cuda_backend_allow_hopper(&backend->base, true);
  *out = &backend->base;
  return PIPELINE_OK;
}
