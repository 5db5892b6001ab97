/* Finding the files that a config names. */
#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/log.h"
#include "pipeline/config/loader.h"

/* `*out` is NULL if the file is in neither folder. */
static pipeline_status_t look_for(loader_t *loader, const char *path, const char **out) {
  const char *folders[] = {loader->definition->config_folder, loader->definition->model_folder};
  for (int i = 0; i < 2; i++) {
    *out = *path == '/' ? path : arena_format(loader->arena, "%s/%s", folders[i], path);
    if (!*out) return error_no_memory(loader->error);
    if (access(*out, F_OK) == 0) return PIPELINE_OK;
    if (errno == ENOMEM) return file_failure(PIPELINE_OUT_OF_MEMORY, loader->error);
  }
  *out = NULL;
  return PIPELINE_OK;
}

static void describe_missing(const loader_t *loader, const char *path, pipeline_status_t fault,
                             pipeline_error_t *out) {
  if (*path == '/') {
    error_format(out, fault, "there is no '%s'", path);
    return;
  }
  error_format(out, fault,
               "there is no '%s' beside the config or in the model folder, %s; fetch it "
               "(for a shipped config, run: tarn-fetch-models %s), or name its folder with "
               "--models or TARN_MODELS",
               path, loader->definition->model_folder, path);
}

pipeline_status_t loader_find_file(loader_t *loader, const tree_t *path, pipeline_status_t fault,
                                   const char **out) {
  *out = path->text;
  if (path->text[0] == '/') return PIPELINE_OK; /* Opening it will say what is wrong. */
  const pipeline_status_t status = look_for(loader, path->text, out);
  if (status || *out) return status;
  describe_missing(loader, path->text, fault, loader->error);
  tree_locate_error(path, fault, loader->error);
  return fault;
}

pipeline_status_t loader_find_first_file(loader_t *loader, const tree_t *paths, const char *subject,
                                         pipeline_status_t fault, const tree_t **place,
                                         const char **out) {
  const tree_t *first = tree_entry(paths, 0);
  for (size_t i = 0; i < tree_entry_count(paths); i++) {
    *place = tree_entry(paths, i);
    const pipeline_status_t status = look_for(loader, (*place)->text, out);
    if (status != PIPELINE_OK) return status;
    if (!*out) continue;
    if (i > 0) {
      pipeline_error_t missing;
      describe_missing(loader, first->text, fault, &missing);
      log_note(PIPELINE_LOG_WARNING, "%s: %s falls back on '%s': %s", loader->definition->name,
               subject, (*place)->text, missing.message);
    }
    return PIPELINE_OK;
  }
  *place = first;
  return loader_find_file(loader, first, fault, out);
}

pipeline_status_t loader_find_given_file(loader_t *loader, const char *path, const tree_t *place,
                                         pipeline_status_t fault, const char **out) {
  tree_t given = *place;
  given.text = *out = path;
  return access(path, F_OK) == 0 ? PIPELINE_OK : loader_find_file(loader, &given, fault, out);
}

static const char *variable(const char *name) {
  const char *value = getenv(name);
  return value && *value ? value : NULL;
}

const char *loader_model_folder(arena_t *arena, const char *given) {
  if (!given) given = variable("TARN_MODELS");
  if (given) return given;
  const char *cache = variable("XDG_CACHE_HOME");
  const char *home = variable("HOME");
  if (cache) return arena_format(arena, "%s/tarn/models", cache);
  return arena_format(arena, "%s/.cache/tarn/models", home ? home : ".");
}
