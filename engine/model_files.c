#include "engine/model_files.h"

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
  for (size_t i = 0; i < files->external_count; i++) {
    external_file_t *file = &files->external[i];
    if (file->mapping) munmap(file->mapping, file->bytes);
    file->mapping = NULL;
  }
}

void model_files_close(model_files_t *files) {
  model_files_unmap(files);
  for (size_t i = 0; i < files->external_count; i++) close(files->external[i].descriptor);
  if (files->descriptor >= 0) close(files->descriptor);
  memory_free(files->external);
  arena_clear(&files->arena);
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
  if (!stays_in_folder(location))
    return error_set(error, PIPELINE_BAD_MODEL, "it must lie within the model's folder");
  const char *slash = strrchr(files->path, '/');
  const int folder_length = slash ? (int)(slash + 1 - files->path) : 0;
  const char *path = arena_format(&files->arena, "%.*s%s", folder_length, files->path, location);
  if (!path || !memory_reserve(&files->external, &files->external_capacity,
                               files->external_count + 1, sizeof(external_file_t))) {
    return error_no_memory(error);
  }
  external_file_t file = {path + folder_length};
  pipeline_status_t status =
      file_open(path, PIPELINE_BAD_MODEL, &file.descriptor, &file.bytes, error);
  if (status == PIPELINE_OK) files->external[files->external_count++] = file;
  return status;
}

static pipeline_status_t map_range(external_file_t *file, size_t offset, size_t bytes,
                                   const void **out, pipeline_error_t *error) {
  struct stat facts;
  if (!file->mapping && fstat(file->descriptor, &facts) == 0) file->bytes = (size_t)facts.st_size;
  if (offset > file->bytes || bytes > file->bytes - offset) {
    return error_set(error, PIPELINE_BAD_MODEL, "it is cut short: it has %zu bytes, but needs %zu",
                     file->bytes, offset + bytes);
  }
  if (!file->mapping && file->bytes) {
    void *mapping = mmap(NULL, file->bytes, PROT_READ, MAP_PRIVATE, file->descriptor, 0);
    if (mapping == MAP_FAILED) return error_set(error, PIPELINE_OUT_OF_MEMORY, "cannot map it: %m");
    file->mapping = mapping;
  }
  *out = file->mapping ? file->mapping + offset : NULL;
  return PIPELINE_OK;
}

pipeline_status_t model_files_map(model_files_t *files, const char *location, size_t offset,
                                  size_t bytes, const void **out, pipeline_error_t *error) {
  size_t i = 0;
  while (i < files->external_count && strcmp(files->external[i].location, location) != 0) i++;
  pipeline_status_t status =
      i < files->external_count ? PIPELINE_OK : add_external(files, location, error);
  if (status == PIPELINE_OK) status = map_range(&files->external[i], offset, bytes, out, error);
  return status == PIPELINE_OK ? status : error_prefix(error, status, "file '%s'", location);
}

void model_files_drop_pages(model_files_t *files, const void *data) {
  for (size_t i = 0; i < files->external_count; i++) {
    const external_file_t *file = &files->external[i];
    if (file->mapping && (uintptr_t)data - (uintptr_t)file->mapping < file->bytes) {
      madvise(file->mapping, file->bytes, MADV_DONTNEED);
    }
  }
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
    if (got < 0)
      status = error_set(error, PIPELINE_BAD_MODEL, "file '%s': %m", files->external[i].location);
  }
  memory_free(chunk);
  return status;
}
