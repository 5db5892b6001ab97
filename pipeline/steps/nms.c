/* Greedy non-maximum suppression: drops each item that overlaps a better one that is kept. */
#include "pipeline/steps/ranking.h"
#include "pipeline/steps/suppression.h"

enum { QUAD, SCORE, LABEL };

typedef struct settings {
  double iou;
  bool per_class;
  int max_boxes;
  const tree_t *across;
} settings_t;

static rival_t rival_of(const step_call_t *call, size_t member) {
  const quadrangle_t *quad = &step_member_input(call, QUAD, member)->quad;
  const cell_t *label = step_member_input(call, LABEL, member);
  const bool labelled = label->kind && ((const settings_t *)call->settings)->per_class;
  return (rival_t){quad, labelled ? label->text : ""};
}

static pipeline_status_t run(const step_call_t *call, pipeline_error_t *error) {
  const settings_t *settings = call->settings;
  const size_t members = call->members.end - call->members.first;
  ranked_t *order = arena_zeroed(&call->request->arena, members, sizeof *order);
  /* One more than `max_boxes` may be kept, which shows that the set was cut short. */
  const size_t room = min_int(members, settings->max_boxes + 1);
  suppression_t suppression;
  if (!order || !suppression_init(&suppression, settings->iou, room, &call->request->arena)) {
    return error_no_memory(error);
  }
  size_t count = 0;
  for (size_t member = call->members.first; member < call->members.end; member++) {
    const cell_t *score = step_member_input(call, SCORE, member);
    if (!score->kind || isnan(score->number) || !step_member_input(call, QUAD, member)->kind) {
      continue;
    }
    order[count++] = (ranked_t){score->number, member};
  }
  sort_by_score(order, count, sizeof *order);
  size_t kept = 0;
  for (size_t i = 0; i < count; i++) {
    const pipeline_status_t status = step_check_at(call, i, error);
    if (status != PIPELINE_OK) return status;
    if (!suppression_keep(&suppression, rival_of(call, order[i].index))) continue;
    if (kept == (size_t)settings->max_boxes) {
      step_note_cut_short(call, true);
      break;
    }
    order[kept++] = order[i];
  }
  return keep_members(call, order, kept, error);
}

static const param_t params[] = {
    {PARAM(settings_t, iou, PARAM_NUMBER), 0, 1},
    {PARAM(settings_t, per_class, PARAM_FLAG)},
    {PARAM(settings_t, max_boxes, PARAM_INTEGER), 1, ITEM_LIMIT},
    {PARAM(settings_t, across, PARAM_TREE), .fixed = true},
    {0},
};

const step_type_t nms_step = {
    .name = "nms",
    .reading = READS_SET,
    .inputs = {{"quad", KIND_QUAD}, {"score", KIND_NUMBER}, {"label", KIND_TEXT, .optional = true}},
    .makes_set = true,
    .params = params,
    .defaults = &(const settings_t){.iou = 0.45, .per_class = true, .max_boxes = 5000},
    .settings_size = sizeof(settings_t),
    .run = run,
};
