/* Items whose inputs to a model have the same shapes past the first axis form a group, whose rows
 * are run in batches. No item is ever padded to suit another. */
#ifndef TARN_PIPELINE_STEPS_MODEL_MODEL_GROUP_H
#define TARN_PIPELINE_STEPS_MODEL_MODEL_GROUP_H

#include "pipeline/steps/model/model.h"

typedef struct group {
  const step_batch_t *batch;
  const size_t *items;
  size_t count;
  /* Whether the items run as rows of a batch. If not, the group is one item, whose tensors count as
   * one row. */
  bool batched;
  int32_t rows;
  /* The elements of all the items' inputs, as a measure of the group's work. */
  int64_t elements;
} group_t;

static inline tensor_cell_t *group_input(const group_t *group, size_t item, size_t input) {
  const step_t *step = group->batch->step;
  return request_cell(group->batch->request, step->inputs[input], step->scope, item)->tensor;
}

static inline int32_t group_rows_of(const group_t *group, size_t item) {
  return group->batched ? group_input(group, item, 0)->shape.dims[0] : 1;
}

/* Divides a batch's items into `*count` groups, the largest first; equals keep their order. `order`
 * and `groups` need room for every item, and the groups point into `order`. */
pipeline_status_t groups_divide(const step_batch_t *batch, size_t *order, group_t *groups,
                                size_t *count, pipeline_error_t *error);

/* Writes a run's inputs. Sampling is put off, so that several groups' can go in one launch. */
typedef struct feeder {
  lane_t *lane;
  kernel_t samples[RAGGED_PARTS];
  size_t sample_count;
} feeder_t;

/* Writes `count` rows of one of the group's inputs, from row `first`, into `to`, and zeros into any
 * rows that are left. Sampling may be put off until feeder_finish. */
pipeline_status_t feeder_write(feeder_t *feeder, const group_t *group, size_t input, int32_t first,
                               int32_t count, const view_t *to, pipeline_error_t *error);
/* Launches the sampling that feeder_write has put off. Call it before the model is launched. */
pipeline_status_t feeder_finish(feeder_t *feeder, pipeline_error_t *error);

#endif
