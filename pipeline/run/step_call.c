#include "pipeline/run/step_call.h"

#include "pipeline/run/tensors.h"

pipeline_status_t step_batch_stack(const step_batch_t *batch, size_t first, size_t *count,
                                   view_t *view, pipeline_error_t *error) {
  seat_t *seat = batch->request->seat;
  const tensor_cell_t *head = step_batch_input(batch, 0, first)->tensor;
  const size_t bytes = tensor_bytes(head->dtype, &head->shape);
  for (*count = 1; !head->jobs && first + *count < batch->count; ++*count) {
    const tensor_cell_t *next = step_batch_input(batch, 0, first + *count)->tensor;
    if (next->device != (const char *)head->device + *count * bytes || next->dtype != head->dtype ||
        !shape_equal(&next->shape, &head->shape) || (*count + 1) * bytes > INT32_MAX) {
      break;
    }
    seat_join(seat, next->writers);
  }
  return tensor_view(seat, head, view, error);
}
