#include <stdlib.h>

#include "base/memory.h"
#include "base/thread.h"
#include "kernels/host/host_kernels.h"

enum { DEFAULT_THREAD_LIMIT = 16, THREAD_LIMIT = 256 };

typedef struct host_backend {
  backend_t base;
  workers_t *workers;
} host_backend_t;

static void host_literal(workers_t *workers, const kernel_t *kernel) {
  (void)workers;
  const view_t *out = &kernel->out;
  memcpy(out->data, kernel->literal, shape_elements(&out->shape) * dtype_bytes(out->dtype));
}

void host_run(workers_t *workers, const kernel_t *kernel) {
  /* The host's filter formats never call for KERNEL_NARROW_CONV or KERNEL_LIBRARY_CONV. */
  static host_kernel_t *const kernels[KERNEL_KIND_COUNT] = {
      [KERNEL_MAP] = host_map,
      [KERNEL_CHAIN] = host_map,
      [KERNEL_LITERAL] = host_literal,
      [KERNEL_CONV] = host_conv,
      [KERNEL_DEPTHWISE] = host_depthwise,
      [KERNEL_MATMUL] = host_matmul,
      [KERNEL_ATTENTION] = host_attention,
      [KERNEL_POOL] = host_pool,
      [KERNEL_RESIZE] = host_resize,
      [KERNEL_REDUCE] = host_reduce,
      [KERNEL_TOP] = host_top,
      [KERNEL_FORMULA] = host_formula,
      [KERNEL_RECURRENCE] = host_recurrence,
      [KERNEL_SUPPRESSION] = host_suppression,
      [KERNEL_CHANNEL_SUMS] = host_channel_sums,
      [KERNEL_GATE] = host_gate,
      [KERNEL_SOFTMAX] = host_softmax,
      [KERNEL_LAYER_NORM] = host_layer_norm,
      [KERNEL_ARGMAX] = host_argmax,
      [KERNEL_SAMPLE] = host_sample,
  };
  kernels[kernel->kind](workers, kernel);
}

static void host_close(backend_t *backend) {
  workers_destroy(((host_backend_t *)backend)->workers);
  memory_free(backend);
}

static void host_close_launcher(launcher_t *launcher) {
  (void)launcher;
}

static filter_format_t host_filter_format(const backend_t *backend, const filter_shape_t *shape,
                                          dtype_t dtype) {
  (void)backend;
  (void)dtype;
  if (filter_is_depthwise(shape)) return filter_format_depthwise(shape);
  return (filter_format_t){KERNEL_CONV, HOST_PANEL, 1};
}

static pipeline_status_t host_prepare(launcher_t *launcher, kernel_t *kernel,
                                      pipeline_error_t *error) {
  const workers_t *workers = ((const host_backend_t *)launcher->backend)->workers;
  if (kernel->kind == KERNEL_CONV) {
    kernel->workspace_bytes = host_winograd_workspace(kernel, workers_count(workers));
  }
  if (kernel->kind == KERNEL_ATTENTION) kernel->workspace_bytes = host_attention_workspace(kernel);
  bool uses_blas = kernel->kind == KERNEL_MATMUL || kernel->kind == KERNEL_ATTENTION;
  return uses_blas ? host_blas_open(error) : PIPELINE_OK;
}

/* Another thread would take longer to join so small a kernel than it could save. A dense
 * convolution's work is in its filter, which has no shape here, so host_conv decides for itself. */
static bool is_small(const kernel_t *kernel) {
  enum { MOST_ELEMENTS = 16384 };
  if (kernel->kind == KERNEL_CONV) return false;
  int64_t elements = shape_elements(&kernel->out.shape);
  for (int i = 0; i < KERNEL_INPUTS; i++) elements += shape_elements(&kernel->in[i].shape);
  return elements <= MOST_ELEMENTS;
}

static pipeline_status_t host_launch(launcher_t *launcher, const kernel_t *kernel,
                                     pipeline_error_t *error) {
  (void)error;
  host_run(is_small(kernel) ? NULL : ((host_backend_t *)launcher->backend)->workers, kernel);
  return PIPELINE_OK;
}

static pipeline_status_t choose_thread_count(int *out, pipeline_error_t *error) {
  const char *setting = getenv("TARN_THREADS");
  if (!setting || !*setting) {
    *out = (int)min_int(thread_core_count(), DEFAULT_THREAD_LIMIT);
    return PIPELINE_OK;
  }
  double count = 0;
  if (!parse_number(setting, &count) || count < 1 || count > THREAD_LIMIT) {
    return error_set(error, PIPELINE_BAD_CONFIG, "TARN_THREADS is '%s'; use a number from 1 to %d",
                     setting, THREAD_LIMIT);
  }
  *out = (int)count;
  return PIPELINE_OK;
}

static bool host_supports(const backend_t *backend, const kernel_t *kernel) {
  (void)backend;
  return kernel->kind != KERNEL_CONV || !kernel->conv.partial_argmax_of;
}

pipeline_status_t host_backend_open(backend_t **out, pipeline_error_t *error) {
  static const backend_ops_t ops = {host_close,    host_close_launcher, host_filter_format,
                                    host_supports, host_prepare,        host_launch};
  /* Small batches keep a layer's activations in the cache until the next one reads them. */
  enum { BATCH_ELEMENTS = 300000 };
  int threads = 1;
  pipeline_status_t status = choose_thread_count(&threads, error);
  if (status != PIPELINE_OK) return status;
  host_backend_t *backend = memory_zeroed(1, sizeof *backend);
  if (!backend) return error_no_memory(error);
  backend->base =
      (backend_t){.ops = &ops, .batch_elements = BATCH_ELEMENTS, .ragged_elements = BATCH_ELEMENTS};
  status = workers_create(threads, &backend->workers, error);
  if (status != PIPELINE_OK) {
    host_close(&backend->base);
    return status;
  }
  *out = &backend->base;
  return PIPELINE_OK;
}
