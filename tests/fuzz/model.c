/* A model is imported, optimised and planned, and a small one is run. Its weights and scratch come
 * from malloc, not from the pool, so that AddressSanitizer guards them. */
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

static void plan_and_run(const program_t *program, launcher_t *launcher, uint64_t wanted) {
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
  if (succeeded(plan_build(program, launcher, &key, &plan, &error), &error) &&
      program->float_type == DTYPE_F32 && plan.scratch_bytes <= RUN_BYTES) {
    char *scratch = take_region(plan.scratch_bytes);
    succeeded(plan_launch(&plan, launcher, scratch, &error), &error);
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
    plan_and_run(&program, &launcher,
                 whole_outputs(graph) << (best ? OUTPUT_ARGMAX : OUTPUT_WHOLE));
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
