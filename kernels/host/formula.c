/* KERNEL_FORMULA on the host. A task takes a run of elements. */
#include "kernels/host/host_kernels.h"

enum { TASK_ELEMENTS = 4096 };

static void formula_task(const void *context, int64_t task) {
  const kernel_t *kernel = context;
  const int64_t end = min_int((task + 1) * TASK_ELEMENTS, shape_elements(&kernel->out.shape));
  for (int64_t element = task * TASK_ELEMENTS; element < end; element++) {
    formula_element(&kernel->formula, &kernel->out, kernel->in, (int32_t)element);
  }
}

/* A gather or a scatter in which runs of `length` adjacent elements have the same indices. */
typedef struct run_copy {
  const kernel_t *kernel;
  int64_t length;
  int64_t runs;
  int64_t task_runs;
} run_copy_t;

static int64_t run_length(const kernel_t *kernel) {
  const view_t *out = &kernel->out, *in = kernel->in;
  int64_t length = 1;
  for (int axis = out->shape.rank - 1; axis >= 0 && out->dtype == in[0].dtype; axis--) {
    const bool continues =
        out->strides[axis] == length && in[0].strides[axis] == length && !in[1].strides[axis];
    if (!continues && out->shape.dims[axis] > 1) break;
    length *= out->shape.dims[axis];
  }
  return length;
}

static void copy_runs(const void *context, int64_t task) {
  const run_copy_t *job = context;
  const formula_t *formula = &job->kernel->formula;
  const view_t *out = &job->kernel->out, *in = job->kernel->in;
  const bool gathers = formula->kind == FORMULA_GATHER;
  const size_t size = dtype_bytes(out->dtype), bytes = job->length * size;
  for (int64_t run = task * job->task_runs; run < min_int((task + 1) * job->task_runs, job->runs);
       run++) {
    const int32_t element = (int32_t)(run * job->length);
    int32_t from = element_offset(&in[0], element), to = element_offset(out, element);
    if (follow_indices(&formula->lookup, &in[1], element, &in[2], formula->fault_code,
                       gathers ? &from : &to)) {
      memcpy((char *)out->data + (int64_t)to * (int64_t)size,
             (char *)in[0].data + (int64_t)from * (int64_t)size, bytes);
    } else if (gathers) {
      memset((char *)out->data + (int64_t)to * (int64_t)size, 0, bytes);
    }
  }
}

/* A task is one region's bins, for a run of channels. */
SHARED_INLINE void align_region_of(const kernel_t *kernel, const view_t *in, int64_t task) {
  const int32_t channels = kernel->out.shape.dims[1];
  const int64_t bins = shape_span(&kernel->out.shape, 2, 4);
  const int64_t runs = divide_up(channels, ROI_CHANNEL_RUN);
  const int64_t channel = task % runs * ROI_CHANNEL_RUN;
  const int64_t first = (task / runs * channels + channel) * bins;
  for (int64_t element = first; element < first + bins; element++) {
    roi_align_bin(&kernel->formula.roi, &kernel->formula.lookup, &kernel->out, in, (int32_t)element,
                  (int)min_int(ROI_CHANNEL_RUN, channels - channel));
  }
}

/* Once the compiler knows that the channels are adjacent floats, it reads them as vectors. */
SHARED_INLINE void align_region(const kernel_t *kernel, int64_t task) {
  const view_t *in = kernel->in;
  if (in->dtype != DTYPE_F32 || in->strides[1] != 1) {
    align_region_of(kernel, in, task);
    return;
  }
  view_t known[KERNEL_INPUTS] = {in[0], in[1], in[2], in[3]};
  known->dtype = DTYPE_F32;
  known->strides[1] = 1;
  align_region_of(kernel, known, task);
}

VECTORISED_TASK(region_task, align_region)

/* A task is two rows of pixels. Its operands are copies, which its stores cannot seem to change. */
SHARED_INLINE void convert_rows(const kernel_t *kernel, int64_t task) {
  const yuv_matrix_t matrix = kernel->formula.yuv;
  const view_t out = kernel->out;
  const view_t planes[] = {kernel->in[0], kernel->in[1], kernel->in[2]};
  for (int32_t column = 0; column < out.shape.dims[1]; column++) {
    yuv_patch(&matrix, &out, planes, (int32_t)task, column);
  }
}

VECTORISED_TASK(yuv_task, convert_rows)

void host_formula(workers_t *workers, const kernel_t *kernel) {
  const int32_t *dims = kernel->out.shape.dims;
  if (kernel->formula.kind == FORMULA_ROI_ALIGN) {
    workers_run(workers, region_task, kernel, dims[0] * divide_up(dims[1], ROI_CHANNEL_RUN));
    return;
  }
  if (kernel->formula.kind == FORMULA_GATHER || kernel->formula.kind == FORMULA_SCATTER) {
    const int64_t length = run_length(kernel);
    const run_copy_t job = {kernel, length, shape_elements(&kernel->out.shape) / length,
                            divide_up(TASK_ELEMENTS, length)};
    if (length > 1) {
      workers_run(workers, copy_runs, &job, divide_up(job.runs, job.task_runs));
      return;
    }
  }
  if (kernel->formula.kind == FORMULA_YUV) {
    workers_run(workers, yuv_task, kernel, dims[0]);
    return;
  }
  workers_run(workers, formula_task, kernel,
              divide_up(shape_elements(&kernel->out.shape), TASK_ELEMENTS));
}
