/* A step or a plug-in fills in an error of its own, since it may leave the message out, or leave it
 * without its final zero. */
#ifndef TARN_PIPELINE_API_CUSTOM_PROGRAM_ERROR_H
#define TARN_PIPELINE_API_CUSTOM_PROGRAM_ERROR_H

#include "base/error.h"

/* What the program's function is given to fill in. */
static inline pipeline_error_t program_error_blank(void) {
  return (pipeline_error_t){PIPELINE_OK, "it failed without saying why"};
}

/* Returns the `status` that the function gave, and for a failure copies its message to `error`. */
static inline pipeline_status_t program_error_pass_on(pipeline_status_t status,
                                                      const pipeline_error_t *own,
                                                      pipeline_error_t *error) {
  return status ? error_set(error, status, "%.*s", (int)sizeof own->message, own->message) : status;
}

#endif
