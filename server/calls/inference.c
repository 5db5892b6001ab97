/* A request for inference, from its dialect's reading of it to the library and back. */
#include <inttypes.h>
#include <math.h>

#include "server/calls/operations.h"
#include "server/calls/parameters.h"

/* Pixels are height x width, with 1, 3 or 4 channels last, and may have a batch of one first. A
 * file may come as UINT8 too, as DALI's models take it. `out` starts as an encoded input. */
static bool bind_image(const tensor_t *tensor, pipeline_input_t *out, failure_t *failure) {
  static const pipeline_pixel_format_t formats[] = {
      [1] = PIPELINE_PIXELS_GRAY, [3] = PIPELINE_PIXELS_RGB, [4] = PIPELINE_PIXELS_RGBX};
  if (tensor->type == bytes_type) return true;
  const bool has_batch =
      (tensor->shape.rank == 2 || tensor->shape.rank == 4) && tensor->shape.dims[0] == 1;
  const int rank = tensor->shape.rank - has_batch;
  const int64_t *dims = tensor->shape.dims + has_batch;
  const int64_t channels = rank == 3 ? dims[2] : 1;
  if (tensor->type->dtype != PIPELINE_UINT8 || rank < 1 || rank > 3 ||
      (channels != 1 && channels != 3 && channels != 4)) {
    return fail_invalid(
        failure,
        "input '%s' is an image: give a file as one BYTES element, or UINT8 pixels as "
        "[height,width,3], not %s %s",
        tensor->name, tensor->type->name, shape_as_text(&tensor->shape).text);
  }
  if (rank == 1) return true;
  out->kind = PIPELINE_INPUT_PIXELS;
  out->height = (int32_t)dims[0];
  out->width = (int32_t)dims[1];
  out->format = formats[channels];
  return true;
}

static bool check_tensor(call_t *call, const port_t *port, const tensor_t *tensor) {
  failure_t *failure = &call->failure;
  const int64_t limit = call->served->session ? call->served->config->max_batch_size : 0;
  if (port->kind == PORT_BOXES ? tensor->type == bytes_type : tensor->type != port->type) {
    return fail_invalid(failure, "input '%s' must be %s, not %s", port->name, port->type->name,
                        tensor->type->name);
  }
  if (port->kind == PORT_TENSOR && !shape_fits(&tensor->shape, &port->shape)) {
    return fail_invalid(failure, "input '%s' must have the shape %s, not %s", port->name,
                        shape_as_text(&port->shape).text, shape_as_text(&tensor->shape).text);
  }
  if (!call->served->max_batch_size || !tensor->shape.rank) return true;
  const int64_t rows = tensor->shape.dims[0];
  const tensor_t *first = call->inference.inputs;
  if (tensor == first) call->rows = rows;
  if (limit > 0 && (rows < 1 || rows > limit)) {
    return fail_invalid(
        failure, "input '%s' is a batch of %" PRId64 ", but the model takes from 1 to %" PRId64,
        port->name, rows, limit);
  }
  return limit <= 0 || rows == (int64_t)call->rows ||
         fail_invalid(failure, "inputs '%s' and '%s' are batches of different sizes", first->name,
                      port->name);
}

static bool bind_tensor(call_t *call, const port_t *port, tensor_t *tensor, pipeline_input_t *out) {
  if (!check_tensor(call, port, tensor)) return false;
  if (port->model_shape.rank >= 0) {
    tensor->shape = shape_reshaped(&tensor->shape, &port->shape, &port->model_shape);
  }
  out->kind = PIPELINE_INPUT_TENSOR;
  out->dtype = tensor->type->dtype;
  out->rank = tensor->shape.rank;
  out->shape = tensor->shape.dims;
  if ((uintptr_t)tensor->data % tensor->type->bytes == 0) return true;
  void *aligned =
      allowance_take(&call->memory, tensor->bytes); /* It followed JSON of any length. */
  out->data = aligned ? memcpy(aligned, tensor->data, tensor->bytes) : NULL;
  return aligned != NULL;
}

static bool bind_inputs(call_t *call, const pipeline_input_t *common, pipeline_request_t *request) {
  const inference_t *inference = &call->inference;
  pipeline_input_t *inputs =
      allowance_zeroed(&call->memory, inference->input_count, sizeof *inputs);
  if (!inputs) return false;
  request->inputs = inputs;
  request->input_count = inference->input_count;
  for (size_t i = 0; i < inference->input_count; i++) {
    tensor_t *tensor = &inference->inputs[i];
    const port_t *port = ports_find(&call->served->inputs, "input", tensor->name, &call->failure);
    if (!port) return false;
    inputs[i] = *common;
    inputs[i].name = port->name;
    inputs[i].data = tensor->data;
    inputs[i].bytes = tensor->bytes;
    if (!(port->kind == PORT_IMAGE ? bind_image(tensor, &inputs[i], &call->failure)
                                   : bind_tensor(call, port, tensor, &inputs[i]))) {
      return false;
    }
  }
  return true;
}

/* A pipeline computes only the outputs that are named, and a session all of them. */
static bool choose_outputs(call_t *call, pipeline_request_t *request) {
  const inference_t *inference = &call->inference;
  const char **names = allowance_zeroed(&call->memory, inference->output_count, sizeof(char *));
  if (!names) return false;
  for (size_t i = 0; i < inference->output_count; i++) {
    const wanted_output_t *wanted = &inference->outputs[i];
    const port_t *port = ports_find(&call->served->outputs, "output", wanted->name, &call->failure);
    if (!port) return false;
    if (wanted->classes < 0 || (wanted->classes && port->kind != PORT_TENSOR)) {
      return fail_invalid(&call->failure,
                          "'classification' of '%s' takes a count, and an output that is a tensor",
                          port->name);
    }
    names[i] = port->name;
  }
  request->outputs = names;
  request->output_count = call->served->pipeline ? inference->output_count : 0;
  return true;
}

/* `ran` is when the library was done with the request, and `queued` how long it waited there. */
static void finish(call_t *call, double ran, double queued) {
  const double seconds[PHASE_COUNT] = {[PHASE_INPUT] = call->submitted - call->started,
                                       [PHASE_QUEUE] = queued,
                                       [PHASE_INFER] = fmax(ran - call->submitted - queued, 0),
                                       [PHASE_OUTPUT] = clock_now() - ran};
  if (call->served) record_note(call->served->record, !call->failure.outcome, call->rows, seconds);
  call_finish(call);
}

static void on_outcome(pipeline_result_t *result, const pipeline_error_t *error, void *context) {
  call_t *call = context;
  const double ran = clock_now();
  const pipeline_value_t *details = pipeline_result_details(result);
  const double milliseconds =
      pipeline_result_number(pipeline_result_field(details, "queue_milliseconds"));
  if (result) call->dialect->write(call, result);
  if (error) failure_note_library(&call->failure, error);
  if (error && error->status == PIPELINE_DEVICE_LOST) calls_note_lost_device();
  finish(call, ran, fmax(milliseconds / 1e3, 0));
  pipeline_result_release(result); /* The reply has its own copy, and need not wait for this. */
}

static void start(call_t *call) {
  pipeline_request_t request = {.size = sizeof request, .tensors_by_reference = true};
  pipeline_input_t common = {.size = sizeof common};
  pipeline_error_t error;
  call->rows = 1;
  const bool is_sound = call_take_model(call) && call->dialect->read(call) &&
                        parameters_apply(call, &request, &common) &&
                        bind_inputs(call, &common, &request) && choose_outputs(call, &request);
  call->submitted = clock_now();
  if (!is_sound) {
    finish(call, call->submitted, 0);
  } else if (served_submit(call->served, &request, on_outcome, call, &call->request_id, &error)) {
    on_outcome(NULL, &error, call);
  }
}

const operation_t infer = {start, IN_LIBRARY};
