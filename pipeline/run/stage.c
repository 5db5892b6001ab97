#include "pipeline/run/stage.h"

#include "base/numbers.h"
#include "base/trace.h"
#include "pipeline/run/feedback.h"
#include "pipeline/run/kept_answers.h"
#include "pipeline/run/step_call.h"
#include "pipeline/run/tensors.h"

const step_t *stage_next_step(const stage_t *stage, const step_t *after) {
  size_t position = after ? after->position + 1 : stage->first;
  while (position < stage->end && !request_needs_step(stage->request, position)) position++;
  return position < stage->end ? stage->request->definition->steps[position] : NULL;
}

/* Gives skipped items their `else`, and lists those that the step must run for. */
static size_t list_items(request_t *request, const step_t *step, item_range_t chunk,
                         size_t *items) {
  const keeper_set_t keepers = request->options->demand.step_keepers[step->position];
  size_t count = 0;
  for (size_t item = chunk.first; item < chunk.end; item++) {
    if (keepers != NEEDED_ALWAYS && !track_is_due(request, keepers, step->scope, item)) continue;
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
        batch->step->type->digest(batch->request->seat, batch->settings,
                                  step_batch_input(batch, 0, k)->tensor, &batch->digests[k], error);
  }
  return status;
}

/* Queues the copies of a host step's input tensors, and of their digests, to the host. */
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
    status = tensors_start_fetch(request->seat,
                                 stage_frees(stage, slot) ? &stage->chunk : &request->arena,
                                 tensors, count, &stage->fetching, error);
  }
  return status;
}

pipeline_status_t stage_await_fetches(stage_t *stage, const step_t *reader,
                                      pipeline_error_t *error) {
  if (!stage->fetching) return PIPELINE_OK;
  seat_t *seat = stage->request->seat;
  const step_t *producer = reader;
  for (size_t i = 0; i < reader->input_count; i++) {
    const slot_t *slot = reader->inputs[i];
    if (slot && slot->kind == KIND_TENSOR && slot->producer) producer = slot->producer;
  }
  const double start = monotonic_seconds();
  trace_begin_format(TRACE_WAIT, "wait for %s", producer->name);
  const pipeline_status_t status = seat_wait(seat, error);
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
    pipeline_status_t status = tensor_view(request->seat, cell->tensor, &view, error);
    if (status != PIPELINE_OK) return status;
    cell->tensor->device = view.data;
    cell->tensor->jobs = NULL;
  }
  return PIPELINE_OK;
}

static pipeline_status_t read_state(request_t *request, const step_t *step,
                                    pipeline_error_t *error) {
  const pipeline_status_t status =
      state_await_turn(request->state, request->definition, request->seat, error);
  return status ? status : feedback_read(request, step, error);
}

/* A step that has state of its own making, as a tracker does, has written it already. */
static pipeline_status_t write_state(const step_batch_t *batch, item_range_t chunk,
                                     pipeline_error_t *error) {
  const step_t *step = batch->step;
  if (step->keeping.tracker) return kept_answers_exchange(batch, chunk, error);
  return step->feedback_count && batch->count ? feedback_write(batch->request, step, error)
                                              : PIPELINE_OK;
}

pipeline_status_t stage_run_step(stage_t *stage, const step_t *step, item_range_t chunk,
                                 pipeline_error_t *error) {
  request_t *request = stage->request;
  trace_begin(TRACE_STEP, step->name);
  pipeline_status_t status = step->state_key ? read_state(request, step, error) : PIPELINE_OK;
  size_t items[CHUNK_ITEMS];
  step_batch_t batch = {request, step, request_options_settings(request->options, step), items,
                        status ? 0 : list_items(request, step, chunk, items)};
  if (!status && step->type->digest) status = make_digests(stage, &batch, error);
  if (!status) status = start_fetches(stage, &batch, error);
  if (!status) status = stage_await_fetches(stage, step, error);
  const double start = monotonic_seconds();
  if (!status && batch.count) {
    status = (step->type->run ? run_each : step->type->run_batch)(&batch, error);
  }
  if (!status && step->state_key) status = write_state(&batch, chunk, error);
  if (!status) status = sample_for_host(request, step, chunk, error);
  request->records[step->position].seconds += monotonic_seconds() - start;
  trace_end();
  return status == PIPELINE_OK ? status : error_prefix(error, status, "step '%s'", step->name);
}

pipeline_status_t stage_fetch_early(stage_t *stage, const step_t *step, item_range_t chunk,
                                    pipeline_error_t *error) {
  size_t items[CHUNK_ITEMS];
  if (step->when.count || step->reads) return PIPELINE_OK;
  const step_batch_t batch = {stage->request, step, .items = items,
                              .count = list_items(stage->request, step, chunk, items)};
  return start_fetches(stage, &batch, error);
}
