/* Gives a request's items to a custom step, one at a time or in batches. */
#include "pipeline/api/custom/turn.h"
#include "pipeline/run/tensors.h"

/* Gives the device the tensors that a step on the host has made. It waits for each, since the
 * host's copy may be freed before the request's last wait. */
static pipeline_status_t upload_tensor(seat_t *seat, tensor_cell_t *tensor,
                                       pipeline_error_t *error) {
  pipeline_status_t status = bytes_to_device(
      seat, tensor->host, tensor_bytes(tensor->dtype, &tensor->shape), &tensor->device, error);
  return status ? status : seat_wait(seat, error);
}

static pipeline_status_t upload_outputs(request_t *request, const step_t *step, size_t parent,
                                        pipeline_error_t *error) {
  const scope_t *scope = step->outputs->scope;
  const item_range_t items = request_items_within(request, scope, step->scope, parent);
  pipeline_status_t status = PIPELINE_OK;
  for (size_t item = items.first; item < items.end; item++) {
    for (size_t i = 0; i < step->output_count && !status; i++) {
      const cell_t *cell = request_cell(request, &step->outputs[i], scope, item);
      if (cell->kind == KIND_TENSOR) status = upload_tensor(request->seat, cell->tensor, error);
    }
  }
  return status;
}

static pipeline_status_t run_together(const step_batch_t *batch, pipeline_error_t *error) {
  const step_t *step = batch->step;
  const custom_step_t *custom = (const custom_step_t *)step->type;
  seat_t *seat = batch->request->seat;
  pipeline_call_t calls[CHUNK_ITEMS];
  pipeline_call_t *addresses[CHUNK_ITEMS];
  turn_t turn = {PHASE_RUN,
                 step,
                 batch->settings,
                 error,
                 .calls = addresses,
                 .count = batch->count,
                 .request = batch->request,
                 .uses_pool = step->on_device || seat->device->id.kind == DEVICE_HOST,
                 .edges_top = seat->edges.top};
  for (size_t k = 0; k < batch->count; k++) {
    calls[k] = (pipeline_call_t){&turn, batch->items[k]};
    addresses[k] = &calls[k];
  }
  if (step->on_device) turn.stream = seat->device->ops->stream_enter(seat->launcher.stream);
  pipeline_status_t status = turn_take(&turn, step->on_device ? custom->run_cuda : custom->run);
  if (step->on_device) seat->device->ops->stream_leave();
  seat->edges.top = turn.edges_top;
  for (size_t k = 0; k < batch->count && !turn.uses_pool && !status; k++) {
    status = upload_outputs(batch->request, step, batch->items[k], error);
  }
  return status;
}

pipeline_status_t custom_step_run(const step_call_t *call, pipeline_error_t *error) {
  return run_together(&(step_batch_t){call->request, call->step, call->settings, &call->item, 1},
                      error);
}

pipeline_status_t custom_step_run_batch(const step_batch_t *batch, pipeline_error_t *error) {
  const size_t most = ((const custom_step_t *)batch->step->type)->max_batch;
  pipeline_status_t status = PIPELINE_OK;
  step_batch_t part = *batch;
  for (size_t first = 0; first < batch->count && !status; first += part.count) {
    part.items = batch->items + first;
    part.count = min_int(most, batch->count - first);
    status = run_together(&part, error);
  }
  return status;
}
