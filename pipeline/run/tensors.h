/* Moves tensors between steps, models and the host. Work is queued on the seat's stream, and
 * nothing here waits for it unless it says so. Device memory comes from the seat's edges, which
 * hold the tensors between steps, so callers free nothing. */
#ifndef TARN_PIPELINE_RUN_TENSORS_H
#define TARN_PIPELINE_RUN_TENSORS_H

#include "pipeline/run/request.h"

/* Fails with PIPELINE_BAD_INPUT if the shape has 2^31 elements or more. */
pipeline_status_t tensor_check_size(const shape_t *shape, pipeline_error_t *error);

/* Gives the device's address of host data, which is a copy in the seat's edges unless the device is
 * the host. */
pipeline_status_t bytes_to_device(seat_t *seat, const void *host, size_t bytes, const void **out,
                                  pipeline_error_t *error);

/* Puts the seat's work after that of the request's stream, if it has one. */
pipeline_status_t follow_caller(seat_t *seat, const pipeline_request_t *request,
                                pipeline_error_t *error);

/* The kernel that samples one job into each position of the first axis of `to`. It borrows
 * `jobs`. */
kernel_t sample_kernel(const view_t *to, const sample_job_t *jobs, const sampling_t *sampling);

/* Queues the filling of `to` with zeros. */
/* The kernel that copies or samples a whole tensor. It must come after the tensor's `writers`. */
kernel_t tensor_kernel(const tensor_cell_t *tensor, const view_t *to);

pipeline_status_t view_copy(seat_t *seat, const view_t *to, const view_t *from,
                            pipeline_error_t *error);
pipeline_status_t view_sample(seat_t *seat, const view_t *to, const sample_job_t *jobs,
                              const sampling_t *sampling, pipeline_error_t *error);

/* Divides each row of a matrix by its length, into float32. A row of zeros stays so. */
pipeline_status_t view_normalize(seat_t *seat, const view_t *to, const view_t *from,
                                 pipeline_error_t *error);

/* Queues the argmax of each row of a matrix of any type. `out` is a new edge, with ARGMAX_FIELDS
 * floats for each row. */
pipeline_status_t view_argmax(seat_t *seat, const view_t *from, view_t *out,
                              pipeline_error_t *error);

/* Queues the writing of a whole tensor into `to`, sampling it if need be. */
pipeline_status_t tensor_write(seat_t *seat, const tensor_cell_t *tensor, const view_t *to,
                               pipeline_error_t *error);

/* Allocates a packed, uninitialised view in the seat's edges. */
pipeline_status_t view_claim(seat_t *seat, dtype_t dtype, const shape_t *shape, view_t *out,
                             pipeline_error_t *error);
/* Gives a packed view of a tensor, which later work on the seat may read. A tensor that is not
 * sampled yet is sampled into a new edge. */
pipeline_status_t tensor_view(seat_t *seat, const tensor_cell_t *tensor, view_t *out,
                              pipeline_error_t *error);

/* Makes `cell` hold a copy of the struct `tensor`, in the request's arena. The data is not
 * copied. */
pipeline_status_t tensor_store(request_t *request, const tensor_cell_t *tensor, cell_t *cell,
                               pipeline_error_t *error);

/* Sets each tensor's `host`, with one wait for the seat. The copies last as long as `arena` and the
 * tensors' edges do. No tensor may still have `jobs`. The array `tensors` is overwritten. */
pipeline_status_t tensors_fetch(seat_t *seat, arena_t *arena, tensor_cell_t **tensors, size_t count,
                                pipeline_error_t *error);
/* Queues the copies that tensors_fetch makes, but does not wait. Sets `*started` if the seat's
 * stream must be waited for before they are read, and otherwise leaves it alone. */
pipeline_status_t tensors_start_fetch(seat_t *seat, arena_t *arena, tensor_cell_t **tensors,
                                      size_t count, bool *started, pipeline_error_t *error);

#endif
