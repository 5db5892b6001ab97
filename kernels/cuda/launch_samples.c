/* Launches of KERNEL_SAMPLE. The jobs of several kernels are packed into as few launches as hold
 * them. */
#include "kernels/cuda/cuda_backend.h"

typedef struct packing {
  CUfunction function;
  sample_arguments_t arguments;
  int32_t jobs;
  int32_t targets;
  int64_t most_pixels;
} packing_t;

static pipeline_status_t flush(launcher_t *launcher, packing_t *packing, pipeline_error_t *error) {
  const cuda_launch_t launch = {
      .function = packing->function,
      .grid = {(unsigned)divide_up(packing->most_pixels, (int64_t)BLOCK_THREADS * SAMPLE_RUN),
               packing->jobs},
      .block = {BLOCK_THREADS},
      .argument = &packing->arguments,
  };
  packing->jobs = packing->targets = 0;
  packing->most_pixels = 0;
  return launch_whole(launcher, &launch, error);
}

static CUfunction function_for(const cuda_functions_t *functions, const kernel_t *kernel) {
  const CUfunction by_sampler[SAMPLER_COUNT][2] = {
      [SAMPLER_BILINEAR] = {functions->sample, functions->sample_gray},
      [SAMPLER_BICUBIC] = {functions->sample_bicubic, functions->sample_bicubic_gray},
      [SAMPLER_OPENCV_LINEAR] = {functions->sample_opencv, functions->sample_opencv_gray},
      [SAMPLER_PILLOW_BILINEAR] = {functions->sample_pillow, functions->sample_pillow_gray},
  };
  const bool gray = kernel->out.shape.dims[1] == 1;
  return by_sampler[kernel->sample.sampler][gray];
}

static bool has_room_for(const packing_t *packing, const kernel_t *kernel, CUfunction function) {
  const normalization_t *own = &packing->arguments.normalization;
  const normalization_t *other = &kernel->sample.normalization;
  bool alike = packing->function == function && packing->arguments.dtype == kernel->out.dtype;
  for (int c = 0; c < SAMPLE_CHANNELS; c++) {
    alike &= own->scale[c] == other->scale[c] && own->shift[c] == other->shift[c] &&
             own->padding[c] == other->padding[c];
  }
  return !packing->jobs || (alike && packing->jobs < SAMPLE_JOBS);
}

/* Returns how many of the jobs from `first` on it took. */
static int32_t pack(packing_t *packing, const kernel_t *kernel, int32_t first) {
  sample_arguments_t *arguments = &packing->arguments;
  const int32_t *dims = kernel->out.shape.dims;
  const int32_t count = (int32_t)min_int(SAMPLE_JOBS - packing->jobs, dims[0] - first);
  sample_target_t *target = &arguments->targets[packing->targets];
  *target = (sample_target_t){view_rows(&kernel->out, first, count).data, .height = dims[2],
                              divisor_of(dims[3]), packing->jobs};
  memcpy(target->strides, kernel->out.strides, sizeof target->strides);
  memcpy(arguments->jobs + packing->jobs, kernel->sample.jobs + first,
         count * sizeof(sample_job_t));
  memset(arguments->target_of_job + packing->jobs, packing->targets++, count);
  arguments->normalization = kernel->sample.normalization;
  arguments->dtype = kernel->out.dtype;
  packing->jobs += count;
  packing->most_pixels = max_int(packing->most_pixels, shape_span(&kernel->out.shape, 2, 4));
  return count;
}

pipeline_status_t launch_samples(launcher_t *launcher, const kernel_t *kernels, size_t count,
                                 pipeline_error_t *error) {
  packing_t packing = {0};
  pipeline_status_t status = PIPELINE_OK;
  for (const kernel_t *kernel = kernels; kernel < kernels + count; kernel++) {
    CUfunction function = function_for(functions_of(launcher), kernel);
    for (int32_t first = 0; first < kernel->out.shape.dims[0] && !status;) {
      if (!has_room_for(&packing, kernel, function)) status = flush(launcher, &packing, error);
      packing.function = function;
      first += pack(&packing, kernel, first);
    }
  }
  return status ? status : flush(launcher, &packing, error);
}
