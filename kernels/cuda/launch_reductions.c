/* Launches of the kernels that combine many values into one. How a launch divides a sum among
 * threads depends on one item's shape, never on the batch, so that the batch changes no result. */
#include "kernels/cuda/cuda_backend.h"

pipeline_status_t launch_reduce(launcher_t *launcher, const kernel_t *kernel,
                                pipeline_error_t *error) {
  const shape_t *shape = &kernel->in[0].shape;
  reduce_arguments_t arguments = {
      .in = kernel->in[0],
      .out = kernel->out,
      .outputs = (int32_t)shape_elements(&kernel->out.shape),
      .count = (int32_t)shape_span(shape, kernel->out.shape.rank, shape->rank),
      .reduction = kernel->reduction,
      .epilogue = kernel->epilogue,
  };
  const cuda_functions_t *functions = functions_of(launcher);
  const bool floats = dtype_is_float(kernel->out.dtype);
  arguments.lanes = floats && arguments.count < WARP ? 1 : WARP;
  return launch_threads(launcher, floats ? functions->reduce : functions->reduce_integers,
                        (int64_t)arguments.outputs * arguments.lanes, BLOCK_THREADS, &arguments,
                        sizeof arguments, error);
}

pipeline_status_t launch_top(launcher_t *launcher, const kernel_t *kernel,
                             pipeline_error_t *error) {
  const shape_t *shape = &kernel->out.shape;
  const int last = shape->rank - 1;
  const top_arguments_t arguments = {
      .in = kernel->in[0],
      .out = kernel->out.data,
      .lines = (uint32_t)shape_span(shape, 0, last),
      .length = kernel->in[0].shape.dims[last],
      .picks = shape->dims[last],
      .largest_first = kernel->largest_first,
  };
  const cuda_functions_t *functions = functions_of(launcher);
  const int64_t lines = arguments.lines;
  if (arguments.picks == 1) {
    return launch_threads(launcher, functions->top_one, lines * WARP, BLOCK_THREADS, &arguments,
                          sizeof arguments, error);
  }
  return launch_threads(launcher, functions->top_several, lines * TOP_THREADS, TOP_THREADS,
                        &arguments, sizeof arguments, error);
}

pipeline_status_t launch_suppression(launcher_t *launcher, const kernel_t *kernel,
                                     pipeline_error_t *error) {
  suppression_arguments_t arguments = {.out = kernel->out, .rules = kernel->suppression};
  memcpy(arguments.in, kernel->in, sizeof arguments.in);
  return launch_threads(launcher, functions_of(launcher)->suppression,
                        shape_span(&kernel->out.shape, 0, 2) * TEAM_THREADS, TEAM_THREADS,
                        &arguments, sizeof arguments, error);
}

/* At most `summed` of the rows are added up. A lane takes about four, if there are threads enough.
 */
static thread_rows_t thread_rows(int64_t groups, int64_t count, int64_t summed) {
  const int64_t most = min_int(min_int(WARP, count / CHANNEL_GROUP), divide_up(summed, 2) - 1);
  int32_t shift = 0;
  while (2 << shift <= most) shift++;
  return (thread_rows_t){divisor_of(groups), (int32_t)count, shift};
}

pipeline_status_t launch_channel_sums(launcher_t *launcher, const kernel_t *kernel,
                                      pipeline_error_t *error) {
  enum { MOST_GROUPS = 16, PIXELS_A_THREAD = 8 };
  const int32_t *dims = kernel->out.shape.dims;
  const int64_t groups = divide_up(dims[2], CHANNEL_GROUP);
  const int64_t across = min_int(groups, MOST_GROUPS);
  const int64_t run_pixels = divide_up(shape_span(&kernel->in[0].shape, 1, 3), dims[1]);
  const int64_t rows =
      clamp_int(divide_up(run_pixels, PIXELS_A_THREAD), CHANNEL_GROUP, SUMS_THREADS / across);
  const channel_sums_arguments_t arguments = {image_of(&kernel->in[0]),
                                              kernel->out.data,
                                              kernel->out.strides[1],
                                              divisor_of(dims[1]),
                                              kernel->out.dtype,
                                              kernel->epilogue,
                                              thread_rows(across, rows, rows),
                                              (int32_t)run_pixels};
  cuda_launch_t launch = {
      .function = functions_of(launcher)->channel_sums[kernel->in[0].dtype],
      .grid = {dims[0] * dims[1], (unsigned)divide_up(groups, across)},
      .block = {WARP, (unsigned)divide_up(across * rows, WARP)},
      .argument = &arguments,
  };
  return launch_part(launcher, &launch, sizeof arguments, error);
}

gate_layers_t gate_layers_of(const series_t *series, int64_t pixels, int64_t terms) {
  const int64_t groups = divide_up(series->channels, CHANNEL_GROUP);
  return (gate_layers_t){
      .weights = series->gate.weights,
      .bias = series->gate.bias,
      .rows = thread_rows(groups, GATE_THREADS / groups, max_int(terms, series->gate_units)),
      .channels = series->channels,
      .units = series->gate_units,
      .mean_scale = 1 / (float)pixels,
      .hidden = series->gate_hidden,
      .epilogue = series->gate.epilogue,
  };
}

pipeline_status_t launch_gate(launcher_t *launcher, const kernel_t *kernel,
                              pipeline_error_t *error) {
  enum { LARGE_IMAGE = 8192 };
  const cuda_device_t *gpu = gpu_of(launcher);
  const int32_t *dims = kernel->in[0].shape.dims;
  const dtype_t dtype = kernel->in[0].dtype;
  const series_t alone = {.gate = {kernel->in[1].data, kernel->in[2].data, kernel->epilogue},
                          .gate_hidden = kernel->gate_hidden,
                          .gate_units = kernel->in[1].shape.dims[1],
                          .channels = dims[3]};
  gate_arguments_t arguments = {
      .in = image_of(&kernel->in[0]),
      .out = image_of(&kernel->out),
      .sums = kernel->in[3].data,
      .pixels = dims[1] * dims[2],
      .runs = kernel->in[3].shape.dims[1],
      .gives_factors = kernel->gives_factors,
  };
  gate_layers_t *layers = &arguments.layers;
  *layers =
      gate_layers_of(&alone, arguments.pixels, arguments.sums ? arguments.runs : arguments.pixels);
  const int64_t blocks =
      kernel->gives_factors ? 0 : own_blocks(launcher, arguments.pixels >= LARGE_IMAGE ? 2 : 1);
  const int64_t slices =
      clamp_int(blocks / dims[0], 1, divide_up(arguments.pixels, (int64_t)layers->rows.count * 2));
  arguments.slices = divisor_of(slices);
  const int64_t channels = round_up(dims[3], CHANNEL_GROUP);
  const int64_t working_bytes =
      ((int64_t)GATE_THREADS * PARTIAL_FLOATS + 2 * channels + layers->units) * sizeof(float);
  const int64_t layer_bytes = channels * layers->units * dtype_bytes(dtype);
  layers->staged =
      (int32_t)min_int(2, (gpu->shared_bytes - ALL_MARKS - working_bytes) / layer_bytes);
  cuda_launch_t launch = {
      .function = functions_of(launcher)->gate[dtype],
      .grid = {(unsigned)(dims[0] * slices)},
      .block = {GATE_THREADS},
      .shared_bytes = working_bytes + layers->staged * layer_bytes,
      .argument = &arguments,
  };
  return launch_part(launcher, &launch, sizeof arguments, error);
}

/* Whole groups may be read and written only where the last one is whole, or has padding to spare.
 */
static bool rows_move_in_groups(const view_t *rows) {
  const int32_t columns = rows->shape.dims[rows->shape.rank - 1];
  const bool padded = rows->shape.rank == 2 && rows->shape.dims[0] > 1;
  return view_moves_in_groups(rows) && (padded || columns % CHANNEL_GROUP == 0);
}

static bool rows_can_be_held(const kernel_t *kernel) {
  if (kernel->kind == KERNEL_LAYER_NORM && kernel->in[0].shape.dims[1] % CHANNEL_GROUP) {
    return false;
  }
  for (int i = 0; i < KERNEL_INPUTS; i++) {
    if (kernel->in[i].data && !rows_move_in_groups(&kernel->in[i])) return false;
  }
  return kernel->in[0].shape.dims[1] <= BLOCK_THREADS * ROW_GROUPS * CHANNEL_GROUP &&
         kernel->in[0].strides[1] == 1 &&
         (kernel->kind == KERNEL_ARGMAX || rows_move_in_groups(&kernel->out));
}

/* Few enough that each has about `each` elements. */
static unsigned threads_for_row(int32_t columns, int32_t each) {
  enum { LONG_ROW = WARP * ROW_GROUPS * CHANNEL_GROUP };
  if (columns > LONG_ROW) return BLOCK_THREADS;
  int32_t threads = 1;
  while (threads < WARP && threads * each < columns) threads *= 2;
  return threads;
}

static const CUfunction *held_layer_norm(const cuda_functions_t *functions, int64_t columns,
                                         unsigned threads) {
  const int64_t groups = divide_up(columns, (int64_t)threads * CHANNEL_GROUP);
  return groups <= 2   ? functions->layer_norm_2
         : groups == 3 ? functions->layer_norm_3
                       : functions->layer_norm_4;
}

pipeline_status_t launch_rows(launcher_t *launcher, const kernel_t *kernel,
                              pipeline_error_t *error) {
  const bool held = rows_can_be_held(kernel);
  const view_t *in = &kernel->in[0];
  const cuda_functions_t *functions = functions_of(launcher);
  const CUfunction *function = held ? functions->held_softmax : functions->softmax;
  rows_arguments_t arguments = {
      .in = in->data,
      .gain = kernel->in[1].data,
      .offset = kernel->in[2].data,
      .out = kernel->out.data,
      .in_pitch = in->strides[0],
      .out_pitch = kernel->out.strides[0],
      .rows = in->shape.dims[0],
      .columns = in->shape.dims[1],
  };
  const bool of_partials = kernel->kind == KERNEL_ARGMAX && kernel->of_partials;
  const unsigned threads =
      of_partials ? WARP : threads_for_row(arguments.columns, held ? 3 * CHANNEL_GROUP : 4);
  if (kernel->kind == KERNEL_LAYER_NORM) {
    function =
        held ? held_layer_norm(functions, arguments.columns, threads) : functions->layer_norm;
    arguments.inverse_columns = 1 / (float)arguments.columns;
    arguments.factors_are_weights = kernel->factors_are_weights;
    arguments.epsilon = kernel->epsilon;
  } else if (kernel->kind == KERNEL_ARGMAX) {
    function = held ? functions->held_argmax : functions->argmax;
    arguments.softmax_first = kernel->softmax_first;
    arguments.gives_both = kernel->out.shape.dims[1] == ARGMAX_FIELDS;
  } else {
    arguments.logarithm = kernel->logarithm;
  }
  unsigned rows = BLOCK_THREADS / threads;
  cuda_launch_t launch = {of_partials ? functions->argmax_of_partials : function[in->dtype],
                          {(unsigned)divide_up(arguments.rows, rows)},
                          {threads, rows},
                          0,
                          &arguments};
  return launch_part(launcher, &launch, sizeof arguments, error);
}
