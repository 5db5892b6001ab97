#include "pipeline/config/loader.h"

typedef struct model_settings {
  const tree_t *path;
  int precision;
  bool graphs;
  bool pinned;
  bool lazy;
  uint64_t quota;
  const tree_t *batching;
} model_settings_t;

const param_t model_params[] = {
    {PARAM(model_settings_t, path, PARAM_TREE), .required = true},
    {PARAM(model_settings_t, precision, PARAM_CHOICE), .choices = precision_names},
    {PARAM(model_settings_t, graphs, PARAM_FLAG)},
    {PARAM(model_settings_t, pinned, PARAM_FLAG)},
    {PARAM(model_settings_t, lazy, PARAM_FLAG)},
    {PARAM(model_settings_t, quota, PARAM_SIZE)},
    {PARAM(model_settings_t, batching, PARAM_TREE)},
    {0},
};

typedef struct batching_settings {
  bool batching;
  int max_rows;
  double wait_ms;
} batching_settings_t;

const param_t batching_params[] = {
    {PARAM(batching_settings_t, max_rows, PARAM_INTEGER), 1, BATCHING_ROW_LIMIT},
    {PARAM(batching_settings_t, wait_ms, PARAM_NUMBER), 0, BATCHING_WAIT_LIMIT * 1e3},
    {0},
};

/* The model's `batching` is a flag, or a map of settings, which turns it on. */
static pipeline_status_t read_batching(const tree_t *model, const tree_t *given,
                                       const char *subject, batching_t *out,
                                       pipeline_error_t *error) {
  static const param_t as_flag[] = {{PARAM(batching_settings_t, batching, PARAM_FLAG)}, {0}};
  batching_settings_t settings = {.batching = given && given->kind == TREE_MAP};
  pipeline_status_t status = PIPELINE_OK;
  if (settings.batching) {
    status = params_read(given, "'batching'", batching_params, NULL, &settings, error);
  } else if (given) {
    status = params_read_values(model, subject, as_flag, &settings, error);
  }
  *out = (batching_t){settings.batching, settings.max_rows, settings.wait_ms / 1e3};
  return status;
}

static bool lists_paths(const tree_t *tree) {
  for (size_t i = 0; i < tree_entry_count(tree); i++) {
    if (!*tree_entry(tree, i)->text) return false;
  }
  return tree_entry_count(tree) > 0;
}

static pipeline_status_t load_model(loader_t *loader, const char *name, const tree_t *tree,
                                    model_t **out) {
  const char *subject = arena_format(loader->arena, "model '%s'", name);
  if (!subject) return error_no_memory(loader->error);
  model_settings_t settings = {.path = tree, .graphs = true};
  pipeline_status_t status = PIPELINE_OK;
  if (tree->kind != TREE_SCALAR && tree->kind != TREE_LIST) {
    status = params_read(tree, subject, model_params, NULL, &settings, loader->error);
  }
  batching_t batching;
  if (!status) status = read_batching(tree, settings.batching, subject, &batching, loader->error);
  if (status != PIPELINE_OK) return status;
  const tree_t *place = settings.path;
  if (!lists_paths(place)) {
    return tree_error(place, loader->error, "%s needs the path of a file, or a list of them",
                      subject);
  }
  const char *path = NULL;
  const char *swapped = loader->source->swap.path;
  status = swapped ? loader_find_given_file(loader, swapped, place, PIPELINE_BAD_MODEL, &path)
                   : loader_find_first_file(loader, settings.path, subject, PIPELINE_BAD_MODEL,
                                            &place, &path);
  if (status != PIPELINE_OK) return status;
  const model_overrides_t *chosen = &loader->definition->model_overrides;
  if (chosen->sets_precision) settings.precision = chosen->precision;
  const model_options_t options = {{settings.precision, settings.graphs},
                                   settings.quota,
                                   settings.pinned,
                                   settings.lazy || chosen->lazy,
                                   batching};
  status = model_open(loader->definition->runtime, path, name, &options, out, loader->error);
  if (status != PIPELINE_OK) tree_locate_error(place, status, loader->error);
  return status;
}

pipeline_status_t load_models(loader_t *loader, const tree_t *models) {
  definition_t *definition = loader->definition;
  pipeline_status_t status = loader_check_names(loader, models, "'models'");
  if (status != PIPELINE_OK) return status;
  definition->models = arena_zeroed(loader->arena, models->count, sizeof(model_t *));
  if (!definition->models) return error_no_memory(loader->error);
  for (size_t i = 0; i < models->count && !status; i++) {
    model_t **model = &definition->models[definition->model_count++];
    const char *swapped = loader->source->swap.model;
    if (source_is_swap(loader->source) &&
        (!swapped || strcmp(swapped, models->keys[i]->text) != 0)) {
      *model = model_retain(loader->source->previous->models[i]);
    } else {
      status = load_model(loader, models->keys[i]->text, models->items[i], model);
    }
  }
  return status;
}
