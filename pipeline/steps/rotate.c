/* An image, turned clockwise by quarters: by a setting, or by what another step found. */
#include "pipeline/steps/step.h"

enum { IMAGE, DEGREES };

typedef struct settings {
  int degrees;
} settings_t;

/* A classifier's label, such as "270", counts as its number. */
static bool read_quarters(const cell_t *degrees, int *quarters) {
  double number = degrees->kind == KIND_NUMBER ? degrees->number : NAN;
  if (degrees->kind == KIND_TEXT && !parse_number(degrees->text, &number)) return false;
  if (fmod(number, 90) != 0) return false;
  *quarters = (int)fmod(number, 360) / 90;
  return true;
}

static pipeline_status_t configure(const step_t *step, void *own, const tree_t *tree,
                                   pipeline_error_t *error) {
  const tree_t *given = tree_get(tree, "degrees");
  if (!given == !step->inputs[DEGREES]) {
    return tree_error(given ? given : tree, error,
                      "step '%s' needs 'degrees', either as a setting or in its 'from'",
                      step->name);
  }
  if (((const settings_t *)own)->degrees % 90 == 0) return PIPELINE_OK;
  return tree_error(given, error, "'degrees' must be a multiple of 90");
}

static pipeline_status_t prepare(loader_t *loader, step_t *step, const tree_t *tree) {
  const slot_t *slot = step->inputs[DEGREES];
  const tree_t *place = tree_get(tree_get(tree, "from"), "degrees");
  if (!slot || slot->kind == KIND_NUMBER) return PIPELINE_OK;
  if (slot->kind != KIND_TEXT) {
    return tree_error(place, loader->error, "'degrees' takes a number or a label, not %s",
                      kind_phrase(slot->kind));
  }
  for (const char *const *choice = slot->choices; choice && *choice; choice++) {
    const cell_t label = text_cell(*choice);
    int quarters = 0;
    if (read_quarters(&label, &quarters)) continue;
    return tree_error(place, loader->error,
                      "'%s' may be '%s', but 'degrees' must be a multiple of 90", place->text,
                      *choice);
  }
  return PIPELINE_OK;
}

static pipeline_status_t run(const step_call_t *call, pipeline_error_t *error) {
  const cell_t *degrees = call->in[DEGREES];
  int quarters = ((const settings_t *)call->settings)->degrees / 90;
  if (degrees && !read_quarters(degrees, &quarters)) {
    return degrees->kind == KIND_TEXT
               ? error_set(error, PIPELINE_BAD_INPUT, "'%s' is not a multiple of 90", degrees->text)
               : error_set(error, PIPELINE_BAD_INPUT, "%g is not a multiple of 90",
                           degrees->number);
  }
  *call->out = (cell_t){KIND_IMAGE, .image = image_view_turned(&call->in[IMAGE]->image, quarters)};
  return PIPELINE_OK;
}

const step_type_t rotate_step = {
    .name = "rotate",
    .inputs = {{"image", KIND_IMAGE}, {"degrees", .optional = true}},
    .outputs = {{"image", KIND_IMAGE}},
    .params = (const param_t[]){{PARAM(settings_t, degrees, PARAM_INTEGER), -360, 360}, {0}},
    .defaults = &(const settings_t){0},
    .settings_size = sizeof(settings_t),
    .configure = configure,
    .prepare = prepare,
    .run = run,
};
