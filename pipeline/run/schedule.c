/* Divides a request's steps into stages, and each stage's items into chunks. Tensors that do not
 * leave a stage are freed after each chunk, so memory does not grow with the number of items. */
#include "base/numbers.h"
#include "pipeline/run/deferred_when.h"
#include "pipeline/run/kept_answers.h"
#include "pipeline/run/tensors.h"

static pipeline_status_t run_chunk(stage_t *stage, item_range_t chunk, pipeline_error_t *error) {
  pipeline_status_t status = PIPELINE_OK;
  for (const step_t *step = stage_next_step(stage, NULL); step && !status;
       step = stage_next_step(stage, step)) {
    status = seat_check(stage->request->seat, error);
    if (status != PIPELINE_OK) break;
    deferred_when_t deferred;
    if (deferred_when_begin(stage, step, chunk, &deferred)) {
      status = deferred_when_run(&deferred, error);
      step = deferred.model;
    } else {
      status = stage_run_step(stage, step, chunk, error);
    }
  }
  return status;
}

/* An `else` that is a tensor may be sampled or fetched into the chunk's memory, so it counts too.
 */
static bool tensors_stay_within(const request_t *request, size_t first, size_t end) {
  for (size_t position = first; position < end; position++) {
    const step_t *step = request->definition->steps[position];
    if (!request_needs_step(request, position)) continue;
    if (step->otherwise && step->otherwise->kind == KIND_TENSOR) return false;
    for (const slot_t *slot = step->outputs; slot < step->outputs + step->output_count; slot++) {
      if (slot->kind == KIND_TENSOR && request_use(request, slot)->last_reader >= end) return false;
    }
  }
  return true;
}

static pipeline_status_t run_stage(request_t *request, size_t first, size_t end,
                                   pipeline_error_t *error) {
  step_t *const *steps = request->definition->steps;
  const size_t items = request->sets[steps[first]->scope->index].count;
  const size_t edges_top = request->seat->edges.top;
  stage_t stage = {request, first, end, tensors_stay_within(request, first, end)};
  pipeline_status_t status = PIPELINE_OK;
  for (size_t item = 0; item < items && !status; item += request->chunk_items) {
    const item_range_t chunk = {item, min_int(item + request->chunk_items, items)};
    status = run_chunk(&stage, chunk, error);
    arena_clear(&stage.chunk);
    if (!stage.frees) continue;
    request->chunk_too_large =
        (status == PIPELINE_OVER_BUDGET || status == PIPELINE_OUT_OF_MEMORY) &&
        chunk.end - chunk.first > 1;
    seat_join(request->seat, ALL_BRANCHES);
    request->seat->edges.top = edges_top;
  }
  return status;
}

static pipeline_status_t fetch_output(request_t *request, const slot_t *slot,
                                      pipeline_error_t *error) {
  if (slot->kind != KIND_TENSOR || !request_gives_on_host(request, slot)) return PIPELINE_OK;
  const size_t items = request->sets[slot->scope->index].count;
  tensor_cell_t **tensors = arena_zeroed(&request->arena, items, sizeof(tensor_cell_t *));
  if (!tensors) return error_no_memory(error);
  size_t count = 0;
  for (size_t item = 0; item < items; item++) {
    const cell_t *cell = request_cell(request, slot, slot->scope, item);
    if (cell->kind == KIND_TENSOR) tensors[count++] = cell->tensor;
  }
  const double start = monotonic_seconds();
  pipeline_status_t status = tensors_fetch(request->seat, &request->arena, tensors, count, error);
  if (slot->producer) {
    request->records[slot->producer->position].seconds += monotonic_seconds() - start;
  }
  return status;
}

static pipeline_status_t fetch_outputs(request_t *request, pipeline_error_t *error) {
  const definition_t *definition = request->definition;
  pipeline_status_t status = PIPELINE_OK;
  for (size_t i = 0; i < definition->input_count && !status; i++) {
    status = fetch_output(request, definition->inputs[i].slots, error);
  }
  for (size_t position = 0; position < definition->step_count; position++) {
    const step_t *step = definition->steps[position];
    for (size_t i = 0; i < step->output_count && !status; i++) {
      status = fetch_output(request, &step->outputs[i], error);
    }
  }
  return status;
}

pipeline_status_t request_run_steps(request_t *request, pipeline_error_t *error) {
  const definition_t *definition = request->definition;
  pipeline_status_t status = PIPELINE_OK;
  for (size_t first = 0, end = 0; first < definition->step_count && !status; first = end) {
    while (end < definition->step_count &&
           definition->steps[end]->scope == definition->steps[first]->scope) {
      end++;
    }
    status = run_stage(request, first, end, error);
  }
  if (!status) status = kept_answers_write(request, error);
  return status ? status : fetch_outputs(request, error);
}
