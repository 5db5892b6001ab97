/* A backend is one device's implementation of the kernels. The engine describes its launches as
 * kernel_t, and asks the backend only what differs by device, such as the layout of weights, so the
 * same operators serve the GPU and the host. */
#ifndef TARN_KERNELS_BACKEND_H
#define TARN_KERNELS_BACKEND_H

#include "device/device.h"
#include "kernels/filter.h"

typedef struct backend backend_t;

/* A stream with the library handles that go with it. One thread uses it at a time. */
typedef struct launcher {
  backend_t *backend;
  device_stream_t *stream;
  void *cudnn; /* The cuDNN and cuBLASLt handles are each created when a kernel first needs them. */
  void *cublas;
  /* Whether other streams have enough work to fill the device. Kernels are then launched so as to
   * take least of it, and not to end soonest. Their results are the same. */
  bool crowded;
  /* Whether kernels may run beside all those that were launched since this was last false, and
   * beside the one that was launched then. Each must pass kernel_can_overlap. */
  bool overlaps;
  bool ends_wave;  /* Whether it is known that the next launch will be without `overlaps`. */
  bool takes_half; /* Set by the CUDA backend for each launch; see own_blocks. */
  /* Set only while the CUDA backend puts the parts of a ragged batch into one launch. */
  struct ragged_launch *ragged;
} launcher_t;

typedef struct backend_ops {
  void (*close)(backend_t *backend);
  void (*close_launcher)(launcher_t *launcher);
  /* Chooses the kernel for a convolution with these weights, and the layout that it needs. */
  filter_format_t (*filter_format)(const backend_t *backend, const filter_shape_t *shape,
                                   dtype_t dtype);
  /* Whether this backend can launch the kernel. Only KERNEL_ATTENTION, and a convolution with
   * `partial_argmax_of`, are ever refused. For a kernel that is `in_company`, the answer does not
   * depend on the size of the batch. */
  bool (*supports)(const backend_t *backend, const kernel_t *kernel);
  /* Opens the libraries that the kernel needs and sets its `workspace_bytes`. Addresses are not
   * read. It must come before the launch of a conv, a matmul, attention or a recurrence. */
  pipeline_status_t (*prepare)(launcher_t *launcher, kernel_t *kernel, pipeline_error_t *error);
  pipeline_status_t (*launch)(launcher_t *launcher, const kernel_t *kernel,
                              pipeline_error_t *error);
  /* Launches from 2 to RAGGED_PARTS kernels of one kind, none of which is empty or depends on
   * another. NULL in a backend that gains nothing by launching them together. */
  pipeline_status_t (*launch_together)(launcher_t *launcher, const kernel_t *kernels, size_t count,
                                       pipeline_error_t *error);
  /* Whether a KERNEL_CONV had better be a KERNEL_MATMUL or a KERNEL_LIBRARY_CONV, which is so only
   * if its packed weights are a dense matrix. Addresses, strides and the epilogue are not read. May
   * be NULL. */
  bool (*prefers_library)(const backend_t *backend, const kernel_t *conv);
  /* Whether a KERNEL_SERIES should be quicker than its layers are apart. If so, it has been readied
   * for its launch. For one that is `in_company`, the answer does not depend on the size of the
   * batch. NULL in a backend that has no such kernel. */
  bool (*takes_series)(const backend_t *backend, kernel_t *series);
} backend_ops_t;

struct backend {
  const backend_ops_t *ops;
  bool computes_in_half;

  /* The number of input elements past which a larger batch is no faster for each item. */
  int64_t batch_elements;
  /* The most input elements that are worth running as one ragged batch. */
  int64_t ragged_elements;
};

pipeline_status_t backend_open(device_t *device, backend_t **out, pipeline_error_t *error);

/* Launches a kernel on the launcher's stream, unless its output is empty. */
pipeline_status_t kernel_launch(launcher_t *launcher, const kernel_t *kernel,
                                pipeline_error_t *error);

/* Runs up to RAGGED_PARTS kernels of one kind, none of which depends on another, in as few launches
 * as it can. The array is overwritten. */
pipeline_status_t kernels_launch(launcher_t *launcher, kernel_t *kernels, size_t count,
                                 pipeline_error_t *error);

/* Runs a kernel over host memory on this thread. It must be of a kind that needs no preparing. */
void kernel_evaluate(const kernel_t *kernel);

#endif
