/* Steps that follow one another in the same scope form a stage. A stage takes its items a chunk at
 * a time through all its steps, and tensors that do not leave it are freed after each chunk, so
 * memory does not grow with the number of items. */
#include "base/numbers.h"
#include "base/trace.h"
#include "pipeline/steps/step.h"
#include "pipeline/tensors.h"

enum { CHUNK_ITEMS = 64 };

/* Gives skipped items their `else`, and lists those that the step must run for. */
static size_t select_items(request_t *request, const step_t *step, size_t first, size_t end,
                           size_t *items) {
  size_t count = 0;
  for (size_t item = first; item < end; item++) {
    bool runs = request_holds(request, &step->when, step->scope, item);
    if (!runs && step->otherwise) {
      *request_cell(request, step->outputs, step->scope, item) =
          *request_cell(request, step->otherwise, step->scope, item);
    }
    for (size_t i = 0; i < step->input_count && runs; i++) {
      runs = request_cell(request, step->inputs[i], step->scope, item)->kind != KIND_NULL;
    }
    if (runs) items[count++] = item;
  }
  return count;
}

static pipeline_status_t run_each(request_t *request, const step_t *step, const size_t *items,
                                  size_t count, pipeline_error_t *error) {
  pipeline_status_t status = PIPELINE_OK;
  for (size_t k = 0; k < count && !status; k++) {
    step_call_t call = {
        .request = request, .step = step, .settings = step->settings, .item = items[k]};
    for (size_t i = 0; i < step->input_count; i++) {
      call.in[i] = request_cell(request, step->inputs[i], step->scope, call.item);
    }
    if (!step->type->makes_set)
      call.out = request_cell(request, step->outputs, step->scope, call.item);
    status = step->type->run(&call, error);
  }
  return status;
}

static pipeline_status_t fetch_outputs(request_t *request, const step_t *step, size_t first,
                                       size_t end, pipeline_error_t *error) {
  pipeline_status_t status = PIPELINE_OK;
  for (size_t i = 0; i < step->output_count && !status; i++) {
    const slot_t *slot = &step->outputs[i];
    if (slot->kind != KIND_TENSOR || !request_needs_on_host(request, slot)) continue;
    tensor_cell_t *tensors[CHUNK_ITEMS];
    size_t count = 0;
    for (size_t item = first; item < end; item++) {
      const cell_t *cell = request_cell(request, slot, step->scope, item);
      if (cell->kind == KIND_TENSOR) tensors[count++] = cell->tensor;
    }
    status = tensors_fetch(request, tensors, count, error);
  }
  return status;
}

static pipeline_status_t run_step(request_t *request, const step_t *step, size_t first, size_t end,
                                  pipeline_error_t *error) {
  const double start = monotonic_seconds();
  trace_begin(TRACE_STEP, step->name);
  size_t items[CHUNK_ITEMS];
  size_t count = select_items(request, step, first, end, items);
  pipeline_status_t status =
      (step->model ? model_step_run : run_each)(request, step, items, count, error);
  if (status == PIPELINE_OK) status = fetch_outputs(request, step, first, end, error);
  trace_end();
  request->records[step->position].seconds += monotonic_seconds() - start;
  return status == PIPELINE_OK ? status : error_prefix(error, status, "step '%s'", step->name);
}

/* An `else` that is a tensor may be sampled or fetched into the chunk's memory, so it counts too.
 */
static bool tensors_stay_within(const definition_t *definition, size_t first, size_t end) {
  for (size_t position = first; position < end; position++) {
    const step_t *step = definition->steps[position];
    if (step->otherwise && step->otherwise->kind == KIND_TENSOR) return false;
    for (size_t i = 0; i < step->output_count; i++) {
      if (step->outputs[i].kind == KIND_TENSOR && step->outputs[i].last_reader >= end) return false;
    }
  }
  return true;
}

static pipeline_status_t run_stage(request_t *request, size_t first, size_t end,
                                   pipeline_error_t *error) {
  step_t *const *steps = request->definition->steps;
  const size_t items = request->sets[steps[first]->scope->index].count;
  const bool frees = tensors_stay_within(request->definition, first, end);
  const size_t edges_top = request->lane->edges.top;
  arena_t chunk = {0};
  request->downloads = frees ? &chunk : &request->arena;
  pipeline_status_t status = PIPELINE_OK;
  for (size_t item = 0; item < items && !status; item += CHUNK_ITEMS) {
    for (size_t position = first; position < end && !status; position++) {
      status = run_step(request, steps[position], item, min_int(item + CHUNK_ITEMS, items), error);
    }
    arena_clear(&chunk);
    if (frees) request->lane->edges.top = edges_top;
  }
  request->downloads = &request->arena;
  return status;
}

pipeline_status_t request_run_steps(request_t *request, pipeline_error_t *error) {
  const definition_t *definition = request->definition;
  pipeline_status_t status = PIPELINE_OK;
  for (size_t first = 0, end = 0; first < definition->step_count && !status; first = end) {
    while (end < definition->step_count &&
           definition->steps[end]->scope == definition->steps[first]->scope)
      end++;
    status = run_stage(request, first, end, error);
  }
  return status;
}
