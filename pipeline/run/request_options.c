/* An override is laid over its step's part of the config, which is then read as it was at load. */
#include "pipeline/run/request_options.h"

#include "pipeline/definition/demand.h"
#include "pipeline/definition/step_type.h"

enum { VALUE_LIMIT = 64 << 10 };

pipeline_status_t request_options_init(request_options_t *options, const definition_t *definition,
                                       const char *const *outputs, size_t count,
                                       pipeline_error_t *error) {
  *options = (request_options_t){definition, .demand = definition->demand};
  if (!count) return PIPELINE_OK;
  return demand_find(definition, outputs, count, &options->arena, &options->demand, error);
}

void request_options_clear(request_options_t *options) {
  arena_clear(&options->arena);
}

const void *request_options_settings(const request_options_t *options, const step_t *step) {
  const void *own = options->steps ? options->steps[step->position].settings : NULL;
  return own ? own : step->settings;
}

/* What would be the config's fault at load is here the request's. */
static pipeline_status_t blame_request(pipeline_status_t status, pipeline_error_t *error) {
  if (status != PIPELINE_BAD_CONFIG) return status;
  if (error) error->status = PIPELINE_BAD_INPUT;
  return PIPELINE_BAD_INPUT;
}

static pipeline_status_t find_step(request_options_t *options, const char *name, const step_t **out,
                                   pipeline_error_t *error) {
  const definition_t *definition = options->definition;
  suggestion_t suggestion = {arena_text(&options->arena, name, strcspn(name, "."))};
  if (!suggestion.wrong) return error_no_memory(error);
  *out = definition_step(definition, suggestion.wrong);
  if (*out) return PIPELINE_OK;
  for (size_t i = 0; i < definition->step_count; i++) {
    suggestion_offer(&suggestion, definition->steps[i]->name);
  }
  error_format(error, PIPELINE_BAD_CONFIG, "the override '%s' names no step", name);
  return suggestion_append(&suggestion, error);
}

static pipeline_status_t check_changeable(const step_t *step, const char *key,
                                          pipeline_error_t *error) {
  suggestion_t suggestion = {key};
  bool fixed = step_key_is_common(key);
  for (const param_t *param = step->type->params; param->name; param++) {
    const bool named = strcmp(param->name, key) == 0;
    if (named && !param->fixed) return PIPELINE_OK;
    if (!param->fixed) suggestion_offer(&suggestion, param->name);
    fixed |= named;
  }
  if (fixed) {
    return error_set(error, PIPELINE_BAD_CONFIG,
                     "'%s.%s' cannot change for one request; change the config and reload it",
                     step->name, key);
  }
  error_format(error, PIPELINE_BAD_CONFIG, "step '%s' has no setting '%s'", step->name, key);
  return suggestion_append(&suggestion, error);
}

static pipeline_status_t lay_over(request_options_t *options, const step_t *step, const char *key,
                                  const pipeline_override_t *override, pipeline_error_t *error) {
  arena_t *arena = &options->arena;
  if (!options->steps) {
    options->steps = arena_zeroed(arena, options->definition->step_count, sizeof(overridden_t));
  }
  const char *place = arena_format(arena, "override '%s'", override->name);
  if (!options->steps || !place) return error_no_memory(error);
  overridden_t *own = &options->steps[step->position];
  if (!own->tree) own->tree = step->tree;
  if (tree_get(own->tree, key) != tree_get(step->tree, key)) {
    return error_set(error, PIPELINE_BAD_CONFIG, "%s is given twice", place);
  }
  const size_t bytes = strnlen(override->value, VALUE_LIMIT + 1);
  if (!bytes || bytes > VALUE_LIMIT) {
    return error_set(error, PIPELINE_BAD_CONFIG, "%s needs a value, of at most 64 KiB", place);
  }
  static const tree_t unset = {TREE_EMPTY, .text = ""};
  const tree_t *value = &unset;
  pipeline_status_t status = strcmp(override->value, "null") == 0
                                 ? PIPELINE_OK
                                 : tree_read(place, override->value, bytes, arena, &value, error);
  if (status != PIPELINE_OK) return status;
  own->tree = tree_with(arena, own->tree, key, value);
  return own->tree ? PIPELINE_OK : error_no_memory(error);
}

pipeline_status_t request_options_override(request_options_t *options,
                                           const pipeline_override_t *override,
                                           pipeline_error_t *error) {
  const char *dot = override->name ? strchr(override->name, '.') : NULL;
  if (!dot || !override->value) {
    return error_set(error, PIPELINE_BAD_INPUT,
                     "the override '%s' needs a name of the form STEP.SETTING, and a value",
                     override->name ? override->name : "");
  }
  const step_t *step = NULL;
  pipeline_status_t status = find_step(options, override->name, &step, error);
  if (!status) status = check_changeable(step, dot + 1, error);
  if (!status) status = lay_over(options, step, dot + 1, override, error);
  return blame_request(status, error);
}

pipeline_status_t request_options_settle(request_options_t *options, pipeline_error_t *error) {
  pipeline_status_t status = PIPELINE_OK;
  for (size_t i = 0; options->steps && i < options->definition->step_count && !status; i++) {
    overridden_t *own = &options->steps[i];
    if (!own->tree) continue;
    status = step_read_settings(options->definition->steps[i], own->tree, &options->arena,
                                &own->settings, error);
  }
  return blame_request(status, error);
}
