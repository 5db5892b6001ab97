#include "pipeline/definition/step_type.h"

const char *const step_common_keys[] = {"op", "model", "from", "when", "else", "per_track", NULL};

size_t step_port_count(const step_port_t *ports) {
  size_t count = 0;
  while (count < STEP_PORTS && ports[count].name) count++;
  return count;
}

bool step_has_setting(const step_type_t *type, const char *name) {
  const param_t *param = type->params;
  while (param->name && strcmp(param->name, name) != 0) param++;
  return param->name != NULL;
}

bool step_key_is_common(const char *key) {
  const char *const *common = step_common_keys;
  while (*common && strcmp(*common, key) != 0) common++;
  return *common && strcmp(key, "per_track") != 0;
}

pipeline_status_t step_read_settings(const step_t *step, const tree_t *tree, arena_t *arena,
                                     void **out, pipeline_error_t *error) {
  const step_type_t *type = step->type;
  const char *subject = arena_format(arena, "step '%s'", step->name);
  *out = arena_copy(arena, type->defaults, type->settings_size);
  if (!subject || !*out) return error_no_memory(error);
  pipeline_status_t status =
      params_read(tree, subject, type->params, step_common_keys, *out, error);
  return !status && type->configure ? type->configure(step, *out, tree, error) : status;
}

pipeline_status_t step_check_rules(const tree_t *tree, const step_rule_t *rules, size_t count,
                                   pipeline_error_t *error) {
  for (const step_rule_t *rule = rules; rule < rules + count; rule++) {
    for (const char *const *key = rule->keys; rule->forbids && *key; key++) {
      const tree_t *given = tree_get(tree, *key);
      if (given) return tree_error(given, error, "'%s' applies only %s", *key, rule->reason);
    }
  }
  return PIPELINE_OK;
}
