/* Launches of the elementwise kernels. */
#include "kernels/cuda/cuda_backend.h"

static bool is_narrow_float(dtype_t dtype) {
  return dtype == DTYPE_F32 || dtype == DTYPE_F16;
}

bool view_moves_in_groups(const view_t *view) {
  int inner = view->shape.rank - 1;
  if (!view->data) return true;
  if (!is_narrow_float(view->dtype)) return false;
  if (view->strides[inner] == 0) return true;
  for (int axis = 0; axis < inner; axis++) {
    if (view->shape.dims[axis] > 1 && view->strides[axis] % CHANNEL_GROUP) return false;
  }
  return view->strides[inner] == 1 && (uintptr_t)view->data % 16 == 0;
}

pipeline_status_t launch_map(launcher_t *launcher, const kernel_t *kernel,
                             pipeline_error_t *error) {
  view_t operands[1 + MAP_INPUTS];
  int count = kernel_map_operands(kernel, operands);
  const shape_t *shape = &operands[0].shape;
  const int inner = shape->rank - 1;

  map_arguments_t arguments = {
      .rank = shape->rank, .map = kernel->map, .epilogue = kernel->epilogue};
  bool grouped = map_is_common(kernel->map.op) && shape->dims[inner] % CHANNEL_GROUP == 0;
  for (int k = 0; k < count; k++) {
    grouped = grouped && view_moves_in_groups(&operands[k]);
    arguments.data[k] = operands[k].data;
    arguments.dtypes[k] = operands[k].dtype;
    for (int axis = 0; axis <= inner; axis++) {
      arguments.strides[k][axis] = operands[k].strides[inner - axis];
    }
  }
  int width = grouped ? CHANNEL_GROUP : 1;
  for (int axis = 0; axis <= inner; axis++) {
    arguments.dims[axis] = divisor_of(shape->dims[inner - axis] / (axis ? 1 : width));
  }
  arguments.count = (uint32_t)(shape_elements(shape) / width);
  const cuda_functions_t *functions = functions_of(launcher);
  if (!grouped && kernel->map.op == MAP_COPY && epilogue_is_identity(&kernel->epilogue) &&
      operands[1].data && is_narrow_float(operands[0].dtype) &&
      is_narrow_float(operands[1].dtype)) {
    return launch_threads(launcher, functions->copy_floats, divide_up(arguments.count, COPY_RUN),
                          BLOCK_THREADS, &arguments, sizeof arguments, error);
  }
  return launch_threads(launcher, grouped ? functions->map_groups : functions->map_elements,
                        arguments.count, BLOCK_THREADS, &arguments, sizeof arguments, error);
}

pipeline_status_t launch_formula(launcher_t *launcher, const kernel_t *kernel,
                                 pipeline_error_t *error) {
  formula_arguments_t arguments = {.out = kernel->out,
                                   .count = (uint32_t)shape_elements(&kernel->out.shape),
                                   .formula = kernel->formula};
  memcpy(arguments.in, kernel->in, sizeof arguments.in);
  const cuda_functions_t *functions = functions_of(launcher);
  const bool marks = kernel->formula.kind == FORMULA_MARK;
  return launch_threads(launcher, marks ? functions->mark : functions->formula,
                        (int64_t)arguments.count * (marks ? WARP : 1), BLOCK_THREADS, &arguments,
                        sizeof arguments, error);
}

/* The bytes travel as kernel parameters, so that a graph holds them and reads no host memory. */
pipeline_status_t launch_literal(launcher_t *launcher, const kernel_t *kernel,
                                 pipeline_error_t *error) {
  int64_t bytes = shape_elements(&kernel->out.shape) * (int64_t)dtype_bytes(kernel->out.dtype);
  pipeline_status_t status = PIPELINE_OK;
  for (int64_t first = 0; first < bytes && !status; first += LITERAL_BYTES) {
    literal_arguments_t arguments = {.out = (uint8_t *)kernel->out.data + first,
                                     .count = (uint32_t)min_int(LITERAL_BYTES, bytes - first)};
    memcpy(arguments.bytes, (const char *)kernel->literal + first, arguments.count);
    status = launch_threads(launcher, functions_of(launcher)->write_literal, 1, BLOCK_THREADS,
                            &arguments, sizeof arguments, error);
  }
  return status;
}
