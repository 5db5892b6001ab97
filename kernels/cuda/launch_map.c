/* Launches of the elementwise kernels. */
#include "kernels/cuda/cuda_backend.h"

bool view_moves_in_groups(const view_t *view) {
  int inner = view->shape.rank - 1;
  if (!view->data) return true;
  if (!dtype_is_narrow_float(view->dtype)) return false;
  if (view->strides[inner] == 0) return true;
  for (int axis = 0; axis < inner; axis++) {
    if (view->shape.dims[axis] > 1 && view->strides[axis] % CHANNEL_GROUP) return false;
  }
  return view->strides[inner] == 1 && (uintptr_t)view->data % 16 == 0;
}

static bool is_plain_copy(const kernel_t *kernel) {
  return kernel->kind == KERNEL_MAP && kernel->map.op == MAP_COPY &&
         epilogue_is_identity(&kernel->epilogue);
}

/* A plain copy of scattered elements is left to copy_floats, whose threads read adjacent ones. */
static bool suits_vector_kernel(const kernel_t *kernel, const view_t *operands, int count) {
  const shape_t *shape = &operands[0].shape;
  bool suits = shape->dims[shape->rank - 1] % CHANNEL_GROUP == 0 && view_moves_in_groups(operands);
  for (int k = 1; k < count; k++) {
    suits &= !operands[k].data || dtype_is_narrow_float(operands[k].dtype);
    suits &= !is_plain_copy(kernel) || view_moves_in_groups(&operands[k]);
  }
  if (kernel->kind == KERNEL_MAP) return suits && map_is_common(kernel->map.op);
  for (int i = 0; i < kernel->chain.length; i++) {
    suits &= map_is_common(kernel->chain.links[i].map.op);
  }
  return suits;
}

/* A step along the innermost axis covers `width` elements. */
static strided_operands_t strided_operands(const view_t *operands, int count, int width) {
  const shape_t *shape = &operands[0].shape;
  const int inner = shape->rank - 1;
  strided_operands_t views = {.rank = shape->rank,
                              .count = (uint32_t)(shape_elements(shape) / width)};
  for (int k = 0; k < count; k++) {
    views.data[k] = operands[k].data;
    views.dtypes[k] = operands[k].dtype;
    views.is_vector[k] = operands[k].strides[inner] == 1 && view_moves_in_groups(&operands[k]);
    for (int axis = 0; axis <= inner; axis++) {
      views.strides[k][axis] = operands[k].strides[inner - axis];
    }
  }
  for (int axis = 0; axis <= inner; axis++) {
    views.dims[axis] = divisor_of(shape->dims[inner - axis] / (axis ? 1 : width));
  }
  return views;
}

/* The input is adjacent along `axis`. */
static pipeline_status_t launch_transpose(launcher_t *launcher, const kernel_t *kernel,
                                          view_t *operands, int axis, pipeline_error_t *error) {
  const int inner = operands->shape.rank - 1;
  const int32_t extents[] = {operands->shape.dims[inner], operands->shape.dims[axis]};
  for (view_t *view = operands; view < operands + 2; view++) {
    const int32_t stride = view->strides[axis];
    view->shape.dims[axis] = view->shape.dims[inner - 1];
    view->strides[axis] = view->strides[inner - 1];
    view->strides[inner - 1] = stride;
    for (int i = 0; i < 2; i++) {
      view->shape.dims[inner - i] = (int32_t)divide_up(extents[i], TRANSPOSE_SIDE);
    }
  }
  const tiled_copy_arguments_t arguments = {
      strided_operands(operands, 2, 1), {extents[0], extents[1]}, kernel->epilogue};
  return launch_threads(launcher, functions_of(launcher)->transpose_floats,
                        (int64_t)arguments.tiles.count * BLOCK_THREADS, BLOCK_THREADS, &arguments,
                        sizeof arguments, error);
}

static pipeline_status_t launch_row_copy(launcher_t *launcher, view_t *operands,
                                         pipeline_error_t *error) {
  int32_t *length = &operands->shape.dims[operands->shape.rank - 1];
  const int32_t extent = *length;
  *length = (int32_t)divide_up(extent, ROW_RUN);
  const tiled_copy_arguments_t arguments = {strided_operands(operands, 2, 1), {extent}};
  return launch_threads(launcher, functions_of(launcher)->copy_rows,
                        (int64_t)arguments.tiles.count * WARP, BLOCK_THREADS, &arguments,
                        sizeof arguments, error);
}

static pipeline_status_t launch_copy(launcher_t *launcher, view_t *operands,
                                     pipeline_error_t *error) {
  shape_t *shape = &operands->shape;
  if (shape->dims[shape->rank - 1] >= ROW_RUN / 4) {
    return launch_row_copy(launcher, operands, error);
  }
  const uint32_t elements = (uint32_t)shape_elements(shape);
  const int32_t part = shape->dims[0] = (int32_t)divide_up(shape->dims[0], COPY_RUN);
  const copy_arguments_t arguments = {
      strided_operands(operands, 2, 1),
      {part * operands[0].strides[0], part * operands[1].strides[0]},
      elements};
  return launch_threads(launcher, functions_of(launcher)->copy_floats, arguments.views.count,
                        BLOCK_THREADS, &arguments, sizeof arguments, error);
}

pipeline_status_t launch_map(launcher_t *launcher, const kernel_t *kernel,
                             pipeline_error_t *error) {
  const cuda_functions_t *functions = functions_of(launcher);
  view_t operands[1 + KERNEL_INPUTS];
  const int count = kernel_map_operands(kernel, operands);
  const int transposed = kernel_transposed_axis(kernel, operands);
  if (transposed >= 0) return launch_transpose(launcher, kernel, operands, transposed, error);
  const bool grouped = suits_vector_kernel(kernel, operands, count);
  const strided_operands_t views = strided_operands(operands, count, grouped ? CHANNEL_GROUP : 1);
  if (kernel->kind == KERNEL_CHAIN) {
    const chain_arguments_t arguments = {views, kernel->chain};
    return launch_threads(launcher, grouped ? functions->chain_groups : functions->chain_elements,
                          views.count, BLOCK_THREADS, &arguments, sizeof arguments, error);
  }
  if (!grouped && is_plain_copy(kernel) && operands[1].data &&
      dtype_is_narrow_float(operands[0].dtype) && dtype_is_narrow_float(operands[1].dtype)) {
    return launch_copy(launcher, operands, error);
  }
  const map_arguments_t arguments = {views, kernel->map, kernel->epilogue};
  return launch_threads(launcher, grouped ? functions->map_groups : functions->map_elements,
                        views.count, BLOCK_THREADS, &arguments, sizeof arguments, error);
}

/* Divides a stride by `width`, and returns whether that was exact. */
static bool count_in_words(int32_t *stride, int32_t width) {
  const bool exact = *stride % width == 0;
  *stride /= width;
  return exact;
}

/* A gather of whole rows, such as embeddings, moves them as 64-bit words where they are aligned.
 * Returns whether it does. */
static bool widen_gather(formula_arguments_t *arguments) {
  formula_arguments_t wide = *arguments;
  const int inner = wide.out.shape.rank - 1;
  const int32_t width = (int32_t)(sizeof(int64_t) / dtype_bytes(wide.out.dtype));
  if (inner < 0 || wide.out.dtype != wide.in[0].dtype || wide.in[1].strides[inner]) return false;
  bool suits = count_in_words(&wide.in[1].shape.dims[inner], width);
  for (int k = 0; k < 2; k++) {
    view_t *view = k ? &wide.in[0] : &wide.out;
    suits &= view->strides[inner] == 1 && (uintptr_t)view->data % sizeof(int64_t) == 0;
    for (int axis = 0; axis < inner; axis++) suits &= count_in_words(&view->strides[axis], width);
    view->shape = wide.in[1].shape;
    view->dtype = DTYPE_I64;
  }
  lookup_t *lookup = &wide.formula.lookup;
  for (int k = 0; k < lookup->count; k++) suits &= count_in_words(&lookup->strides[k], width);
  wide.count /= width;
  if (suits) *arguments = wide;
  return suits;
}

static pipeline_status_t launch_gather(launcher_t *launcher, formula_arguments_t *arguments,
                                       pipeline_error_t *error) {
  const shape_t *shape = &arguments->out.shape;
  const int32_t words = widen_gather(arguments) ? shape->dims[shape->rank - 1] : 0;
  const bool by_rows = words >= WARP / 2;
  const cuda_functions_t *functions = functions_of(launcher);
  if (by_rows) arguments->count = (uint32_t)(arguments->count / words * divide_up(words, ROW_RUN));
  return launch_threads(launcher, by_rows ? functions->gather_rows : functions->formula,
                        (int64_t)arguments->count * (by_rows ? WARP : 1), BLOCK_THREADS, arguments,
                        sizeof *arguments, error);
}

pipeline_status_t launch_formula(launcher_t *launcher, const kernel_t *kernel,
                                 pipeline_error_t *error) {
  formula_arguments_t arguments = {.out = kernel->out,
                                   .count = (uint32_t)shape_elements(&kernel->out.shape),
                                   .formula = kernel->formula};
  memcpy(arguments.in, kernel->in, sizeof arguments.in);
  if (kernel->formula.kind == FORMULA_GATHER) return launch_gather(launcher, &arguments, error);
  const cuda_functions_t *functions = functions_of(launcher);
  const bool marks = kernel->formula.kind == FORMULA_MARK;
  CUfunction function = marks                                 ? functions->mark
                        : kernel->formula.kind == FORMULA_YUV ? functions->yuv
                                                              : functions->formula;
  return launch_threads(launcher, function, (int64_t)arguments.count * (marks ? WARP : 1),
                        BLOCK_THREADS, &arguments, sizeof arguments, error);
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
