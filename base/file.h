#ifndef TARN_BASE_FILE_H
#define TARN_BASE_FILE_H

#include "base/error.h"

typedef struct file_content {
  char *data; /* Followed by a terminator. Free it with memory_free. */
  size_t bytes;
} file_content_t;

/* Reads a whole regular file of at most `limit` bytes. What is the file's fault is reported as
 * `fault`, in a message that leaves naming the file to the caller. */
pipeline_status_t file_read(const char *path, size_t limit, pipeline_status_t fault,
                            file_content_t *out, pipeline_error_t *error);

/* The two halves of file_read, for a file that is kept open. */
pipeline_status_t file_open(const char *path, pipeline_status_t fault, int *descriptor,
                            size_t *bytes, pipeline_error_t *error);
pipeline_status_t file_read_open(int descriptor, size_t limit, pipeline_status_t fault,
                                 file_content_t *out, pipeline_error_t *error);

#endif
