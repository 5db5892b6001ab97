/* Steps that follow one another in the same scope form a stage. A stage takes its items a chunk at
 * a time through all its steps, and tensors that do not leave it are freed after each chunk, so
 * memory does not grow with the number of items.
 *
 * Work for the device is only queued. The host waits for a tensor when a step reads it there. */
#include "base/numbers.h"
#include "base/trace.h"
#include "pipeline/run/select.h"
#include "pipeline/run/step_call.h"
#include "pipeline/run/tensors.h"

typedef struct stage {
  request_t *request;
  size_t first; /* Positions of steps. */
  size_t end;
  bool frees;
  arena_t chunk;         /* For the host's copies of the tensors that it frees. */
  bool fetching;         /* Some of those copies are on their way. */
  const step_t *decider; /* Put off by a select, or NULL. */
  const step_t *chooser;
} stage_t;

static bool is_needed(const request_t *request, size_t position) {
  return request->options->demand.steps[position];
}

/* Gives skipped items their `else`, and lists those that the step must run for. */
static size_t select_items(request_t *request, const step_t *step, item_range_t chunk,
                           size_t *items) {
  size_t count = 0;
  for (size_t item = chunk.first; item < chunk.end; item++) {
    bool runs = request_holds(request, &step->when, step->scope, item);
    if (!runs && step->otherwise) {
      *request_cell(request, step->outputs, step->scope, item) =
          *request_cell(request, step->otherwise, step->scope, item);
    }
    for (size_t i = 0; i < step->input_count && runs && !step->reads; i++) {
      const slot_t *input = step->inputs[i];
      runs = !input || request_cell(request, input, step->scope, item)->kind != KIND_NULL;
    }
    if (runs) items[count++] = item;
  }
  return count;
}

static bool stage_frees(const stage_t *stage, const slot_t *slot) {
  return stage->frees && slot->producer && slot->producer->position >= stage->first;
}

static pipeline_status_t make_digests(stage_t *stage, step_batch_t *batch,
                                      pipeline_error_t *error) {
  batch->digests = arena_zeroed(&stage->chunk, batch->count, sizeof *batch->digests);
  pipeline_status_t status = batch->digests ? PIPELINE_OK : error_no_memory(error);
  for (size_t k = 0; k < batch->count && !status; k++) {
    status =
        batch->step->type->digest(batch->request->lane, batch->settings,
                                  step_batch_input(batch, 0, k)->tensor, &batch->digests[k], error);
  }
  return status;
}

/* A digest goes with its input. */
static pipeline_status_t start_fetches(stage_t *stage, const step_batch_t *batch,
                                       pipeline_error_t *error) {
  request_t *request = stage->request;
  const step_t *step = batch->step;
  pipeline_status_t status = PIPELINE_OK;
  for (size_t i = 0; i < step->input_count && !step->on_device && !status; i++) {
    const slot_t *slot = step->inputs[i];
    if (!slot || slot->kind != KIND_TENSOR) continue;
    tensor_cell_t *tensors[CHUNK_ITEMS * 2];
    size_t count = 0;
    for (size_t k = 0; k < batch->count; k++) {
      tensors[count++] = step_batch_input(batch, i, k)->tensor;
      if (!i && batch->digests) tensors[count++] = &batch->digests[k];
    }
    status = tensors_start_fetch(request->lane,
                                 stage_frees(stage, slot) ? &stage->chunk : &request->arena,
                                 tensors, count, &stage->fetching, error);
  }
  return status;
}

/* The wait counts as the time of the step that made the last of `reader`'s tensors. */
static pipeline_status_t await_fetches(stage_t *stage, const step_t *reader,
                                       pipeline_error_t *error) {
  if (!stage->fetching) return PIPELINE_OK;
  const lane_t *lane = stage->request->lane;
  const step_t *producer = reader;
  for (size_t i = 0; i < reader->input_count; i++) {
    const slot_t *slot = reader->inputs[i];
    if (slot && slot->kind == KIND_TENSOR && slot->producer) producer = slot->producer;
  }
  const double start = monotonic_seconds();
  trace_begin_format(TRACE_WAIT, "wait for %s", producer->name);
  const pipeline_status_t status = lane->device->ops->stream_wait(lane->launcher.stream, error);
  trace_end();
  stage->request->records[producer->position].seconds += monotonic_seconds() - start;
  stage->fetching = false;
  return status;
}

static pipeline_status_t run_each(const step_batch_t *batch, pipeline_error_t *error) {
  request_t *request = batch->request;
  const step_t *step = batch->step;
  pipeline_status_t status = PIPELINE_OK;
  for (size_t k = 0; k < batch->count && !status; k++) {
    step_call_t call = {request, step, batch->settings, batch->items[k]};
    if (batch->digests) call.digest = &batch->digests[k];
    if (step->reads) {
      call.members = request_items_within(request, step->reads, step->scope, call.item);
    }
    for (size_t i = 0; i < step->input_count && !step->reads; i++) {
      if (step->inputs[i]) call.in[i] = step_batch_input(batch, i, k);
    }
    if (step->output_count && step->outputs->scope == step->scope) {
      call.out = step_batch_outputs(batch, k);
    }
    status = step->type->run(&call, error);
  }
  return status;
}

/* Samples now what the host will read, so that the edge lasts as long as the tensor does. */
static pipeline_status_t sample_for_host(request_t *request, const step_t *step, item_range_t chunk,
                                         pipeline_error_t *error) {
  const slot_t *slot = step->outputs;
  if (!step->output_count || slot->kind != KIND_TENSOR || slot->scope != step->scope ||
      !(request_use(request, slot)->read_on_host || request_gives_on_host(request, slot))) {
    return PIPELINE_OK;
  }
  for (size_t item = chunk.first; item < chunk.end; item++) {
    const cell_t *cell = request_cell(request, slot, step->scope, item);
    if (cell->kind != KIND_TENSOR || !cell->tensor->jobs) continue;
    view_t view;
    pipeline_status_t status = tensor_view(request->lane, cell->tensor, &view, error);
    if (status != PIPELINE_OK) return status;
    cell->tensor->device = view.data;
    cell->tensor->jobs = NULL;
  }
  return PIPELINE_OK;
}

static pipeline_status_t run_step(stage_t *stage, const step_t *step, item_range_t chunk,
                                  pipeline_error_t *error) {
  request_t *request = stage->request;
  trace_begin(TRACE_STEP, step->name);
  size_t items[CHUNK_ITEMS];
  step_batch_t batch = {request, step, request_options_settings(request->options, step), items,
                        select_items(request, step, chunk, items)};
  pipeline_status_t status = step->type->digest ? make_digests(stage, &batch, error) : PIPELINE_OK;
  if (!status) status = start_fetches(stage, &batch, error);
  if (!status) status = await_fetches(stage, step, error);
  const double start = monotonic_seconds();
  if (!status && batch.count) {
    status = (step->type->run ? run_each : step->type->run_batch)(&batch, error);
  }
  if (!status) status = sample_for_host(request, step, chunk, error);
  request->records[step->position].seconds += monotonic_seconds() - start;
  trace_end();
  return status == PIPELINE_OK ? status : error_prefix(error, status, "step '%s'", step->name);
}

/* For a step that need not have all its inputs yet. */
static pipeline_status_t fetch_early(stage_t *stage, const step_t *step, item_range_t chunk,
                                     pipeline_error_t *error) {
  size_t items[CHUNK_ITEMS];
  if (step->when.count || step->reads) return PIPELINE_OK;
  const step_batch_t batch = {stage->request, step, .items = items,
                              .count = select_items(stage->request, step, chunk, items)};
  return start_fetches(stage, &batch, error);
}

/* Runs the step that a select put off. The tensors of `next`, if given, come in the same wait. */
static pipeline_status_t end_select(stage_t *stage, const step_t *next, item_range_t chunk,
                                    pipeline_error_t *error) {
  const step_t *decider = stage->decider;
  stage->decider = NULL;
  pipeline_status_t status = fetch_early(stage, decider, chunk, error);
  if (!status && next) status = fetch_early(stage, next, chunk, error);
  if (!status) status = await_fetches(stage, next ? next : decider, error);
  if (!status) status = run_step(stage, decider, chunk, error);
  if (!status) select_end(stage->request, stage->chooser, chunk);
  return status;
}

static size_t next_needed(const stage_t *stage, size_t position) {
  while (position < stage->end && !is_needed(stage->request, position)) position++;
  return position;
}

static pipeline_status_t run_chunk(stage_t *stage, item_range_t chunk, pipeline_error_t *error) {
  step_t *const *steps = stage->request->definition->steps;
  pipeline_status_t status = PIPELINE_OK;
  for (size_t next = next_needed(stage, stage->first); next < stage->end && !status;) {
    const step_t *step = steps[next];
    next = next_needed(stage, next + 1);
    status = lane_check(stage->request->lane, error);
    if (!status && stage->decider && !select_allows(step))
      status = end_select(stage, step, chunk, error);
    if (!status && next < stage->end && select_begin(stage->request, step, steps[next], chunk)) {
      stage->decider = step;
      stage->chooser = steps[next];
      next = next_needed(stage, next + 1);
    } else if (!status) {
      status = run_step(stage, step, chunk, error);
    }
  }
  return status || !stage->decider ? status : end_select(stage, NULL, chunk, error);
}

/* An `else` that is a tensor may be sampled or fetched into the chunk's memory, so it counts too.
 */
static bool tensors_stay_within(const request_t *request, size_t first, size_t end) {
  for (size_t position = first; position < end; position++) {
    const step_t *step = request->definition->steps[position];
    if (!is_needed(request, position)) continue;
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
  const size_t edges_top = request->lane->edges.top;
  stage_t stage = {request, first, end, tensors_stay_within(request, first, end)};
  pipeline_status_t status = PIPELINE_OK;
  for (size_t item = 0; item < items && !status; item += request->chunk_items) {
    const item_range_t chunk = {item, min_int(item + request->chunk_items, items)};
    status = run_chunk(&stage, chunk, error);
    arena_clear(&stage.chunk);
    if (!stage.frees) continue;
    request->chunk_too_large = status == PIPELINE_OVER_BUDGET && chunk.end - chunk.first > 1;
    lane_join(request->lane, ALL_LANES);
    request->lane->edges.top = edges_top;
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
  pipeline_status_t status = tensors_fetch(request->lane, &request->arena, tensors, count, error);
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
  return status ? status : fetch_outputs(request, error);
}
