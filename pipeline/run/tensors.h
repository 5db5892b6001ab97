/* Moving tensors between steps, models and the host. */
#ifndef TARN_PIPELINE_RUN_TENSORS_H
#define TARN_PIPELINE_RUN_TENSORS_H

#include "pipeline/run/request.h"

pipeline_status_t tensor_check_size(const shape_t *shape, pipeline_error_t *error);

/* Gives the device's address of host data, which is a copy in the lane's edges unless the device is
 * the host. */
pipeline_status_t bytes_to_device(lane_t *lane, const void *host, size_t bytes, const void **out,
                                  pipeline_error_t *error);

/* Puts the lane's work after that of the request's stream, if it has one. */
pipeline_status_t follow_caller(lane_t *lane, const pipeline_request_t *request,
                                pipeline_error_t *error);

/* It borrows the jobs. */
kernel_t sample_kernel(const view_t *to, const sample_job_t *jobs, const sampling_t *sampling);

/* These are in the order of the lane's stream. */
pipeline_status_t view_clear(lane_t *lane, const view_t *to, pipeline_error_t *error);
pipeline_status_t view_copy(lane_t *lane, const view_t *to, const view_t *from,
                            pipeline_error_t *error);
pipeline_status_t view_sample(lane_t *lane, const view_t *to, const sample_job_t *jobs,
                              const sampling_t *sampling, pipeline_error_t *error);

/* Divides each row of a matrix by its length, into float32. A row of zeros stays so. */
pipeline_status_t view_normalize(lane_t *lane, const view_t *to, const view_t *from,
                                 pipeline_error_t *error);

/* Finds the best of each row of a matrix of any type, as ARGMAX_FIELDS floats in a new edge. */
pipeline_status_t view_argmax(lane_t *lane, const view_t *from, view_t *out,
                              pipeline_error_t *error);

/* Writes a whole tensor, sampling it if need be. */
pipeline_status_t tensor_write(lane_t *lane, const tensor_cell_t *tensor, const view_t *to,
                               pipeline_error_t *error);

/* A packed view, in the lane's edges. */
pipeline_status_t view_claim(lane_t *lane, dtype_t dtype, const shape_t *shape, view_t *out,
                             pipeline_error_t *error);
/* A packed view that later work on the lane may read. A tensor that is not sampled yet is sampled
 * into a new edge. */
pipeline_status_t tensor_view(lane_t *lane, const tensor_cell_t *tensor, view_t *out,
                              pipeline_error_t *error);

/* Makes `cell` a copy of `tensor`. */
pipeline_status_t tensor_store(request_t *request, const tensor_cell_t *tensor, cell_t *cell,
                               pipeline_error_t *error);

/* Makes sampled tensors readable on the host, for as long as `arena` and their edges last, with one
 * wait. Those that lie together come in one copy. The list is left in any order. */
pipeline_status_t tensors_fetch(lane_t *lane, arena_t *arena, tensor_cell_t **tensors, size_t count,
                                pipeline_error_t *error);
/* The same without the wait. It sets `*started` if the lane's stream must now be waited for. */
pipeline_status_t tensors_start_fetch(lane_t *lane, arena_t *arena, tensor_cell_t **tensors,
                                      size_t count, bool *started, pipeline_error_t *error);

#endif
