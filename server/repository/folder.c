#include "server/repository/folder.h"

#include <dirent.h>
#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>

#include "server/common/settings.h"
#include "server/common/text_file.h"

/* The files by which Triton knows its other back ends when there is no config. */
static const struct {
  const char *file;
  const char *back_end;
} foreign_files[] = {
    {"model.plan", "tensorrt"},       {"model.pt", "pytorch"},
    {"model.py", "python"},           {"model.savedmodel", "tensorflow"},
    {"model.graphdef", "tensorflow"}, {"model.xml", "openvino"},
    {"model.dali", "dali"},
};

/* Writes the path, and gives the kind of file that is there, or 0. */
static mode_t look_at(char path[PATH_MAX], const char *folder, const char *name) {
  struct stat about;
  const bool fits = snprintf(path, PATH_MAX, "%s/%s", folder, name) < PATH_MAX;
  return fits && stat(path, &about) == 0 ? about.st_mode & S_IFMT : 0;
}

/* Finds the pipeline or the model in `place`. A model with external data may be a folder. */
static bool find_file(const char *place, const model_config_t *config, source_t *source) {
  char path[PATH_MAX];
  source->is_pipeline = look_at(source->path, place, "pipeline.yaml");
  if (source->is_pipeline) return true;
  if (look_at(path, place, config->file_name) == S_IFDIR) {
    return look_at(source->path, path, "model.onnx");
  }
  return look_at(source->path, place, config->file_name);
}

static bool refuse_empty(const char *place, const model_config_t *config, failure_t *failure) {
  char path[PATH_MAX];
  for (size_t i = 0; i < COUNT_OF(foreign_files); i++) {
    if (!look_at(path, place, foreign_files[i].file)) continue;
    return fail_invalid(failure, "its %s is for the back end '%s', but Tarn runs only ONNX models",
                        foreign_files[i].file, foreign_files[i].back_end);
  }
  return fail_invalid(failure, "%s holds neither pipeline.yaml nor %s", place, config->file_name);
}

static bool add_version(folder_t *folder, const folder_t *previous, const char *home,
                        const char *place, int64_t version) {
  const model_config_t *config = &folder->config;
  const bool may_have_others = config->listed_versions || config->latest_versions > 1;
  char title[NAME_MAX + 24];
  snprintf(title, sizeof title, may_have_others ? "%s:%" PRId64 : "%s", folder->name, version);
  source_t source = {version, .folder = home, .title = title};
  if (!find_file(place, config, &source)) return refuse_empty(place, config, &folder->failure);
  return served_open(&source, config, folder_version(previous, version),
                     &folder->versions[folder->version_count++], &folder->failure);
}

static int is_version(const struct dirent *entry) {
  int64_t version;
  return *entry->d_name != '0' && parse_count(entry->d_name, &version);
}

static bool add_versions(folder_t *folder, const folder_t *previous, const char *home) {
  struct dirent **found = NULL;
  const int count = scandir(home, &found, is_version, versionsort);
  if (count < 0) return fail_invalid(&folder->failure, "%s: %s", home, strerror(errno));
  folder->versions = calloc(count + 1, sizeof *folder->versions);
  bool is_sound = folder->versions || fail_no_memory(&folder->failure);
  const bool is_flat = !count || find_file(home, &folder->config, &(source_t){0});
  if (is_sound && is_flat) is_sound = add_version(folder, previous, home, home, 1);
  for (int i = count - 1; i >= 0; i--) {
    const int64_t version = strtoll(found[i]->d_name, NULL, 10);
    char place[PATH_MAX];
    look_at(place, home, found[i]->d_name);
    if (is_sound && !is_flat && model_config_serves(&folder->config, version, count - 1 - i)) {
      is_sound = add_version(folder, previous, home, place, version);
    }
    free(found[i]);
  }
  free(found);
  return is_sound &&
         (folder->version_count ||
          fail_invalid(&folder->failure, "its 'version_policy' chooses none of its versions"));
}

static bool read_config(folder_t *folder, const char *home) {
  char path[PATH_MAX];
  json_t *tree = NULL;
  if (look_at(path, home, "config.pbtxt")) {
    char *text = text_file_read(path, &folder->failure);
    tree = text ? pbtxt_parse(path, text, &folder->failure) : NULL;
    free(text);
    if (!tree) return false;
  }
  return model_config_read(tree, &folder->config, &folder->failure);
}

static void close_versions(folder_t *folder) {
  while (folder->version_count) served_close(&folder->versions[--folder->version_count]);
}

static folder_t *create(const char *name) {
  folder_t *folder = calloc(1, sizeof *folder);
  if (folder) snprintf(folder->name, sizeof folder->name, "%s", name);
  return folder;
}

folder_t *folder_open(const char *name, const folder_t *previous) {
  folder_t *folder = create(name);
  if (!folder) return NULL;
  char home[PATH_MAX];
  look_at(home, settings.repository, name);
  if (!read_config(folder, home) || !add_versions(folder, previous, home)) {
    close_versions(folder);
  } else if (!folder_version(previous, 0) ||
             !json_equal(folder->config.tree, previous->config.tree)) {
    model_config_log_ignored(&folder->config, name, folder->versions->pipeline != NULL);
  }
  return folder;
}

folder_t *folder_unloaded(const char *name) {
  folder_t *folder = create(name);
  if (!folder) return NULL;
  folder->is_unloaded = true;
  failure_note(&folder->failure, OUTCOME_INVALID, "unloaded");
  return folder;
}

void folder_close(folder_t *folder) {
  if (!folder) return;
  close_versions(folder);
  free(folder->versions);
  json_decref(folder->config.tree);
  free(folder);
}

const served_t *folder_version(const folder_t *folder, int64_t version) {
  for (size_t i = 0; folder && i < folder->version_count; i++) {
    if (!version || folder->versions[i].version == version) return &folder->versions[i];
  }
  return NULL;
}
