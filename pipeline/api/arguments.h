/* Checking what callers pass to the public functions. */
#ifndef TARN_PIPELINE_API_ARGUMENTS_H
#define TARN_PIPELINE_API_ARGUMENTS_H

#include "base/arena.h"
#include "device/device.h"
#include "engine/runtime/ticket.h"
#include "kernels/view.h"

/* A `size` this large was not set to a sizeof. */
enum { STRUCT_SIZE_LIMIT = 1 << 16 };

/* Copies a struct that starts with its size, from a caller built with any version of the header.
 * What that version lacks is zero, and so is all of it if `from` is NULL. */
pipeline_status_t read_sized(void *to, size_t size, const void *from, const char *type,
                             pipeline_error_t *error);

/* Reads the next struct of an array, and moves `*next` past it. */
pipeline_status_t read_next(void *to, size_t size, const void **next, const char *type,
                            pipeline_error_t *error);

/* The first thing that is done with any request: it is copied, and its time starts. */
pipeline_status_t admit_request(const pipeline_request_t *given, pipeline_request_t *request,
                                ticket_t *ticket, pipeline_error_t *error);

/* Puts the request's inputs in the order of `names`. One that is not given has no name. */
pipeline_status_t read_inputs(const pipeline_request_t *request, device_t *device,
                              const char *const *names, size_t count, pipeline_input_t *inputs,
                              pipeline_error_t *error);
pipeline_status_t expect_input(const pipeline_input_t *input, const char *name,
                               pipeline_error_t *error);
/* The same for a session, which needs every input and has no choices to make. */
pipeline_status_t read_session_inputs(const pipeline_request_t *request, device_t *device,
                                      const char *const *names, size_t count,
                                      pipeline_input_t *inputs, pipeline_error_t *error);

/* False if the sizes are not those of a tensor. */
bool read_shape(size_t rank, const int64_t *dims, shape_t *shape);
/* Checks a tensor input against a type, and a shape in which -1 is free. */
pipeline_status_t read_tensor_input(const pipeline_input_t *input, dtype_t dtype,
                                    const shape_t *declared, shape_t *shape,
                                    pipeline_error_t *error);

/* For a caller to read. Its name and shape lie in `arena`. False when out of memory. */
bool describe_tensor(arena_t *arena, const char *name, const view_t *packed,
                     pipeline_memory_t memory, pipeline_tensor_t *out);

#define error_null_argument(error) \
  error_set(error, PIPELINE_BAD_INPUT, "%s was given a NULL argument", __func__)

#endif
