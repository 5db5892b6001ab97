/* A model is imported, optimised and planned, and a small one is run. Its weights and scratch come
 * from malloc, not from the pool, so that AddressSanitizer guards them. One whose path or shapes
 * depend on data runs in a session instead, since only that can follow it. */
#include <stdlib.h>

#include "base/numbers.h"
#include "engine/onnx/import.h"
#include "engine/passes/passes.h"
#include "engine/plan/plan.h"
#include "engine/plan/scratch_layout.h"
#include "engine/plan/weights.h"
#include "engine/runtime/runtime.h"
#include "tests/fuzz/target.h"

enum { RUN_BYTES = 256 << 10 };

static runtime_t *runtime;
static pipeline_error_t error;

/* Aligned as the pool's memory is, and zeroed. */
static char *take_region(size_t bytes) {
  void *region = NULL;
  require(posix_memalign(&region, BLOCK_ALIGNMENT, bytes) == 0);
  return memset(region, 0, bytes);
}

/* A file cannot declare an empty axis, so a free one stands for that. */
static shape_t example_shape(shape_t shape) {
  if (shape.rank < 0) return (shape_t){0};
  for (int axis = 0; axis < shape.rank; axis++) {
    if (shape.dims[axis] < 0) shape.dims[axis] = 0;
  }
  return shape;
}

/* The inputs are zeros, or one byte all over, which makes true, 0.747 and a large integer. */
static void run_in_session(const graph_t *graph, const shape_t *shapes, int byte) {
  static char elements[RUN_BYTES];
  static int64_t dims[MAX_PORTS][MAX_RANK];
  static pipeline_input_t inputs[MAX_PORTS];
  memset(elements, byte, sizeof elements);
  for (size_t i = 0; i < graph->input_count; i++) {
    const port_t *port = &graph->inputs[i];
    const size_t bytes = tensor_bytes(port->dtype, &shapes[i]);
    if (bytes > sizeof elements) return;
    for (int axis = 0; axis < shapes[i].rank; axis++) dims[i][axis] = shapes[i].dims[axis];
    inputs[i] =
        (pipeline_input_t){sizeof *inputs,   port->name, PIPELINE_INPUT_TENSOR,
                           .data = elements, bytes,      .dtype = (pipeline_dtype_t)port->dtype,
                           shapes[i].rank,   dims[i]};
  }
  const pipeline_session_options_t options = {sizeof options, "cpu"};
  const pipeline_request_t request = {sizeof request, inputs, graph->input_count,
                                      .timeout_seconds = 0.05};
  pipeline_session_t *session = NULL;
  pipeline_result_t *result = NULL;
  pipeline_status_t status = pipeline_session_open("case.onnx", &options, &session, &error);
  if (!status) status = pipeline_session_run(session, &request, &result, &error);
  if (status != PIPELINE_TIMED_OUT) succeeded(status, &error);
  pipeline_result_release(result);
  pipeline_session_release(session);
}

static void plan_and_run(const program_t *program, launcher_t *launcher, result_set_t wanted) {
  static const int64_t known[SMALL_TENSOR] = {2, 1, 0, 3};
  const graph_t *graph = program->graph;
  shape_t shapes[MAX_PORTS];
  view_t values[MAX_PORTS];
  for (size_t i = 0; i < graph->input_count; i++) {
    shapes[i] = example_shape(graph->inputs[i].shape);
    if (shape_elements(&shapes[i]) > INT32_MAX) return; /* No request can have it. */
    values[i] = view_dense((void *)known, graph->inputs[i].dtype, &shapes[i]);
  }
  plan_t plan;
  const plan_key_t key = {wanted, shapes, values};
  const bool planned = succeeded(plan_build(program, launcher, &key, &plan, &error), &error);
  if (planned && plan.stops_early) {
    run_in_session(graph, shapes, 0);
    run_in_session(graph, shapes, 0x3f);
  } else if (planned && program->float_type == DTYPE_F32 && plan.scratch_bytes <= RUN_BYTES) {
    char *scratch = take_region(plan.scratch_bytes);
    succeeded(plan_launch(&plan, launcher, &(plan_memory_t){scratch}, &error), &error);
    free(scratch);
  }
  plan_clear(&plan);
}

/* The CPU plans fp16 as a GPU would, but cannot run it. */
static void compile(graph_t *graph, model_files_t *files, bool half, bool best) {
  program_t program = {graph, .float_type = half ? DTYPE_F16 : DTYPE_F32};
  launcher_t launcher = {runtime->backend, runtime->transfers};
  size_t bytes = 0;
  if (!succeeded(graph_optimize(graph, &error), &error) || graph->refusal_count ||
      !succeeded(weights_place(graph, runtime->backend, program.float_type, &bytes, &error),
                 &error) ||
      bytes > RUN_BYTES) {
    return;
  }
  char *weights = program.weights = take_region(bytes);
  const weights_target_t target = {runtime->device, runtime->transfers, weights,
                                   program.float_type};
  if (succeeded(weights_upload(graph, files, &target, &error), &error)) {
    graph_shed_bulk(graph);
    model_files_unmap(files);
    plan_and_run(&program, &launcher, all_outputs(graph, best ? OUTPUT_ARGMAX : OUTPUT_WHOLE));
  }
  free(weights);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
  if (!runtime) require(runtime_get("cpu", &runtime, &error) == PIPELINE_OK);
  write_file("case.onnx", data, bytes);
  model_files_t files;
  graph_t *graph = NULL;
  require(model_files_open(&files, "case.onnx", &error) == PIPELINE_OK);
  if (succeeded(import_graph(&files, &graph, NULL, &error), &error)) {
    compile(graph, &files, bytes % 4 == 0, bytes % 7 == 0);
  }
  graph_destroy(graph);
  model_files_close(&files);
  return 0;
}
