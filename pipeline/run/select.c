#include "pipeline/run/select.h"

#include "base/trace.h"
#include "pipeline/run/step_call.h"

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

static bool sampled_alike(const image_view_t *a, const image_view_t *b) {
  return a->pixels == b->pixels && a->width == b->width && a->height == b->height &&
         a->black_border == b->black_border;
}

static bool select_item(request_t *request, const step_t *decider, const step_t *chooser,
                        size_t item, either_t *either) {
  const scope_t *scope = chooser->scope;
  const cell_t *scores = request_cell(request, decider->inputs[0], scope, item);
  const cell_t *otherwise = request_cell(request, chooser->otherwise, scope, item);
  step_call_t call = {request, chooser, request_options_settings(request->options, chooser), item,
                      .out = request_cell(request, chooser->outputs, scope, item)};
  for (size_t i = 0; i < chooser->input_count; i++) {
    if (!chooser->inputs[i]) continue;
    call.in[i] = request_cell(request, chooser->inputs[i], scope, item);
    if (call.in[i]->kind == KIND_NULL) return false;
  }
  if (scores->kind != KIND_TENSOR || scores->tensor->host || otherwise->kind != KIND_IMAGE ||
      !decider->type->foresee(decider, &chooser->when, scores->tensor, &either->test) ||
      chooser->type->run(&call, NULL) != PIPELINE_OK || call.out->kind != KIND_IMAGE ||
      !sampled_alike(&call.out->image, &otherwise->image)) {
    return false;
  }
  lane_join(request->lane, scores->tensor->writers);
  either->otherwise = otherwise->image.to_pixels;
  call.out->image.either = either;
  return true;
}

bool select_begin(request_t *request, const step_t *decider, const step_t *chooser,
                  item_range_t items) {
  if (!decider->type->foresee || decider->when.count || !chooses_views(chooser, decider))
    return false;
  either_t *eithers = arena_zeroed(&request->arena, items.end - items.first, sizeof *eithers);
  bool selected = eithers;
  trace_begin(TRACE_STEP, chooser->name);
  for (size_t item = items.first; item < items.end && selected; item++) {
    selected = select_item(request, decider, chooser, item, &eithers[item - items.first]);
  }
  for (size_t item = items.first; item < items.end && !selected; item++) {
    *request_cell(request, chooser->outputs, chooser->scope, item) = (cell_t){KIND_NULL};
  }
  trace_end();
  return selected;
}

bool select_allows(const step_t *step) {
  return step->type->takes_either && !step->when.count;
}

void select_end(request_t *request, const step_t *chooser, item_range_t items) {
  const size_t columns = chooser->scope->column_count;
  for (size_t item = items.first; item < items.end; item++) {
    const bool holds = request_holds(request, &chooser->when, chooser->scope, item);
    cell_t *row = request->sets[chooser->scope->index].cells + item * columns;
    for (cell_t *cell = row; cell < row + columns; cell++) {
      if (cell->kind != KIND_IMAGE && cell->kind != KIND_TENSOR) continue;
      image_view_t *view = cell->kind == KIND_IMAGE ? &cell->image : &cell->tensor->frame.view;
      if (view->either && !holds) view->to_pixels = view->either->otherwise;
      view->either = NULL;
    }
  }
}
