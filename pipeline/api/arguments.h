/* Checking what callers pass to the public functions. */
#ifndef TARN_PIPELINE_API_ARGUMENTS_H
#define TARN_PIPELINE_API_ARGUMENTS_H

#include "base/error.h"
#include "kernels/view.h"

/* Copies a struct that starts with its size, from a caller built with any version of the header.
 * What that version lacks is zero, and so is all of it if `from` is NULL. */
pipeline_status_t read_sized(void *to, size_t size, const void *from, const char *type,
                             pipeline_error_t *error);

/* Puts the request's inputs in the order of `names`. Each must be given, once. */
pipeline_status_t read_request(const pipeline_request_t *given, const char *const *names,
                               size_t count, pipeline_request_t *request, pipeline_input_t *inputs,
                               pipeline_error_t *error);

/* Checks a tensor input against a type, and a shape in which -1 is free. */
pipeline_status_t read_tensor_input(const pipeline_input_t *input, dtype_t dtype,
                                    const shape_t *declared, shape_t *shape,
                                    pipeline_error_t *error);

#define error_null_argument(error) \
  error_set(error, PIPELINE_BAD_INPUT, "%s was given a NULL argument", __func__)

#endif
