/* Checks and copies what callers pass to the public functions. Public structs start with their own
 * size, so that a program built with another version of the header still works. They are copied
 * here into full-sized structs, and the rest of the library reads only those. */
#ifndef TARN_PIPELINE_API_ARGUMENTS_H
#define TARN_PIPELINE_API_ARGUMENTS_H

#include "base/arena.h"
#include "device/device.h"
#include "engine/runtime/ticket.h"
#include "kernels/view.h"

/* A public struct whose `size` is this or more is refused: it cannot be a sizeof. */
enum { STRUCT_SIZE_LIMIT = 1 << 16 };

/* Copies the caller's struct `from`, which starts with its size, into the `size` bytes at `to`.
 * Members that the caller's version lacks are zero, as are all if `from` is NULL. `type` names the
 * struct in messages. */
pipeline_status_t read_sized(void *to, size_t size, const void *from, const char *type,
                             pipeline_error_t *error);

/* Copies the element at `*next` of a caller's array, as read_sized does, and moves `*next` on by
 * the size that the element states. Fails if `*next` is NULL. */
pipeline_status_t read_next(void *to, size_t size, const void **next, const char *type,
                            pipeline_error_t *error);

/* Finds `given` among the `choices` for `option`, which end with NULL. NULL stands for the first.
 */
pipeline_status_t read_choice(const char *given, const char *option, const char *const *choices,
                              int *out, pipeline_error_t *error);

/* The first thing done with any request: makes a shallow copy of `given` in `request`, and issues
 * the ticket, from which the request's timeout runs. */
pipeline_status_t admit_request(const pipeline_request_t *given, pipeline_request_t *request,
                                ticket_t *ticket, pipeline_error_t *error);

/* Copies the request's inputs into `inputs`, in the order of the `count` `names`. An input that the
 * request lacks is left with a NULL name. Fails on an unknown or repeated name, and on a device
 * address that `device` cannot read. */
pipeline_status_t read_inputs(const pipeline_request_t *request, device_t *device,
                              const char *const *names, size_t count, pipeline_input_t *inputs,
                              pipeline_error_t *error);
/* Fails, naming the input, if read_inputs did not find it in the request. */
pipeline_status_t expect_input(const pipeline_input_t *input, const char *name,
                               pipeline_error_t *error);
/* Reads a session's inputs as read_inputs does, but fails if one is missing, or if the request has
 * overrides or a choice of outputs. */
pipeline_status_t read_session_inputs(const pipeline_request_t *request, device_t *device,
                                      const char *const *names, size_t count,
                                      pipeline_input_t *inputs, pipeline_error_t *error);

/* Converts a caller's dimensions. False if there are over MAX_RANK, if one is negative, or if they
 * make 2^31 elements or more. */
bool read_shape(size_t rank, const int64_t *dims, shape_t *shape);
/* Checks a tensor input against `dtype` and the shape `declared`, in which -1 is any size, and
 * gives its actual shape in `shape`. */
pipeline_status_t read_tensor_input(const pipeline_input_t *input, dtype_t dtype,
                                    const shape_t *declared, shape_t *shape,
                                    pipeline_error_t *error);

/* Fills the public description of a packed view. The name and shape are copied into `arena`; the
 * data is borrowed. False when out of memory. */
bool describe_tensor(arena_t *arena, const char *name, const view_t *packed,
                     pipeline_memory_t memory, pipeline_tensor_t *out);

#define error_null_argument(error) \
  error_set(error, PIPELINE_BAD_INPUT, "%s was given a NULL argument", __func__)

#endif
