#include "server/common/text_file.h"

#include <errno.h>
#include <fcntl.h>
#include <jansson.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

enum { TEXT_LIMIT = 16 << 20 };

/* Gives what is wrong, or NULL. */
static const char *read_whole(int file, char **out) {
  struct stat about;
  if (file < 0 || fstat(file, &about) != 0) return strerror(errno);
  if (!S_ISREG(about.st_mode)) return "it is not a regular file";
  if (about.st_size > TEXT_LIMIT) return "it is over the limit of 16 MiB";
  *out = calloc(about.st_size + 1, 1);
  const ssize_t bytes = *out ? read(file, *out, about.st_size) : -1;
  if (bytes < 0) return strerror(errno);
  json_t *as_utf8 = strlen(*out) == (size_t)bytes ? json_string(*out) : NULL;
  const char *fault = as_utf8 ? NULL : "it is not UTF-8; save it as UTF-8";
  json_decref(as_utf8);
  return fault;
}

char *text_file_read(const char *path, failure_t *failure) {
  static const char mark[] = "\xef\xbb\xbf";
  const int file = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK); /* A pipe would block. */
  char *text = NULL;
  const char *fault = read_whole(file, &text);
  if (file >= 0) close(file);
  if (fault || !text) {
    failure_note(failure, OUTCOME_INVALID, "%s: %s", path, fault);
    free(text);
    return NULL;
  }
  const char *start = strncmp(text, mark, strlen(mark)) == 0 ? text + strlen(mark) : text;
  return memmove(text, start, strlen(start) + 1);
}
