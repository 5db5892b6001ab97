/* What the files of the CUDA backend share. Launch code is plain C: it chooses a variant and a grid
 * for a kernel_t and fills in a struct from arguments.h, so only device code needs nvcc. Every
 * function that calls the driver, except cuda_backend_open, needs the context to be current. */
#ifndef TARN_KERNELS_CUDA_CUDA_BACKEND_H
#define TARN_KERNELS_CUDA_CUDA_BACKEND_H

#include "base/numbers.h"
#include "device/cuda/stream.h"
#include "kernels/backend.h"
#include "kernels/cuda/functions.h"

typedef struct cuda_backend {
  backend_t base;
  cuda_device_t *device;
  cuda_functions_t functions;
  bool uses_hopper; /* Whether this backend launches the kernels in hopper/. */
} cuda_backend_t;

pipeline_status_t cuda_backend_open(device_t *device, backend_t **out, pipeline_error_t *error);

typedef pipeline_status_t cuda_kernel_t(launcher_t *launcher, const kernel_t *kernel,
                                        pipeline_error_t *error);
cuda_kernel_t launch_attention, launch_channel_sums, launch_conv, launch_cublas_matmul,
    launch_cudnn_conv, launch_depthwise, launch_formula, launch_gate, launch_hopper_conv,
    launch_hopper_feed_forward, launch_hopper_partial_argmax, launch_hopper_separable,
    launch_literal, launch_map, launch_narrow_conv, launch_recurrence, launch_reduce,
    launch_resample, launch_rows, launch_series, launch_suppression, launch_top;
pipeline_status_t launch_samples(launcher_t *launcher, const kernel_t *kernels, size_t count,
                                 pipeline_error_t *error);

bool suits_attention(const backend_t *backend, const kernel_t *kernel);
bool suits_hopper_conv(const launcher_t *launcher, const kernel_t *kernel);
bool cuda_takes_series(const backend_t *backend, kernel_t *kernel);
bool suits_hopper_feed_forward(const backend_t *backend, const kernel_t *kernel);
bool suits_hopper_separable(const backend_t *backend, const kernel_t *kernel);
/* The variant for a depthwise convolution, as an index into hopper_depthwise_shapes, or -1 if
 * Hopper's kernel cannot be used. */
int choose_hopper_depthwise(const launcher_t *launcher, const kernel_t *kernel);
pipeline_status_t launch_hopper_depthwise(launcher_t *launcher, const kernel_t *kernel, int index,
                                          pipeline_error_t *error);
bool patch_suits(const patch_shape_t *patch, const kernel_t *kernel);
/* Whether a kernel can read the view a channel group at a time. That holds for an omitted view, and
 * for floats whose last axis is either aligned and adjacent or constant. */
bool view_moves_in_groups(const view_t *view);
/* The arguments that all convolutions share. The grid has a place for each channel group of each
 * output pixel. */
conv_arguments_t conv_arguments(const kernel_t *kernel);
/* The arguments of a dense convolution, except for `output_tiles`. */
conv_arguments_t dense_conv_arguments(const kernel_t *kernel);
/* The layers of a series' gate over images of `pixels`, with none staged. Before those run, its
 * threads add up `terms` sums for each channel. */
gate_layers_t gate_layers_of(const series_t *series, int64_t pixels, int64_t terms);

/* Launches a kernel now, and tells it how it stands to its neighbours; see await_earlier_kernels.
 */
pipeline_status_t launch_whole(const launcher_t *launcher, const cuda_launch_t *launch,
                               pipeline_error_t *error);
/* Launches the parts of a ragged batch, which must not depend on one another. It calls `describe`
 * for each kernel, and merges the calls of launch_part that those make into as few launches as it
 * can. */
pipeline_status_t launch_parts(launcher_t *launcher, cuda_kernel_t *describe,
                               const kernel_t *kernels, size_t count, pipeline_error_t *error);
/* Launches a kernel now, or within launch_parts, if the kernel has a ragged twin, adds it to the
 * merged launch. `launch->argument`, of `argument_bytes`, is copied. */
pipeline_status_t launch_part(launcher_t *launcher, const cuda_launch_t *launch,
                              size_t argument_bytes, pipeline_error_t *error);
/* How many blocks the kernel being launched can run at once, at `each` to a multiprocessor. In a
 * ragged batch, that is its part's share of the GPU. On a crowded GPU a short kernel has only half
 * of it, so that fewer blocks pay for starting and ending. At least 1. */
int64_t own_blocks(const launcher_t *launcher, int64_t each);
/* Within launch_parts, where a part may note the variant of its kernel that it chose, so that the
 * later ones can share its launch. It starts as -1. */
int *ragged_variant(const launcher_t *launcher);

/* Sets a KERNEL_CONV's `layers`, `in_patches` and `workspace_bytes`. */
void prepare_conv_sums(const launcher_t *launcher, kernel_t *kernel);
size_t recurrence_workspace(const kernel_t *kernel);
pipeline_status_t prepare_cudnn_conv(launcher_t *launcher, kernel_t *kernel,
                                     pipeline_error_t *error);
pipeline_status_t prepare_cublas_matmul(launcher_t *launcher, kernel_t *kernel,
                                        pipeline_error_t *error);
void close_cudnn(launcher_t *launcher);
void close_cublas(launcher_t *launcher);

static inline device_t *device_of(const backend_t *backend) {
  return &((const cuda_backend_t *)backend)->device->base;
}

static inline bool uses_hopper(const backend_t *backend) {
  return ((const cuda_backend_t *)backend)->uses_hopper;
}

static inline bool has_tf32(const backend_t *backend) {
  return ((const cuda_backend_t *)backend)->device->generation >= CUDA_AMPERE;
}

static inline const cuda_device_t *gpu_of(const launcher_t *launcher) {
  return ((const cuda_backend_t *)launcher->backend)->device;
}

static inline const cuda_functions_t *functions_of(const launcher_t *launcher) {
  return &((const cuda_backend_t *)launcher->backend)->functions;
}

/* A cluster must lie within one group of multiprocessors, and the groups differ in size. So
 * clusters whose blocks each need a whole multiprocessor can count on only this many. */
static inline int64_t clustered_multiprocessors(int cluster, int multiprocessors) {
  enum { LEAST_IN_GROUP = 16, MOST_IN_GROUP = 18 };
  if (cluster <= 2) return multiprocessors;
  return (int64_t)(multiprocessors / MOST_IN_GROUP) * (LEAST_IN_GROUP - LEAST_IN_GROUP % cluster);
}

static inline int32_t chunk_elements(dtype_t dtype) {
  return CHUNK_BYTES / (int32_t)dtype_bytes(dtype);
}

static inline divisor_t divisor_of(int64_t value) {
  uint32_t shift = 0;
  while ((int64_t)1 << shift < value) shift++;
  uint64_t excess = ((uint64_t)1 << shift) - value;
  return (divisor_t){(uint32_t)value, (uint32_t)((excess << 32) / value + 1), shift};
}

static inline image_t image_of(const view_t *view) {
  const int32_t *dims = view->shape.dims;
  return (image_t){view->data, dims[1], dims[2], dims[3], view->strides[2]};
}

/* Whether a KERNEL_CONV has groups, whose filter is then packed in bundles of BUNDLE_CHANNELS. */
static inline bool is_bundled(const kernel_t *kernel) {
  return kernel->kind == KERNEL_CONV && kernel->conv.groups > 1;
}

/* The input channels for which each output of a dense convolution has weights. */
static inline int32_t conv_depth(const kernel_t *kernel) {
  return is_bundled(kernel) ? BUNDLE_CHANNELS : kernel->in[0].shape.dims[3];
}

/* All of a tile's outputs must read the same inputs. */
static inline bool tile_suits(int outputs, const kernel_t *kernel) {
  return !is_bundled(kernel) || BUNDLE_CHANNELS % outputs == 0;
}

static inline residual_t residual_of(const view_t *view) {
  return (residual_t){view->data, view->strides[2]};
}

/* A grid with one place for each `channels` of each patch of pixels. */
static inline image_grid_t grid_over(const view_t *image, int channels, int patch_rows,
                                     int patch_columns) {
  const int32_t *dims = image->shape.dims;
  const int64_t groups = divide_up(dims[3], channels);
  const int64_t columns = divide_up(dims[2], patch_columns);
  const int64_t rows = divide_up(dims[1], patch_rows);
  return (image_grid_t){divisor_of(groups), divisor_of(columns), divisor_of(rows),
                        (uint32_t)(groups * columns * rows * dims[0])};
}

/* Launches enough blocks of `threads` for `count` threads in all. */
static inline pipeline_status_t launch_threads(launcher_t *launcher, CUfunction function,
                                               int64_t count, unsigned threads,
                                               const void *argument, size_t argument_bytes,
                                               pipeline_error_t *error) {
  cuda_launch_t launch = {function, {(unsigned)divide_up(count, threads)}, {threads}, 0, argument};
  return launch_part(launcher, &launch, argument_bytes, error);
}

#endif
