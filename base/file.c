#include "base/file.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/numbers.h"

static pipeline_status_t read_open_file(int descriptor, size_t limit, pipeline_status_t fault,
                                        file_content_t *out, pipeline_error_t *error) {
  struct stat facts;
  if (fstat(descriptor, &facts) != 0) return error_set(error, fault, "%m");
  if (S_ISDIR(facts.st_mode)) return error_set(error, fault, "it is a folder, not a file");
  if (!S_ISREG(facts.st_mode)) return error_set(error, fault, "it is not a regular file");
  size_t bytes = (size_t)facts.st_size;
  if (bytes > limit) {
    return error_set(error, fault, "it has %s, and the limit is %s", size_text(bytes).text,
                     size_text(limit).text);
  }
  out->data = memory_take(bytes + 1);
  if (!out->data) return error_no_memory(error);
  while (out->bytes < bytes) {
    ssize_t got = read(descriptor, out->data + out->bytes, bytes - out->bytes);
    if (got < 0) return error_set(error, fault, "%m");
    if (got == 0) break;
    out->bytes += (size_t)got;
  }
  out->data[out->bytes] = '\0';
  return PIPELINE_OK;
}

pipeline_status_t file_read(const char *path, size_t limit, pipeline_status_t fault,
                            file_content_t *out, pipeline_error_t *error) {
  *out = (file_content_t){0};
  /* Without O_NONBLOCK, opening a FIFO would wait for a writer. */
  int descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0) return error_set(error, fault, "%m");
  pipeline_status_t status = read_open_file(descriptor, limit, fault, out, error);
  close(descriptor);
  if (status != PIPELINE_OK) {
    memory_free(out->data);
    *out = (file_content_t){0};
  }
  return status;
}
