#include "pipeline/config/loader.h"
#include "pipeline/definition/text_lines.h"

typedef struct record_settings {
  const tree_t *fields;
  const tree_t *where;
  const tree_t *reading_order;
} record_settings_t;

typedef struct order_settings {
  reading_rules_t rules;
  const tree_t *from;
  const tree_t *text;
} order_settings_t;

static pipeline_status_t load_output(loader_t *loader, const tree_t *tree, output_t *output);

static pipeline_status_t read_value(loader_t *loader, const tree_t *reference, const char *subject,
                                    const scope_t **scope, const slot_t **out) {
  slot_t *slot = NULL;
  pipeline_status_t status = loader_read_value(loader, reference, subject, NULL, scope, &slot);
  *out = slot;
  return status;
}

/* With `narrows`, the record exists wherever all its plain fields do. */
static pipeline_status_t load_fields(loader_t *loader, const tree_t *map, const char *subject,
                                     bool narrows, output_t *record) {
  pipeline_status_t status = expect_map(map, subject, loader->error);
  if (status != PIPELINE_OK) return status;
  output_t *fields = arena_zeroed(loader->arena, map->count, sizeof *fields);
  if (!fields) return error_no_memory(loader->error);
  record->fields = fields;
  record->field_count = map->count;
  for (size_t i = 0; i < map->count && !status; i++) {
    fields[i].name = map->keys[i]->text;
    status = load_output(loader, map->items[i], &fields[i]);
    if (status || !narrows || !fields[i].slot) continue;
    status = loader_narrow(loader, map->items[i], subject, fields[i].scope, &record->scope);
  }
  return status;
}

static pipeline_status_t check_nesting(loader_t *loader, const tree_t *map,
                                       const output_t *record) {
  for (size_t i = 0; i < record->field_count; i++) {
    const scope_t *scope = record->fields[i].scope;
    const scope_t *holder = scope_holding(record->scope, scope);
    if (scope_within(scope, holder) || scope_within(record->scope, scope)) continue;
    return tree_error(map->keys[i], loader->error,
                      "'%s' lists the items of '%s', which do not lie within those of '%s'",
                      record->fields[i].name, scope->name, record->scope->name);
  }
  return PIPELINE_OK;
}

const param_t reading_order_params[] = {
    {PARAM(order_settings_t, from, PARAM_TREE), .required = true},
    {PARAM(order_settings_t, text, PARAM_TREE)},
    READING_PARAMS,
    {0},
};

static pipeline_status_t load_reading_order(loader_t *loader, const tree_t *tree,
                                            const char *subject, output_t *output) {
  reading_order_t *order = &output->reading_order;
  order_settings_t settings = {.from = tree};
  pipeline_status_t status = PIPELINE_OK;
  if (tree->kind == TREE_MAP) {
    status =
        params_read(tree, "'reading_order'", reading_order_params, NULL, &settings, loader->error);
  }
  order->rules = settings.rules;
  if (!status) status = read_value(loader, settings.from, subject, &output->scope, &order->outline);
  if (status != PIPELINE_OK) return status;
  if (order->outline->kind != KIND_IMAGE && order->outline->kind != KIND_QUAD) {
    return tree_error(settings.from, loader->error,
                      "'reading_order' takes each item's upright image or its quad, not %s",
                      kind_phrase(order->outline->kind));
  }
  if (!settings.text) return PIPELINE_OK;
  status = read_value(loader, settings.text, subject, &output->scope, &order->text);
  if (status || order->text->kind == KIND_TEXT) return status;
  return tree_error(settings.text, loader->error, "'text' takes text, but '%s' is %s",
                    settings.text->text, kind_phrase(order->text->kind));
}

const param_t record_params[] = {
    {PARAM(record_settings_t, fields, PARAM_TREE), .required = true},
    {PARAM(record_settings_t, where, PARAM_TREE)},
    {PARAM(record_settings_t, reading_order, PARAM_TREE)},
    {0},
};

static pipeline_status_t load_output(loader_t *loader, const tree_t *tree, output_t *output) {
  const char *subject = arena_format(loader->arena, "output '%s'", output->name);
  if (!subject) return error_no_memory(loader->error);
  output->scope = loader->root;
  if (tree->kind != TREE_MAP) {
    return read_value(loader, tree, subject, &output->scope, &output->slot);
  }
  record_settings_t settings = {0};
  pipeline_status_t status =
      params_read(tree, subject, record_params, NULL, &settings, loader->error);
  if (!status) status = load_fields(loader, settings.fields, subject, true, output);
  if (!status && settings.where) {
    status = load_condition(loader, settings.where, subject, &output->scope, &output->where);
  }
  if (!status && settings.reading_order) {
    status = load_reading_order(loader, settings.reading_order, subject, output);
  }
  return status ? status : check_nesting(loader, settings.fields, output);
}

pipeline_status_t load_outputs(loader_t *loader, const tree_t *outputs) {
  /* `tarn run` puts these two beside the outputs. */
  for (size_t i = 0; outputs->kind == TREE_MAP && i < outputs->count; i++) {
    const char *name = outputs->keys[i]->text;
    if (strcmp(name, "input") != 0 && strcmp(name, "error") != 0) continue;
    return tree_error(outputs->keys[i], loader->error,
                      "the name '%s' is reserved; call this output something else", name);
  }
  return load_fields(loader, outputs, "'outputs'", false, &loader->definition->outputs);
}
