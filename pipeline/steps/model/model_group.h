/* Items whose inputs to a model have the same shapes past the first axis form a group, whose rows
 * are run in batches. No item is ever padded to suit another. */
#ifndef TARN_PIPELINE_STEPS_MODEL_MODEL_GROUP_H
#define TARN_PIPELINE_STEPS_MODEL_MODEL_GROUP_H

#include "engine/model/job.h"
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

/* Feeds `count` rows of an input, from the group's row `first`, and zeros to any rows of `to` that
 * are left. */
pipeline_status_t group_feed(const group_t *group, size_t input, int32_t first, int32_t count,
                             const view_t *to, feeder_t *feeder, pipeline_error_t *error);

#endif
