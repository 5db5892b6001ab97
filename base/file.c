#include "base/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/numbers.h"

static pipeline_status_t size_of(int descriptor, pipeline_status_t fault, size_t *bytes,
                                 pipeline_error_t *error) {
  struct stat facts;
  if (fstat(descriptor, &facts) != 0) return error_set(error, fault, "%m");
  if (S_ISDIR(facts.st_mode)) return error_set(error, fault, "it is a folder, not a file");
  if (!S_ISREG(facts.st_mode)) return error_set(error, fault, "it is not a regular file");
  *bytes = (size_t)facts.st_size;
  return PIPELINE_OK;
}

pipeline_status_t file_open(const char *path, pipeline_status_t fault, int *descriptor,
                            size_t *bytes, pipeline_error_t *error) {
  /* Without O_NONBLOCK, opening a FIFO would wait for a writer. */
  *descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (*descriptor < 0) return error_set(error, fault, "%m");
  pipeline_status_t status = size_of(*descriptor, fault, bytes, error);
  if (status != PIPELINE_OK) close(*descriptor);
  return status;
}

pipeline_status_t file_read_open(int descriptor, size_t limit, pipeline_status_t fault,
                                 file_content_t *out, pipeline_error_t *error) {
  *out = (file_content_t){0};
  size_t bytes = 0;
  pipeline_status_t status = size_of(descriptor, fault, &bytes, error);
  if (status != PIPELINE_OK) return status;
  if (bytes > limit) {
    return error_set(error, fault, "it has %s, and the limit is %s", size_text(bytes).text,
                     size_text(limit).text);
  }
  file_content_t file = {memory_take(bytes + 1), 0};
  if (!file.data) return error_no_memory(error);
  ssize_t got = 1;
  for (; file.bytes < bytes && got > 0; file.bytes += max_int(got, 0)) {
    got = pread(descriptor, file.data + file.bytes, bytes - file.bytes, (off_t)file.bytes);
  }
  if (got < 0) {
    status = error_set(error, fault, "%m");
    memory_free(file.data);
    return status;
  }
  file.data[file.bytes] = '\0';
  *out = file;
  return PIPELINE_OK;
}

pipeline_status_t file_read(const char *path, size_t limit, pipeline_status_t fault,
                            file_content_t *out, pipeline_error_t *error) {
  *out = (file_content_t){0};
  int descriptor = -1;
  size_t bytes = 0;
  pipeline_status_t status = file_open(path, fault, &descriptor, &bytes, error);
  if (status != PIPELINE_OK) return status;
  status = file_read_open(descriptor, limit, fault, out, error);
  close(descriptor);
  return status;
}
