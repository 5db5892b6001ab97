/* pipeline_load_plugin. A plug-in that has loaded is never closed, since its steps stay in the
 * table. */
#define PIPELINE_PLUGIN_TYPES_ONLY

#include <dlfcn.h>
#include <elf.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <tarn/plugin.h>
#include <unistd.h>

#include "base/file.h"
#include "base/float_mode.h"
#include "base/memory.h"
#include "pipeline/api/arguments.h"
#include "pipeline/api/custom/program_error.h"
#include "pipeline/api/custom/registry.h"

#define FUNCTION_ADDRESS(result, name, parameters, arguments) pipeline_##name,
static const pipeline_plugin_functions_t functions = {sizeof functions,
                                                      PIPELINE_PLUGIN_FUNCTIONS(FUNCTION_ADDRESS)};

typedef struct plugin {
  struct plugin *next;
  void *handle;
  struct timespec modified; /* Its file's time when it was loaded. */
} plugin_t;

/* Held throughout a load, so that a file which two threads load is started once. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static plugin_t *loaded;

/* The dynamic loader ends the process with SIGBUS when it maps a file that was cut short. Linkers
 * put the section headers last, so a file that has those is whole. */
static pipeline_status_t check_whole(int file, size_t bytes, pipeline_error_t *error) {
  union {
    char text[FILE_START_BYTES];
    Elf64_Ehdr elf;
  } start = {0};
  const size_t count = min_int(bytes, sizeof start);
  pipeline_status_t status = file_read_range(file, 0, count, &start, PIPELINE_BAD_CONFIG, error);
  if (!status) status = file_check_real(&start, count, PIPELINE_BAD_CONFIG, error);
  if (status != PIPELINE_OK) return status;
  const Elf64_Ehdr *elf = &start.elf;
  if (memcmp(elf->e_ident, ELFMAG, SELFMAG) != 0) {
    return error_set(error, PIPELINE_BAD_CONFIG,
                     "it is not a shared library; build one with 'cc -shared -fPIC'");
  }
  if (elf->e_ident[EI_CLASS] == ELFCLASS64 &&
      elf->e_shoff + (uint64_t)elf->e_shnum * elf->e_shentsize > bytes) {
    return error_set(error, PIPELINE_BAD_CONFIG, "the file is cut short; copy or build it again");
  }
  return PIPELINE_OK;
}

/* Gives the dynamic loader an absolute path: it would search for a bare name, and it takes a
 * relative one for the file that had that name before the working directory changed. */
static pipeline_status_t find_file(const char *path, char *absolute, struct stat *facts,
                                   pipeline_error_t *error) {
  if (!realpath(path, absolute) || stat(absolute, facts) != 0) {
    return file_failure(PIPELINE_BAD_CONFIG, error);
  }
  int file = -1;
  size_t bytes = 0;
  pipeline_status_t status = file_open(absolute, PIPELINE_BAD_CONFIG, &file, &bytes, error);
  if (status != PIPELINE_OK) return status;
  status = check_whole(file, bytes, error);
  close(file);
  return status;
}

static pipeline_status_t start(void *handle, pipeline_error_t *error) {
  pipeline_plugin_entry_t *entry =
      (pipeline_plugin_entry_t *)dlsym(handle, "pipeline_plugin_entry");
  const pipeline_plugin_t *plugin = entry ? entry(&functions) : NULL;
  if (!plugin || !plugin->version || !plugin->init) {
    return error_set(error, PIPELINE_BAD_CONFIG,
                     "this library is not a plug-in; one of its files must include <tarn/plugin.h> "
                     "and define pipeline_plugin_init");
  }
  if (strverscmp(plugin->version, PIPELINE_VERSION) > 0) {
    return error_set(error, PIPELINE_UNSUPPORTED,
                     "it was built for Tarn %s, but this is Tarn " PIPELINE_VERSION
                     "; build it against this version, or upgrade Tarn",
                     plugin->version);
  }
  pipeline_error_t own = program_error_blank();
  return program_error_pass_on(plugin->init(&own), &own, error);
}

static const plugin_t *find_loaded(const void *handle) {
  const plugin_t *plugin = loaded;
  while (plugin && plugin->handle != handle) plugin = plugin->next;
  return plugin;
}

/* The dynamic loader gives the old code for a path that it has loaded, whatever is there now. */
static pipeline_status_t check_unchanged(const plugin_t *before, const plugin_t *now,
                                         pipeline_error_t *error) {
  if (before->modified.tv_sec == now->modified.tv_sec &&
      before->modified.tv_nsec == now->modified.tv_nsec) {
    return PIPELINE_OK;
  }
  return error_set(error, PIPELINE_UNSUPPORTED,
                   "it has changed since it was loaded, and only a new process can load it again");
}

/* Takes `plugin`. The caller holds the lock. */
static pipeline_status_t load(plugin_t *plugin, const char *path, pipeline_error_t *error) {
  step_group_t steps;
  registry_begin_group(&steps);
  plugin->handle = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  const plugin_t *before = find_loaded(plugin->handle);
  pipeline_status_t status;
  if (plugin->handle) {
    status = before ? check_unchanged(before, plugin, error) : start(plugin->handle, error);
  } else {
    status = error_set(error, PIPELINE_BAD_CONFIG, "cannot load it: %s", dlerror());
  }
  status = registry_end_group(&steps, status, error);
  if (!before && status == PIPELINE_OK) {
    plugin->next = loaded;
    loaded = plugin;
    return status;
  }
  if (plugin->handle) dlclose(plugin->handle);
  memory_free(plugin);
  return status;
}

pipeline_status_t pipeline_load_plugin(const char *path, pipeline_error_t *error) {
  if (!path) return error_null_argument(error);
  char absolute[PATH_MAX];
  struct stat facts = {0};
  pipeline_status_t status = find_file(path, absolute, &facts, error);
  plugin_t *plugin = status ? NULL : memory_zeroed(1, sizeof *plugin);
  if (!status && !plugin) status = error_no_memory(error);
  if (status == PIPELINE_OK) {
    plugin->modified = facts.st_mtim;
    /* Opening a library that was linked with -ffast-math changes the thread's mode. */
    const fenv_t mode = float_mode_reset();
    pthread_mutex_lock(&lock);
    status = load(plugin, absolute, error);
    pthread_mutex_unlock(&lock);
    float_mode_restore(&mode);
  }
  return status ? error_prefix(error, status, "plug-in '%s'", path) : status;
}
