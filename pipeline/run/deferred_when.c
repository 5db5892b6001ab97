#include "pipeline/run/deferred_when.h"

#include "base/trace.h"
#include "pipeline/run/step_call.h"

/* ---- The pattern ----------------------------------------------------------------------------- */

static bool tests_only(const condition_t *condition, const step_t *decider) {
  for (size_t i = 0; i < condition->count; i++) {
    if (condition->tests[i].slot->producer != decider) return false;
  }
  return condition->count;
}

static bool chooses_views(const step_t *chooser, const step_t *decider) {
  for (size_t i = 0; i < chooser->input_count; i++) {
    const slot_t *input = chooser->inputs[i];
    if (input && (input->kind == KIND_TENSOR || input->producer == decider)) return false;
  }
  return chooser->otherwise && chooser->otherwise->kind == KIND_IMAGE && chooser->type->run &&
         chooser->output_count == 1 && !chooser->makes && !chooser->reads &&
         tests_only(&chooser->when, decider);
}

static bool always_reads(const step_t *step, const step_t *producer) {
  return !step->when.count && step->input_count && step->inputs[0] == producer->outputs;
}

static bool find_chain(deferred_when_t *chain) {
  const stage_t *stage = chain->stage;
  if (!chain->decider->type->deferred_when || chain->decider->when.count ||
      chain->decider->state_key) {
    return false;
  }
  chain->chooser = stage_next_step(stage, chain->decider);
  if (!chain->chooser || !chooses_views(chain->chooser, chain->decider)) return false;
  chain->sampler = stage_next_step(stage, chain->chooser);
  if (!chain->sampler || !chain->sampler->type->samples_lazily || chain->sampler->state_key ||
      !always_reads(chain->sampler, chain->chooser)) {
    return false;
  }
  chain->model = stage_next_step(stage, chain->sampler);
  return chain->model && chain->model->model && always_reads(chain->model, chain->sampler) &&
         request_use(stage->request, chain->sampler->outputs)->last_reader ==
             chain->model->position;
}

/* ---- Describing both views ------------------------------------------------------------------- */

static cell_t *cell_of(const deferred_when_t *chain, const slot_t *slot, size_t item) {
  return request_cell(chain->stage->request, slot, chain->chooser->scope, item);
}

static step_call_t call_of(const deferred_when_t *chain, const step_t *step, size_t item,
                           cell_t *out) {
  request_t *request = chain->stage->request;
  return (step_call_t){request, step, request_options_settings(request->options, step), item,
                       .out = out};
}

static bool sampled_alike(const image_view_t *a, const image_view_t *b) {
  return a->pixels == b->pixels && a->width == b->width && a->height == b->height &&
         a->black_border == b->black_border;
}

/* Makes the view that the item has if the `when` holds. The two views may differ only in their
 * transforms, since that is all that the kernel can choose between. */
static bool make_view(const deferred_when_t *chain, size_t item) {
  const step_t *chooser = chain->chooser;
  const cell_t *otherwise = cell_of(chain, chooser->otherwise, item);
  step_call_t call = call_of(chain, chooser, item, cell_of(chain, chooser->outputs, item));
  for (size_t i = 0; i < chooser->input_count; i++) {
    if (!chooser->inputs[i]) continue;
    call.in[i] = cell_of(chain, chooser->inputs[i], item);
    if (call.in[i]->kind == KIND_NULL) return false;
  }
  return otherwise->kind == KIND_IMAGE && chooser->type->run(&call, NULL) == PIPELINE_OK &&
         call.out->kind == KIND_IMAGE && sampled_alike(&call.out->image, &otherwise->image);
}

static bool describe_samples(const deferred_when_t *chain, size_t item, const slot_t *view,
                             cell_t *out) {
  step_call_t call = call_of(chain, chain->sampler, item, out);
  call.in[0] = cell_of(chain, view, item);
  return chain->sampler->type->run(&call, NULL) == PIPELINE_OK;
}

/* Gives the item a tensor whose every sampling job holds both transforms, and the test. */
static bool make_tensor(const deferred_when_t *chain, size_t item) {
  const step_t *decider = chain->decider;
  const cell_t *scores = cell_of(chain, decider->inputs[0], item);
  cell_t *chosen = cell_of(chain, chain->sampler->outputs, item);
  cell_t otherwise;
  class_test_t test;
  if (scores->kind != KIND_TENSOR || scores->tensor->host ||
      !decider->type->deferred_when(decider, &chain->chooser->when, scores->tensor, &test) ||
      !describe_samples(chain, item, chain->chooser->outputs, chosen) ||
      !describe_samples(chain, item, chain->chooser->otherwise, &otherwise)) {
    return false;
  }
  seat_join(chain->stage->request->seat, scores->tensor->writers);
  for (int32_t i = 0; i < chosen->tensor->shape.dims[0]; i++) {
    sample_job_t *job = &chosen->tensor->jobs[i];
    job->test = test;
    memcpy(job->otherwise, otherwise.tensor->jobs[i].to_pixels, sizeof job->otherwise);
  }
  chain->else_frames[item - chain->chunk.first] = otherwise.tensor->frame;
  return true;
}

static bool make_all(const deferred_when_t *chain, const step_t *step,
                     bool (*make)(const deferred_when_t *chain, size_t item)) {
  size_t item = chain->chunk.first;
  trace_begin(TRACE_STEP, step->name);
  while (item < chain->chunk.end && make(chain, item)) item++;
  trace_end();
  return item == chain->chunk.end;
}

bool deferred_when_begin(stage_t *stage, const step_t *decider, item_range_t chunk,
                         deferred_when_t *out) {
  *out = (deferred_when_t){stage, chunk, decider};
  if (!find_chain(out) || request_spares_step(stage->request, out->model)) return false;
  out->else_frames = arena_take(&stage->chunk, (chunk.end - chunk.first) * sizeof(frame_t));
  if (out->else_frames && make_all(out, out->chooser, make_view) &&
      make_all(out, out->sampler, make_tensor)) {
    return true;
  }
  for (size_t item = chunk.first; item < chunk.end; item++) {
    *cell_of(out, out->chooser->outputs, item) = (cell_t){KIND_NULL};
    *cell_of(out, out->sampler->outputs, item) = (cell_t){KIND_NULL};
  }
  return false;
}

/* ---- Settling -------------------------------------------------------------------------------- */

/* A model hands its first input's frame on to its outputs, so those change with the view. */
static void take_else(const deferred_when_t *chain, size_t item) {
  const frame_t *frame = &chain->else_frames[item - chain->chunk.first];
  *cell_of(chain, chain->chooser->outputs, item) = *cell_of(chain, chain->chooser->otherwise, item);
  for (size_t i = 0; i < chain->model->output_count && frame->view.pixels; i++) {
    const cell_t *output = cell_of(chain, &chain->model->outputs[i], item);
    if (output->kind == KIND_TENSOR) output->tensor->frame = *frame;
  }
}

pipeline_status_t deferred_when_run(const deferred_when_t *deferred, pipeline_error_t *error) {
  stage_t *stage = deferred->stage;
  const item_range_t chunk = deferred->chunk;
  const step_t *chooser = deferred->chooser;
  const step_t *next = stage_next_step(stage, deferred->model);
  pipeline_status_t status = stage_run_step(stage, deferred->model, chunk, error);
  if (!status) status = stage_fetch_early(stage, deferred->decider, chunk, error);
  if (!status && next) status = stage_fetch_early(stage, next, chunk, error);
  if (!status) status = stage_await_fetches(stage, next ? next : deferred->decider, error);
  if (!status) status = stage_run_step(stage, deferred->decider, chunk, error);
  for (size_t item = chunk.first; item < chunk.end && !status; item++) {
    if (!request_holds(stage->request, &chooser->when, chooser->scope, item)) {
      take_else(deferred, item);
    }
  }
  return status;
}
