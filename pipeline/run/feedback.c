#include "pipeline/run/feedback.h"

#include "base/numbers.h"
#include "kernels/shared/element.h"
#include "pipeline/run/stored_cells.h"
#include "pipeline/run/tensors.h"

static pipeline_status_t make_first_value(request_t *request, const feedback_t *feedback,
                                          cell_t *out, pipeline_error_t *error) {
  tensor_cell_t tensor = {feedback->input.dtype, feedback->input.example};
  const size_t bytes = tensor_bytes(tensor.dtype, &tensor.shape);
  const int64_t count = shape_elements(&tensor.shape);
  void *values = arena_take(&request->arena, bytes);
  if (!values) return error_no_memory(error);
  for (int32_t i = 0; i < count; i++) {
    if (tensor.dtype == DTYPE_F32) {
      ((float *)values)[i] = (float)feedback->initial;
    } else {
      store_integer(values, tensor.dtype, i, (int64_t)feedback->initial);
    }
  }
  tensor.host = values;
  const pipeline_status_t status =
      bytes_to_device(request->seat, values, bytes, &tensor.device, error);
  return status ? status : tensor_store(request, &tensor, out, error);
}

pipeline_status_t feedback_read(request_t *request, const step_t *step, pipeline_error_t *error) {
  const char *stored = state_read(request->state, step);
  pipeline_status_t status = PIPELINE_OK;
  for (size_t i = 0; i < step->feedback_count && !status; i++) {
    cell_t *input = request_cell(request, &step->feedback[i].input, step->scope, 0);
    status = stored ? cell_restore(request, &stored, input, error)
                    : make_first_value(request, &step->feedback[i], input, error);
  }
  return status;
}

/* A value that the model cannot take would fail every later request, so it fails this one. */
static pipeline_status_t check_shapes(const step_t *step, const cell_t *const *outputs,
                                      pipeline_error_t *error) {
  const graph_t *graph = step->model->graph;
  for (size_t i = 0; i < step->feedback_count; i++) {
    const port_t *port = &graph->inputs[step->feedback[i].input_port];
    const shape_t *shape = &outputs[i]->tensor->shape;
    if (shape_matches(&port->shape, shape)) continue;
    return error_set(error, PIPELINE_BAD_CONFIG, "'%s' is %s, so it cannot feed '%s', which is %s",
                     graph->outputs[step->feedback[i].output_port].name, shape_text(shape).text,
                     port->name, shape_text(&port->shape).text);
  }
  return PIPELINE_OK;
}

pipeline_status_t feedback_write(request_t *request, const step_t *step, pipeline_error_t *error) {
  const cell_t **outputs = arena_zeroed(&request->arena, step->feedback_count, sizeof(cell_t *));
  if (!outputs) return error_no_memory(error);
  size_t bytes = 0;
  for (size_t i = 0; i < step->feedback_count; i++) {
    outputs[i] =
        request_cell(request, &step->outputs[step->feedback[i].output_port], step->scope, 0);
    bytes += cell_stored_bytes(outputs[i]);
  }
  pipeline_status_t status = check_shapes(step, outputs, error);
  if (status || !request->state->old) return status;
  char *to = NULL;
  status = state_write(request->state, request->definition, step, bytes, (void **)&to, error);
  if (!status) status = cells_fetch(request, outputs, step->feedback_count, error);
  for (size_t i = 0; i < step->feedback_count && !status; i++) cell_store(outputs[i], &to);
  return status;
}
