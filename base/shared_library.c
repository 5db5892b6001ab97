#include "base/shared_library.h"

#include <dlfcn.h>
#include <pthread.h>
#include <string.h>

#include "base/file.h"

static pipeline_status_t fill_table(shared_library_t *library, pipeline_error_t *error) {
  void *handle = dlopen(library->file, RTLD_NOW | RTLD_LOCAL);
  if (!handle && file_check_shortage(error)) {
    return error_prefix(error, PIPELINE_OUT_OF_MEMORY, "%s", library->file);
  }
  if (!handle) return error_set(error, PIPELINE_UNSUPPORTED, "%s", dlerror());
  for (size_t i = 0; library->names[i]; i++) {
    void *function = dlsym(handle, library->names[i]);
    if (!function) {
      dlclose(handle);
      return error_set(error, PIPELINE_UNSUPPORTED, "%s is too old: it has no %s", library->file,
                       library->names[i]);
    }
    memcpy((char *)library->table + i * sizeof function, &function, sizeof function);
  }
  library->handle = handle;
  return PIPELINE_OK;
}

pipeline_status_t shared_library_open(shared_library_t *library, pipeline_error_t *error) {
  static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
  pthread_mutex_lock(&lock);
  pipeline_status_t status = library->handle ? PIPELINE_OK : fill_table(library, error);
  pthread_mutex_unlock(&lock);
  return status;
}
