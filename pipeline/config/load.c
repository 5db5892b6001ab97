/* The top level of a config, and what its parts share. */
#include <limits.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "pipeline/config/loader.h"
#include "pipeline/definition/demand.h"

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

scope_t *loader_add_scope(loader_t *loader, const scope_t *parent, const char *name) {
  definition_t *definition = loader->definition;
  const scope_t scope = {parent, name, definition->scope_count++};
  return definition->scopes[scope.index] = arena_copy(loader->arena, &scope, sizeof scope);
}

slot_t loader_new_slot(loader_t *loader, const scope_t *scope, const char *owner, const char *port,
                       kind_t kind) {
  definition_t *definition = loader->definition;
  return (slot_t){owner,
                  port,
                  kind,
                  scope,
                  definition->scopes[scope->index]->column_count++,
                  definition->slot_count++,
                  .example = {-1}};
}

/* Makes a path absolute, so that a later swap or reload does not depend on the working
 * directory. */
static const char *absolute(arena_t *arena, const char *path, size_t length) {
  char here[PATH_MAX];
  if (*path == '/' || !getcwd(here, sizeof here)) return arena_text(arena, path, length);
  return arena_format(arena, "%s%s%.*s", here, length ? "/" : "", (int)length, path);
}

static pipeline_status_t check_version(const tree_t *root, pipeline_error_t *error) {
  const tree_t *version = tree_get(root, "version");
  double number = 0;
  if (!version || (parse_number(version->text, &number) && number == FORMAT_VERSION)) {
    return PIPELINE_OK;
  }
  return tree_error(version, error, "this Tarn reads configs of version %d, not '%s'",
                    FORMAT_VERSION, version->text);
}

typedef struct sections {
  const tree_t *version;
  const tree_t *inputs;
  const tree_t *models;
  const tree_t *steps;
  const tree_t *outputs;
  const tree_t *sequences;
  const char *name;
  int priority;
  bool refuse_late;
} sections_t;

const param_t section_params[] = {
    {PARAM(sections_t, version, PARAM_TREE), .required = true},
    {PARAM(sections_t, inputs, PARAM_TREE), .required = true},
    {PARAM(sections_t, models, PARAM_TREE)},
    {PARAM(sections_t, steps, PARAM_TREE), .required = true},
    {PARAM(sections_t, outputs, PARAM_TREE), .required = true},
    {PARAM(sections_t, sequences, PARAM_TREE)},
    {PARAM(sections_t, name, PARAM_TEXT)},
    {PARAM(sections_t, priority, PARAM_CHOICE), .choices = priority_names},
    {PARAM(sections_t, refuse_late, PARAM_FLAG)},
    {0},
};

static pipeline_status_t read_sections(const tree_t *root, sections_t *sections,
                                       pipeline_error_t *error) {
  static const tree_t none = {.kind = TREE_MAP};
  *sections = (sections_t){.models = &none, .priority = PRIORITY_NORMAL};
  pipeline_status_t status = expect_map(root, "the config", error);
  if (!status) status = check_version(root, error);
  for (size_t i = 0; i < root->count && !status; i++) {
    if (strncmp(root->keys[i]->text, ANCHOR_SECTION, strlen(ANCHOR_SECTION)) == 0) continue;
    status = params_check_key(root->keys[i], "the config", section_params, NULL, error);
    if (status && root->items[i]->has_anchor) {
      error_append(error, " (to keep anchors in it, call it '" ANCHOR_SECTION "%s')",
                   root->keys[i]->text);
    }
  }
  return status ? status : params_read_values(root, "the config", section_params, sections, error);
}

static pipeline_status_t keep_text(loader_t *loader, const char *path) {
  const definition_t *same = source_is_swap(loader->source) ? loader->source->previous : NULL;
  file_content_t file = {0};
  pipeline_status_t status =
      same ? PIPELINE_OK : file_read(path, MIB, PIPELINE_BAD_CONFIG, &file, loader->error);
  if (status != PIPELINE_OK) return error_prefix(loader->error, status, "%s", path);
  definition_t *definition = loader->definition;
  definition->text_bytes = same ? same->text_bytes : file.bytes;
  definition->text =
      arena_text(loader->arena, same ? same->text : file.data, definition->text_bytes);
  memory_free(file.data);
  return definition->text ? PIPELINE_OK : error_no_memory(loader->error);
}

static pipeline_status_t read_config(loader_t *loader, const tree_t **root) {
  const definition_source_t *source = loader->source;
  const definition_t *previous = source->previous;
  definition_t *definition = loader->definition;
  arena_t *arena = loader->arena;
  definition->model_overrides = previous ? previous->model_overrides : source->model_overrides;
  const char *path = NULL;
  if (source->path) {
    path = arena_text(arena, source->path, strlen(source->path));
  } else if (previous) {
    path = arena_format(arena, "%s/%s", previous->config_folder, previous->name);
  }
  const char *models =
      previous ? previous->model_folder : loader_model_folder(arena, source->model_folder);
  if (!path || !models) return error_no_memory(loader->error);
  const char *slash = strrchr(path, '/');
  definition->name = slash ? slash + 1 : path;
  definition->config_folder = absolute(arena, path, slash ? (size_t)(slash - path) : 0);
  definition->model_folder = absolute(arena, models, strlen(models));
  if (!definition->config_folder || !definition->model_folder) {
    return error_no_memory(loader->error);
  }
  pipeline_status_t status = keep_text(loader, path);
  return status ? status
                : tree_read(path, definition->text, definition->text_bytes, arena, root,
                            loader->error);
}

/* A pipeline keeps its first title, so that its metrics go on under it. */
static pipeline_status_t keep_sharing(loader_t *loader, const sections_t *sections) {
  definition_t *definition = loader->definition;
  const definition_source_t *source = loader->source;
  const char *title = source->previous ? source->previous->title : source->title;
  if (!title || !*title) {
    title = sections->name && *sections->name ? sections->name : definition->name;
  }
  definition->title = arena_text(loader->arena, title, strlen(title));
  definition->priority = sections->priority;
  definition->refuse_late = sections->refuse_late;
  return definition->title ? PIPELINE_OK : error_no_memory(loader->error);
}

static pipeline_status_t attach_to_device(loader_t *loader) {
  definition_t *definition = loader->definition;
  const definition_t *previous = loader->source->previous;
  if (previous) {
    definition->runtime = runtime_retain(previous->runtime);
    definition->account = pool_account_retain(previous->account);
    return PIPELINE_OK;
  }
  pipeline_status_t status =
      runtime_get_for_work(loader->source->device, &definition->runtime, loader->error);
  if (status != PIPELINE_OK) return status;
  return pool_account_open(definition->runtime->pool, "pipeline", definition->title, 0,
                           &definition->account, loader->error);
}

/* Text copied from a web page often has no-break spaces, and nothing else in a message would show
 * them. */
static void mention_no_break_space(const char *text, pipeline_error_t *error) {
  const char *space = text ? strstr(text, "\xc2\xa0") : NULL;
  if (!space) return;
  size_t line = 1;
  for (; text < space; text++) line += *text == '\n';
  error_append(error, " (line %zu has a no-break space, which YAML does not take for a space)",
               line);
}

pipeline_status_t definition_load(const definition_source_t *source, const step_table_t *step_table,
                                  definition_t **out, pipeline_error_t *error) {
  *out = NULL;
  definition_t *definition = memory_zeroed(1, sizeof *definition);
  if (!definition) return error_no_memory(error);
  loader_t loader = {definition, &definition->arena, source, step_table, .error = error};
  const tree_t *root = NULL;
  sections_t sections;
  pipeline_status_t status = read_config(&loader, &root);
  if (!status) status = read_sections(root, &sections, error);
  if (!status) status = keep_sharing(&loader, &sections);
  if (!status) status = load_inputs(&loader, sections.inputs);
  if (!status) status = attach_to_device(&loader);
  if (!status) status = load_models(&loader, sections.models);
  if (!status) status = load_steps(&loader, sections.steps);
  if (!status) status = load_outputs(&loader, sections.outputs);
  if (!status) status = demand_find(definition, NULL, 0, loader.arena, &definition->demand, error);
  if (!status) status = load_sequences(&loader, sections.sequences);
  if (status == PIPELINE_BAD_CONFIG) mention_no_break_space(definition->text, error);
  if (status != PIPELINE_OK) {
    definition_destroy(definition);
    return status;
  }
  *out = definition;
  return PIPELINE_OK;
}
