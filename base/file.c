#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "base/text.h"

pipeline_status_t file_failure(pipeline_status_t fault, pipeline_error_t *error) {
  struct rlimit files = {0};
  switch (errno) {
    case EMFILE:
      getrlimit(RLIMIT_NOFILE, &files);
      return error_set(error, PIPELINE_OUT_OF_MEMORY,
                       "the process is at its limit of %llu open files; raise that with 'ulimit "
                       "-n', or close some (a loaded model keeps its files open)",
                       (unsigned long long)files.rlim_cur);
    case ENFILE:
      return error_set(
          error, PIPELINE_OUT_OF_MEMORY,
          "the system is at its limit of open files; raise fs.file-max, or close some");
    case ENOMEM:
      return error_no_memory(error);
    default:
      return error_set(error, fault, "%m");
  }
}

pipeline_status_t file_check_shortage(pipeline_error_t *error) {
  const int descriptor = open("/", O_PATH | O_CLOEXEC);
  if (descriptor >= 0) close(descriptor);
  const bool is_short = descriptor < 0 && (errno == EMFILE || errno == ENFILE || errno == ENOMEM);
  return is_short ? file_failure(PIPELINE_OUT_OF_MEMORY, error) : PIPELINE_OK;
}

static pipeline_status_t size_of(int descriptor, pipeline_status_t fault, size_t *bytes,
                                 pipeline_error_t *error) {
  struct stat facts;
  if (fstat(descriptor, &facts) != 0) return file_failure(fault, error);
  if (S_ISDIR(facts.st_mode)) return error_set(error, fault, "it is a folder, not a file");
  if (!S_ISREG(facts.st_mode)) return error_set(error, fault, "it is not a regular file");
  *bytes = (size_t)facts.st_size;
  return PIPELINE_OK;
}

pipeline_status_t file_open(const char *path, pipeline_status_t fault, int *descriptor,
                            size_t *bytes, pipeline_error_t *error) {
  /* Without O_NONBLOCK, opening a FIFO would wait for a writer. */
  *descriptor = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (*descriptor < 0) return file_failure(fault, error);
  pipeline_status_t status = size_of(*descriptor, fault, bytes, error);
  if (status != PIPELINE_OK) close(*descriptor);
  return status;
}

pipeline_status_t file_read_range(int descriptor, size_t offset, size_t bytes, void *to,
                                  pipeline_status_t fault, pipeline_error_t *error) {
  for (size_t done = 0; done < bytes;) {
    const ssize_t got = pread(descriptor, (char *)to + done, bytes - done, (off_t)(offset + done));
    if (got < 0 && errno != EINTR) return file_failure(fault, error);
    if (!got) return error_set(error, fault, "it was cut short while it was being read");
    done += max_int(got, 0);
  }
  return PIPELINE_OK;
}

static bool starts_with(const char *text, const char *start) {
  return strncasecmp(text, start, strlen(start)) == 0;
}

pipeline_status_t file_check_real(const void *data, size_t bytes, pipeline_status_t fault,
                                  pipeline_error_t *error) {
  char start[FILE_START_BYTES + 1] = "";
  memcpy(start, data, min_int(bytes, FILE_START_BYTES));
  const char *text = text_after_mark(start);
  text += strspn(text, " \t\r\n");
  if (starts_with(text, "version https://git-lfs")) {
    return error_set(
        error, fault,
        "it is a Git LFS pointer, not the file itself; fetch that with 'git lfs pull'");
  }
  /* A list of tokens may start with "<html>", and an SVG with "<?xml". */
  if (starts_with(text, "<!doctype html") ||
      (starts_with(text, "<html") && strcasestr(text, "<title>")) ||
      (starts_with(text, "<?xml") && strstr(text, "<Error>"))) {
    return error_set(error, fault, "it is a web page, not the file itself; download the raw file");
  }
  return PIPELINE_OK;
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
  const file_content_t file = {memory_take(bytes + 1), bytes};
  if (!file.data) return error_no_memory(error);
  file.data[bytes] = '\0';
  status = file_read_range(descriptor, 0, bytes, file.data, fault, error);
  if (status == PIPELINE_OK) status = file_check_real(file.data, bytes, fault, error);
  if (status == PIPELINE_OK) {
    *out = file;
  } else {
    memory_free(file.data);
  }
  return status;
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
