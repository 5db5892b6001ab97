/* Reading files, and telling a fault of a file from a shortage of the system. */
#ifndef TARN_BASE_FILE_H
#define TARN_BASE_FILE_H

#include "base/error.h"

typedef struct file_content {
  char *data; /* Followed by a terminator. Free it with memory_free. */
  size_t bytes;
} file_content_t;

/* Reports the errno of a call on a file that has just failed. A shortage of descriptors or memory
 * is PIPELINE_OUT_OF_MEMORY, with the way out; anything else is `fault`. */
pipeline_status_t file_failure(pipeline_status_t fault, pipeline_error_t *error);
/* Fails in that way if no file at all can be opened now. It explains the failure of a call that
 * opens files but sets no errno, such as dlopen. */
pipeline_status_t file_check_shortage(pipeline_error_t *error);

/* Reads a whole regular file of at most `limit` bytes. What is the file's fault is reported as
 * `fault`, in a message that leaves naming the file to the caller. It includes file_check_real. */
pipeline_status_t file_read(const char *path, size_t limit, pipeline_status_t fault,
                            file_content_t *out, pipeline_error_t *error);

/* The two halves of file_read, for a file that is kept open. */
pipeline_status_t file_open(const char *path, pipeline_status_t fault, int *descriptor,
                            size_t *bytes, pipeline_error_t *error);
pipeline_status_t file_read_open(int descriptor, size_t limit, pipeline_status_t fault,
                                 file_content_t *out, pipeline_error_t *error);

/* Fails unless all of the range is there. */
pipeline_status_t file_read_range(int descriptor, size_t offset, size_t bytes, void *to,
                                  pipeline_status_t fault, pipeline_error_t *error);

/* Fails if a file is what a download leaves in place of the real one: a Git LFS pointer or a web
 * page. It looks at the first FILE_START_BYTES. */
enum { FILE_START_BYTES = 256 };
pipeline_status_t file_check_real(const void *data, size_t bytes, pipeline_status_t fault,
                                  pipeline_error_t *error);

#endif
