/* The top level of a config, and what its parts share. */
#include <stdlib.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "pipeline/config/loader.h"
#include "pipeline/steps/step.h"

enum { FORMAT_VERSION = 1 };

void definition_destroy(definition_t *definition) {
  if (!definition) return;
  for (size_t i = 0; i < definition->model_count; i++) model_close(definition->models[i]);
  pool_account_close(definition->account);
  arena_clear(&definition->arena);
  memory_free(definition);
}

pipeline_status_t loader_check_names(loader_t *loader, const tree_t *map, const char *subject) {
  pipeline_status_t status = expect_map(map, subject, loader->error);
  for (size_t i = 0; i < map->count && !status; i++) {
    const char *name = map->keys[i]->text;
    if (*name && !strchr(name, '.')) continue;
    status = tree_error(map->keys[i], loader->error, "the name '%s' may not be empty or hold a dot",
                        name);
  }
  return status;
}

pipeline_status_t loader_find_file(loader_t *loader, const tree_t *path, pipeline_status_t fault,
                                   const char **out) {
  *out = path->text;
  if (path->text[0] == '/') return PIPELINE_OK;
  const char *folders[] = {loader->config_folder, loader->model_folder};
  for (int i = 0; i < 2; i++) {
    *out = arena_format(loader->arena, "%s/%s", folders[i], path->text);
    if (!*out) return error_no_memory(loader->error);
    if (access(*out, F_OK) == 0) return PIPELINE_OK;
  }
  error_format(
      loader->error, fault,
      "there is no '%s' beside the config or in the model folder, %s; fetch it, or name its "
      "folder with --models or TARN_MODELS",
      path->text, loader->model_folder);
  tree_locate_error(path, fault, loader->error);
  return fault;
}

static const char *variable(const char *name) {
  const char *value = getenv(name);
  return value && *value ? value : NULL;
}

static const char *model_folder(arena_t *arena, const char *given) {
  if (!given) given = variable("TARN_MODELS");
  if (given) return given;
  const char *cache = variable("XDG_CACHE_HOME");
  const char *home = variable("HOME");
  if (cache) return arena_format(arena, "%s/tarn/models", cache);
  return arena_format(arena, "%s/.cache/tarn/models", home ? home : ".");
}

static pipeline_status_t check_version(const tree_t *root, pipeline_error_t *error) {
  const tree_t *version = tree_get(root, "version");
  double number = 0;
  if (!version || (parse_number(version->text, &number) && number == FORMAT_VERSION))
    return PIPELINE_OK;
  return tree_error(version, error, "this Tarn reads configs of version %d, not '%s'",
                    FORMAT_VERSION, version->text);
}

typedef struct sections {
  const tree_t *version;
  const tree_t *inputs;
  const tree_t *models;
  const tree_t *steps;
  const tree_t *outputs;
} sections_t;

static pipeline_status_t read_sections(const tree_t *root, sections_t *sections,
                                       pipeline_error_t *error) {
  static const tree_t none = {.kind = TREE_MAP};
  static const param_t table[] = {
      {PARAM(sections_t, version, PARAM_TREE), .required = true},
      {PARAM(sections_t, inputs, PARAM_TREE), .required = true},
      {PARAM(sections_t, models, PARAM_TREE)},
      {PARAM(sections_t, steps, PARAM_TREE), .required = true},
      {PARAM(sections_t, outputs, PARAM_TREE), .required = true},
      {0},
  };
  *sections = (sections_t){.models = &none};
  pipeline_status_t status = check_version(root, error);
  return status ? status : params_read(root, "the config", table, NULL, sections, error);
}

static pipeline_status_t load(loader_t *loader, const char *path,
                              const pipeline_options_t *options) {
  definition_t *definition = loader->definition;
  const char *slash = strrchr(path, '/');
  const char *own_path = arena_text(loader->arena, path, strlen(path));
  loader->config_folder = slash ? arena_text(loader->arena, path, slash - path) : ".";
  loader->model_folder = model_folder(loader->arena, options->model_folder);
  if (!own_path || !loader->config_folder || !loader->model_folder)
    return error_no_memory(loader->error);
  definition->name = own_path + (slash ? slash + 1 - path : 0);
  const tree_t *root = NULL;
  sections_t sections;
  pipeline_status_t status = tree_read(own_path, loader->arena, &root, loader->error);
  if (!status) status = read_sections(root, &sections, loader->error);
  if (!status) status = load_inputs(loader, sections.inputs);
  if (!status) status = runtime_get(options->device, &definition->runtime, loader->error);
  if (status) return status;
  status = pool_account_open(definition->runtime->pool, "pipeline", definition->name, 0,
                             &definition->account, loader->error);
  if (!status) status = load_models(loader, sections.models);
  if (!status) status = load_steps(loader, sections.steps);
  if (!status) status = load_outputs(loader, sections.outputs);
  for (size_t i = 0; i < definition->step_count && !status; i++) {
    if (definition->steps[i]->model) status = model_step_warm(definition->steps[i], loader->error);
  }
  return status;
}

pipeline_status_t definition_load(const char *path, const pipeline_options_t *options,
                                  definition_t **out, pipeline_error_t *error) {
  *out = NULL;
  definition_t *definition = memory_zeroed(1, sizeof *definition);
  if (!definition) return error_no_memory(error);
  loader_t loader = {.definition = definition, .arena = &definition->arena, .error = error};
  pipeline_status_t status = load(&loader, path, options);
  if (status != PIPELINE_OK) {
    definition_destroy(definition);
    return status;
  }
  *out = definition;
  return PIPELINE_OK;
}
