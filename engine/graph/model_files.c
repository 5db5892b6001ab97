#include "engine/graph/model_files.h"

#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/numbers.h"

pipeline_status_t model_files_open(model_files_t *files, const char *path,
                                   pipeline_error_t *error) {
  *files = (model_files_t){.descriptor = -1};
  files->path = arena_text(&files->arena, path, strlen(path));
  if (!files->path) return error_no_memory(error);
  int descriptor = -1;
  size_t bytes = 0;
  pipeline_status_t status = file_open(path, PIPELINE_BAD_MODEL, &descriptor, &bytes, error);
  if (status == PIPELINE_OK) files->descriptor = descriptor;
  return status;
}

void model_files_unmap(model_files_t *files) {
  for (; files->deferred_count; files->deferred_count--) {
    const deferred_t *deferred = &files->deferred[files->deferred_count - 1];
    munmap(deferred->data, deferred->bytes);
  }
}

void model_files_close(model_files_t *files) {
  model_files_unmap(files);
  for (size_t i = 0; i < files->external_count; i++) close(files->external[i].descriptor);
  if (files->descriptor >= 0) close(files->descriptor);
  memory_free(files->external);
  memory_free(files->deferred);
  arena_clear(&files->arena);
}

static bool is_same_file(int a, int b) {
  struct stat first;
  struct stat second;
  return fstat(a, &first) == 0 && fstat(b, &second) == 0 && first.st_dev == second.st_dev &&
         first.st_ino == second.st_ino;
}

bool model_files_are_same(const model_files_t *a, const model_files_t *b) {
  bool same = a->external_count == b->external_count && is_same_file(a->descriptor, b->descriptor);
  for (size_t i = 0; i < a->external_count && same; i++) {
    same = strcmp(a->external[i].location, b->external[i].location) == 0 &&
           is_same_file(a->external[i].descriptor, b->external[i].descriptor);
  }
  return same;
}

static bool stays_in_folder(const char *location) {
  if (!*location || *location == '/') return false;
  for (const char *part = location; *part; part += strspn(part, "/")) {
    size_t length = strcspn(part, "/");
    if (length == 2 && strncmp(part, "..", 2) == 0) return false;
    part += length;
  }
  return true;
}

static pipeline_status_t add_external(model_files_t *files, const char *location,
                                      pipeline_error_t *error) {
  if (!stays_in_folder(location)) {
    return error_set(error, PIPELINE_BAD_MODEL, "it must lie within the model's folder");
  }
  const char *slash = strrchr(files->path, '/');
  const int folder_length = slash ? (int)(slash + 1 - files->path) : 0;
  const char *path = arena_format(&files->arena, "%.*s%s", folder_length, files->path, location);
  if (!path || !memory_reserve(&files->external, &files->external_capacity,
                               files->external_count + 1, sizeof(external_file_t))) {
    return error_no_memory(error);
  }
  external_file_t file = {path + folder_length};
  size_t bytes = 0;
  pipeline_status_t status = file_open(path, PIPELINE_BAD_MODEL, &file.descriptor, &bytes, error);
  if (status != PIPELINE_OK) return status;
  files->external[files->external_count++] = file;
  char start[FILE_START_BYTES];
  bytes = min_int(bytes, sizeof start);
  status = file_read_range(file.descriptor, 0, bytes, start, PIPELINE_BAD_MODEL, error);
  return status ? status : file_check_real(start, bytes, PIPELINE_BAD_MODEL, error);
}

static pipeline_status_t check_range(const external_file_t *file, const external_range_t *range,
                                     pipeline_error_t *error) {
  struct stat facts;
  if (fstat(file->descriptor, &facts) != 0) return file_failure(PIPELINE_BAD_MODEL, error);
  if (range->offset + range->bytes <= (size_t)facts.st_size) return PIPELINE_OK;
  return error_set(error, PIPELINE_BAD_MODEL, "it is cut short: it has %zu bytes, but needs %zu",
                   (size_t)facts.st_size, range->offset + range->bytes);
}

static pipeline_status_t defer(model_files_t *files, size_t file, const external_range_t *range,
                               const void **out, pipeline_error_t *error) {
  if (!memory_reserve(&files->deferred, &files->deferred_capacity, files->deferred_count + 1,
                      sizeof(deferred_t))) {
    return error_no_memory(error);
  }
  void *data = mmap(NULL, range->bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED) return error_no_memory(error);
  madvise(data, range->bytes, MADV_HUGEPAGE);
  files->deferred[files->deferred_count++] = (deferred_t){data, range->bytes, file, range->offset};
  *out = data;
  return PIPELINE_OK;
}

static pipeline_status_t read_now(const external_file_t *file, const external_range_t *range,
                                  arena_t *arena, const void **out, pipeline_error_t *error) {
  void *data = arena_take(arena, range->bytes);
  if (!data) return error_no_memory(error);
  *out = data;
  return file_read_range(file->descriptor, range->offset, range->bytes, data, PIPELINE_BAD_MODEL,
                         error);
}

pipeline_status_t model_files_read(model_files_t *files, const external_range_t *range,
                                   arena_t *arena, const void **out, pipeline_error_t *error) {
  const char *location = range->location;
  size_t i = 0;
  while (i < files->external_count && strcmp(files->external[i].location, location) != 0) i++;
  pipeline_status_t status =
      i < files->external_count ? PIPELINE_OK : add_external(files, location, error);
  if (status == PIPELINE_OK) status = check_range(&files->external[i], range, error);
  if (status == PIPELINE_OK) {
    status = arena ? read_now(&files->external[i], range, arena, out, error)
                   : defer(files, i, range, out, error);
  }
  return status == PIPELINE_OK ? status : error_prefix(error, status, "file '%s'", location);
}

static deferred_t *deferred_at(const model_files_t *files, const void *data) {
  for (size_t i = 0; i < files->deferred_count; i++) {
    if (files->deferred[i].data == data) return &files->deferred[i];
  }
  return NULL;
}

bool model_files_defers(const model_files_t *files, const void *data) {
  return deferred_at(files, data) != NULL;
}

pipeline_status_t model_files_fetch(model_files_t *files, const void *data,
                                    pipeline_error_t *error) {
  deferred_t *deferred = deferred_at(files, data);
  if (!deferred || deferred->present) return PIPELINE_OK;
  if (mprotect(deferred->data, deferred->bytes, PROT_READ | PROT_WRITE) != 0) {
    return error_no_memory(error);
  }
  const external_file_t *file = &files->external[deferred->file];
  pipeline_status_t status = file_read_range(file->descriptor, deferred->offset, deferred->bytes,
                                             deferred->data, PIPELINE_BAD_MODEL, error);
  deferred->present = status == PIPELINE_OK;
  return deferred->present ? status : error_prefix(error, status, "file '%s'", file->location);
}

void model_files_drop_pages(model_files_t *files, const void *data) {
  deferred_t *deferred = deferred_at(files, data);
  if (!deferred) return;
  madvise(deferred->data, deferred->bytes, MADV_DONTNEED);
  mprotect(deferred->data, deferred->bytes, PROT_NONE);
  deferred->present = false;
}

pipeline_status_t model_files_hash_external(const model_files_t *files, struct sha256_ctx *hash,
                                            pipeline_error_t *error) {
  if (!files->external_count) return PIPELINE_OK;
  uint8_t *chunk = memory_take(MIB);
  pipeline_status_t status = chunk ? PIPELINE_OK : error_no_memory(error);
  for (size_t i = 0; i < files->external_count && !status; i++) {
    ssize_t got;
    for (off_t at = 0; (got = pread(files->external[i].descriptor, chunk, MIB, at)) > 0;
         at += got) {
      sha256_update(hash, (size_t)got, chunk);
    }
    if (got < 0) status = file_failure(PIPELINE_BAD_MODEL, error);
    if (status) error_prepend(error, status, "file '%s'", files->external[i].location);
  }
  memory_free(chunk);
  return status;
}
