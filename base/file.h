/* Reading files, and telling a fault of the file from a shortage of descriptors or memory, since
 * the user mends those in different ways. Each `fault` parameter is the status to report when the
 * file is to blame, such as PIPELINE_BAD_MODEL. Messages leave naming the file to the caller. */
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
/* Fails with PIPELINE_OUT_OF_MEMORY if a shortage of descriptors or memory keeps any file from
 * being opened now. Call it to explain the failure of a call that opens files but sets no errno,
 * such as dlopen. */
pipeline_status_t file_check_shortage(pipeline_error_t *error);

/* Reads a whole regular file of at most `limit` bytes, and checks it with file_check_real. On
 * success the caller frees `out->data`; on failure `*out` is zeroed. */
pipeline_status_t file_read(const char *path, size_t limit, pipeline_status_t fault,
                            file_content_t *out, pipeline_error_t *error);

/* Opens a regular file for reading and gives its size. On success the caller closes
 * `*descriptor`. */
pipeline_status_t file_open(const char *path, pipeline_status_t fault, int *descriptor,
                            size_t *bytes, pipeline_error_t *error);
/* Does what file_read does, for a descriptor from file_open, which stays open. */
pipeline_status_t file_read_open(int descriptor, size_t limit, pipeline_status_t fault,
                                 file_content_t *out, pipeline_error_t *error);

/* Reads `bytes` from `offset` into `to`, and fails if the file ends first. The descriptor's
 * position does not move, so threads may share it. */
pipeline_status_t file_read_range(int descriptor, size_t offset, size_t bytes, void *to,
                                  pipeline_status_t fault, pipeline_error_t *error);

/* Fails if a file is what a download leaves in place of the real one: a Git LFS pointer or a web
 * page. It looks at the first FILE_START_BYTES. */
enum { FILE_START_BYTES = 256 };
pipeline_status_t file_check_real(const void *data, size_t bytes, pipeline_status_t fault,
                                  pipeline_error_t *error);

#endif
