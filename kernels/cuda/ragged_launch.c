/* Runs the same kernel over several shapes in one launch. Each part is described as if it were
 * alone, on its share of the GPU, and the launch gives each its own run of blocks. */
#include "kernels/cuda/cuda_backend.h"

struct ragged_launch {
  double share; /* The fraction of the GPU for the part that is being described. */
  size_t parts;
  bool can_overlap;
  int variant;
  cuda_launch_t launch;
  size_t count;
  struct {
    uint32_t ends[RAGGED_PARTS];
    _Alignas(tensor_map_t) char room[RAGGED_PARTS * RAGGED_ARGUMENT_BYTES];
  } argument;
};

/* Shares are rounded up, so that no small part ends late, and a block is set aside for each so that
 * they still fit. */
int64_t own_blocks(const launcher_t *launcher, int64_t each) {
  const struct ragged_launch *ragged = launcher->ragged;
  const double all = (double)(gpu_of(launcher)->multiprocessors * each >> launcher->takes_half);
  return (int64_t)(ragged ? fmax(all - (double)ragged->parts, 0) * ragged->share + 1 : all);
}

int *ragged_variant(const launcher_t *launcher) {
  return &launcher->ragged->variant;
}

/* No part depends on another, so those that need launches of their own still run side by side. */
static pipeline_status_t launch_some(launcher_t *launcher, const cuda_launch_t *launch,
                                     pipeline_error_t *error) {
  const pipeline_status_t status = launch_whole(launcher, launch, error);
  launcher->overlaps |= launcher->ragged && launcher->ragged->can_overlap;
  return status;
}

static pipeline_status_t flush(launcher_t *launcher, pipeline_error_t *error) {
  struct ragged_launch *ragged = launcher->ragged;
  const size_t count = ragged->count;
  if (!count) return PIPELINE_OK;
  cuda_launch_t launch = ragged->launch;
  ragged->count = 0;
  launch.argument = ragged->argument.room;
  if (count > 1) {
    for (size_t i = count; i < RAGGED_PARTS; i++) ragged->argument.ends[i] = launch.grid[0];
    launch.function = ragged_twin(functions_of(launcher), launch.function);
    launch.argument = &ragged->argument;
  }
  return launch_some(launcher, &launch, error);
}

static bool can_add_part(const struct ragged_launch *ragged, const cuda_launch_t *launch) {
  const cuda_launch_t *whole = &ragged->launch;
  return ragged->count && whole->function == launch->function &&
         whole->grid[1] == launch->grid[1] && whole->block[0] == launch->block[0] &&
         whole->cluster == launch->cluster &&
         (int64_t)whole->grid[0] + launch->grid[0] <= INT32_MAX;
}

pipeline_status_t launch_part(launcher_t *launcher, const cuda_launch_t *launch,
                              size_t argument_bytes, pipeline_error_t *error) {
  struct ragged_launch *ragged = launcher->ragged;
  const bool joins = ragged && can_add_part(ragged, launch);
  if (!joins && !(ragged && ragged_twin(functions_of(launcher), launch->function))) {
    return launch_some(launcher, launch, error);
  }
  const pipeline_status_t status = joins ? PIPELINE_OK : flush(launcher, error);
  cuda_launch_t *whole = &ragged->launch;
  if (ragged->count) {
    whole->grid[0] += launch->grid[0];
    whole->block[1] = (unsigned)max_int(whole->block[1], launch->block[1]);
    whole->shared_bytes = (unsigned)max_int(whole->shared_bytes, launch->shared_bytes);
  } else {
    *whole = *launch;
  }
  memcpy(ragged->argument.room + ragged->count * argument_bytes, launch->argument, argument_bytes);
  ragged->argument.ends[ragged->count++] = whole->grid[0];
  return status;
}

pipeline_status_t launch_parts(launcher_t *launcher, cuda_kernel_t *describe,
                               const kernel_t *kernels, size_t count, pipeline_error_t *error) {
  struct ragged_launch ragged; /* Too large to clear for each launch. */
  ragged.count = 0;
  ragged.parts = count;
  ragged.variant = -1;
  ragged.can_overlap = kernel_can_overlap(kernels);
  const bool overlapped = launcher->overlaps;
  double elements = 0;
  for (size_t i = 0; i < count; i++) elements += (double)shape_elements(&kernels[i].out.shape);
  pipeline_status_t status = PIPELINE_OK;
  launcher->ragged = &ragged;
  for (size_t i = 0; i < count && !status; i++) {
    ragged.share = (double)shape_elements(&kernels[i].out.shape) / elements;
    status = describe(launcher, &kernels[i], error);
  }
  if (!status) status = flush(launcher, error);
  launcher->ragged = NULL;
  launcher->overlaps = overlapped;
  return status;
}
