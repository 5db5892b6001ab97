#include "pipeline/steps/model/model_group.h"

#include "pipeline/run/tensors.h"

static bool batch_together(const group_t *group, size_t a, size_t b) {
  for (size_t i = 0; i < group->batch->step->input_count; i++) {
    shape_t shape = group_input(group, a, i)->shape;
    const shape_t *other = &group_input(group, b, i)->shape;
    shape.dims[0] = other->dims[0];
    if (!shape_equal(&shape, other)) return false;
  }
  return true;
}

static pipeline_status_t count_rows(group_t *group, pipeline_error_t *error) {
  int64_t rows = 0;
  for (size_t k = 0; k < group->count; k++) {
    const int32_t own = group_rows_of(group, group->items[k]);
    for (size_t i = 0; group->batched && i < group->batch->step->input_count; i++) {
      const shape_t *shape = &group_input(group, group->items[k], i)->shape;
      if (shape->rank && shape->dims[0] == own && own && rows + own <= INT32_MAX) continue;
      return error_set(error, PIPELINE_BAD_INPUT,
                       "an input of %s cannot be batched on its first axis with the others",
                       shape_text(shape).text);
    }
    rows += own;
  }
  group->rows = (int32_t)rows;
  return PIPELINE_OK;
}

/* Moves the items that can be batched with the first to the front. */
static group_t collect_group(const step_batch_t *batch, size_t *items, size_t count) {
  const step_t *step = batch->step;
  group_t group = {batch, items, 1};
  const size_t leading = model_step_leading_input(step);
  group.batched =
      step->input_count &&
      model_step_batches(step, batch->settings, &group_input(&group, items[0], leading)->shape);
  for (size_t k = 1; group.batched && k < count; k++) {
    if (!batch_together(&group, items[0], items[k])) continue;
    const size_t joining = items[k];
    items[k] = items[group.count];
    items[group.count++] = joining;
  }
  for (size_t i = 0; i < group.count * step->input_count; i++) {
    group.elements +=
        shape_elements(&group_input(&group, items[i % group.count], i / group.count)->shape);
  }
  return group;
}

pipeline_status_t groups_divide(const step_batch_t *batch, size_t *order, group_t *groups,
                                size_t *count, pipeline_error_t *error) {
  memcpy(order, batch->items, batch->count * sizeof *order);
  *count = 0;
  for (size_t done = 0; done < batch->count;) {
    group_t group = collect_group(batch, order + done, batch->count - done);
    pipeline_status_t status = count_rows(&group, error);
    if (status != PIPELINE_OK) return status;
    size_t place = (*count)++;
    for (; place && groups[place - 1].elements < group.elements; place--) {
      groups[place] = groups[place - 1];
    }
    groups[place] = group;
    done += group.count;
  }
  return PIPELINE_OK;
}

/* Consecutive rows that are still to be sampled, and go in one kernel. */
typedef struct pending_samples {
  feeder_t *feeder;
  const view_t *input;
  sample_job_t *jobs;
  const sampling_t *sampling;
  int32_t first;
  int32_t count;
} pending_samples_t;

static pipeline_status_t flush_samples(pending_samples_t *pending, pipeline_error_t *error) {
  if (!pending->count) return PIPELINE_OK;
  const view_t to = view_rows(pending->input, pending->first, pending->count);
  const kernel_t sample = sample_kernel(&to, pending->jobs, pending->sampling);
  pending->jobs += pending->count;
  pending->count = 0;
  return feeder_add(pending->feeder, &sample, error);
}

/* Writes `count` rows of a tensor, from its row `first`, to the batch's row `at`. */
static pipeline_status_t feed_rows(pending_samples_t *pending, const tensor_cell_t *tensor,
                                   int32_t first, int32_t count, int32_t at,
                                   pipeline_error_t *error) {
  bool continues = tensor->jobs && tensor->sampling == pending->sampling;
  pipeline_status_t status = continues ? PIPELINE_OK : flush_samples(pending, error);
  if (status != PIPELINE_OK) return status;
  if (!tensor->jobs) {
    const view_t whole = view_dense((void *)tensor->device, tensor->dtype, &tensor->shape);
    const view_t from = view_rows(&whole, first, count);
    const view_t to = view_rows(pending->input, at, count);
    const kernel_t copy = kernel_copy(&to, &from);
    return feeder_add(pending->feeder, &copy, error);
  }
  if (!pending->count) pending->first = at;
  pending->sampling = tensor->sampling;
  memcpy(pending->jobs + pending->count, tensor->jobs + first, count * sizeof(sample_job_t));
  pending->count += count;
  return PIPELINE_OK;
}

pipeline_status_t group_feed(const group_t *group, size_t input, int32_t first, int32_t count,
                             const view_t *to, feeder_t *feeder, pipeline_error_t *error) {
  if (!group->batched) {
    const kernel_t write = tensor_kernel(group_input(group, group->items[0], input), to);
    return feeder_add(feeder, &write, error);
  }
  pending_samples_t pending = {
      feeder, to, arena_take(&group->batch->request->arena, count * sizeof(sample_job_t))};
  pipeline_status_t status = pending.jobs ? PIPELINE_OK : error_no_memory(error);
  int32_t start = 0;
  for (size_t i = 0; i < group->count && !status;
       start += group_rows_of(group, group->items[i++])) {
    int32_t low = (int32_t)max_int(start, first);
    int32_t high = (int32_t)min_int(start + group_rows_of(group, group->items[i]), first + count);
    if (low >= high) continue;
    status = feed_rows(&pending, group_input(group, group->items[i], input), low - start,
                       high - low, low - first, error);
  }
  if (!status) status = flush_samples(&pending, error);
  const view_t unused = view_rows(to, count, to->shape.dims[0] - count);
  return status ? status : feeder_clear(feeder, &unused, error);
}
