/* One item's turn in a program's own step. The first failure sticks, so that a step which ignores
 * it cannot hide it, nor keep a crowded request from starting again. */
#include "pipeline/api/arguments.h"
#include "pipeline/api/custom.h"
#include "pipeline/run/tensors.h"
#include "pipeline/steps/sampling.h"

struct pipeline_call {
  const step_call_t *turn;
  seat_t *seat;
  /* Whether the call's memory is the pipeline's device's, and so comes from the pool. */
  bool uses_pool;
  void *stream;
  cell_t *out;
  size_t edges_top; /* The seat's edges above this mark are freed after the call. */
  arena_t arena;
  pipeline_tensor_t tensors[STEP_PORTS];
  pipeline_status_t status;
  pipeline_error_t *error;
};

static bool succeeds(pipeline_call_t *call, pipeline_status_t status) {
  call->status = status;
  return status == PIPELINE_OK;
}

static void *have_memory(pipeline_call_t *call, void *memory) {
  if (!memory) call->status = error_no_memory(call->error);
  return memory;
}

/* The position of the port called `name`, which must be of `kind` or `other`; -1 on failure. */
static int find_port(pipeline_call_t *call, bool output, const char *name, kind_t kind,
                     kind_t other) {
  if (!call || call->status) return -1;
  const step_type_t *type = call->turn->step->type;
  const step_port_t *ports = output ? type->outputs : type->inputs;
  for (int i = 0; name && i < (int)step_port_count(ports); i++) {
    if (strcmp(ports[i].name, name) == 0 && (ports[i].kind == kind || ports[i].kind == other)) {
      return i;
    }
  }
  call->status =
      error_set(call->error, PIPELINE_BAD_CONFIG, "it has no %s '%s' that is %s",
                output ? "output" : "input or setting", name ? name : "", kind_phrase(kind));
  return -1;
}

/* ---- Reading --------------------------------------------------------------------------------- */

/* A number or a text, from a setting or an input; null on failure. */
static cell_t read_scalar(pipeline_call_t *call, const char *name, kind_t kind) {
  if (!call || call->status) return (cell_t){KIND_NULL};
  const param_t *params = call->turn->step->type->params;
  for (size_t i = 0; name && params[i].name; i++) {
    if (strcmp(params[i].name, name) != 0 ||
        (params[i].kind == PARAM_TEXT) != (kind == KIND_TEXT)) {
      continue;
    }
    const setting_value_t *value = (const setting_value_t *)call->turn->settings + i;
    if (params[i].kind == PARAM_TEXT) return text_cell(value->text);
    if (params[i].kind == PARAM_NUMBER) return number_cell(value->number);
    return number_cell(params[i].kind == PARAM_FLAG ? value->flag : value->integer);
  }
  const int port = find_port(call, false, name, kind, kind);
  return port < 0 ? (cell_t){KIND_NULL} : *call->turn->in[port];
}

double pipeline_call_number(pipeline_call_t *call, const char *name) {
  const cell_t cell = read_scalar(call, name, KIND_NUMBER);
  return cell.kind ? cell.number : NAN;
}

const char *pipeline_call_text(pipeline_call_t *call, const char *name) {
  const cell_t cell = read_scalar(call, name, KIND_TEXT);
  return cell.kind ? cell.text : NULL;
}

const double *pipeline_call_points(pipeline_call_t *call, const char *input, size_t *count) {
  const int port = find_port(call, false, input, KIND_POINTS, KIND_QUAD);
  const cell_t *cell = port < 0 ? NULL : call->turn->in[port];
  if (count) *count = !cell ? 0 : cell->kind == KIND_QUAD ? 4 : cell->points.count;
  if (!cell) return NULL;
  return (const double *)(cell->kind == KIND_QUAD ? cell->quad.corners : cell->points.at);
}

static pipeline_status_t describe_input(pipeline_call_t *call, int port, pipeline_tensor_t *out) {
  const step_t *step = call->turn->step;
  const cell_t *cell = call->turn->in[port];
  tensor_cell_t pixels;
  tensor_cell_t *tensor = cell->kind == KIND_TENSOR ? cell->tensor : &pixels;
  if (cell->kind == KIND_TENSOR && tensor->dtype != step->type->inputs[port].dtype) {
    return error_set(call->error, PIPELINE_BAD_CONFIG, "an 'else' has made its input '%s' %s",
                     step->type->inputs[port].name, dtype_name(tensor->dtype));
  }
  view_t view = {0};
  pipeline_status_t status = PIPELINE_OK;
  if (cell->kind == KIND_IMAGE) {
    status = sample_pixels(call->seat, &cell->image, 0, 0, &pixels, call->error);
  }
  if (status != PIPELINE_OK) return status;
  status = step->on_device ? tensor_view(call->seat, tensor, &view, call->error)
                           : tensors_fetch(call->seat, &call->arena, &tensor, 1, call->error);
  if (status != PIPELINE_OK) return status;
  if (!step->on_device) view = view_dense((void *)tensor->host, tensor->dtype, &tensor->shape);
  const pipeline_memory_t memory = step->on_device ? PIPELINE_MEMORY_DEVICE : PIPELINE_MEMORY_HOST;
  return describe_tensor(&call->arena, step->type->inputs[port].name, &view, memory, out)
             ? PIPELINE_OK
             : error_no_memory(call->error);
}

const pipeline_tensor_t *pipeline_call_tensor(pipeline_call_t *call, const char *input) {
  const int port = find_port(call, false, input, KIND_TENSOR, KIND_IMAGE);
  if (port < 0) return NULL;
  pipeline_tensor_t *tensor = &call->tensors[port];
  return tensor->size || succeeds(call, describe_input(call, port, tensor)) ? tensor : NULL;
}

bool pipeline_call_locate(pipeline_call_t *call, const char *input, double *points, size_t count) {
  const int port = find_port(call, false, input, KIND_TENSOR, KIND_IMAGE);
  if (port < 0) return false;
  if (count && !points) return succeeds(call, error_null_argument(call->error));
  const cell_t *cell = call->turn->in[port];
  if (cell->kind == KIND_TENSOR &&
      !succeeds(call, frame_expect(&cell->tensor->frame, call->error))) {
    return false;
  }
  const image_view_t *view = cell->kind == KIND_IMAGE ? &cell->image : &cell->tensor->frame.view;
  for (double *at = points; count; count--, at += 2) {
    const point_t point = transform_point(&view->to_pixels, (point_t){at[0], at[1]});
    at[0] = point.x;
    at[1] = point.y;
  }
  return true;
}

/* ---- Writing --------------------------------------------------------------------------------- */

bool pipeline_call_add_item(pipeline_call_t *call) {
  if (!call || call->status) return false;
  if (call->turn->step->makes) {
    return succeeds(call, step_add_item(call->turn, &call->out, call->error));
  }
  return succeeds(call, error_set(call->error, PIPELINE_BAD_CONFIG,
                                  "it adds an item, but was not registered with 'makes_set'"));
}

static int find_output(pipeline_call_t *call, const char *name, kind_t kind, kind_t other) {
  const int port = find_port(call, true, name, kind, other);
  if (port < 0 || call->out) return port;
  call->status =
      error_set(call->error, PIPELINE_BAD_CONFIG, "it sets '%s' before it has added an item", name);
  return -1;
}

bool pipeline_call_set_number(pipeline_call_t *call, const char *output, double number) {
  const int port = find_output(call, output, KIND_NUMBER, KIND_NUMBER);
  if (port >= 0) call->out[port] = number_cell(number);
  return port >= 0;
}

bool pipeline_call_set_text(pipeline_call_t *call, const char *output, const char *text) {
  const int port = find_output(call, output, KIND_TEXT, KIND_TEXT);
  if (port < 0) return false;
  if (!text) return succeeds(call, error_null_argument(call->error));
  text = have_memory(call, arena_text(&call->turn->request->arena, text, strlen(text)));
  if (text) call->out[port] = text_cell(text);
  return text != NULL;
}

bool pipeline_call_set_points(pipeline_call_t *call, const char *output, const double *points,
                              size_t count) {
  const int port = find_output(call, output, KIND_POINTS, KIND_QUAD);
  if (port < 0) return false;
  if (!points) return succeeds(call, error_null_argument(call->error));
  point_t *copy = have_memory(call, arena_zeroed(&call->turn->request->arena, count, sizeof *copy));
  if (!copy) return false;
  memcpy(copy, points, count * sizeof *copy);
  const bool is_quad = call->turn->step->outputs[port].kind == KIND_QUAD;
  if (!points_are_sane(copy, count) || (is_quad && count != 4)) {
    return succeeds(call, error_set(call->error, PIPELINE_BAD_CONFIG, "'%s' takes %sfinite points",
                                    output, is_quad ? "four " : ""));
  }
  call->out[port] = is_quad ? (cell_t){KIND_QUAD, .quad = {{copy[0], copy[1], copy[2], copy[3]}}}
                            : (cell_t){KIND_POINTS, .points = {copy, count}};
  return true;
}

static void *take_memory(pipeline_call_t *call, arena_t *arena, size_t bytes) {
  void *memory = NULL;
  if (!call->uses_pool || bytes > INT64_MAX / 2) return have_memory(call, arena_take(arena, bytes));
  return succeeds(call, claim_edge(call->seat, bytes, &memory, call->error)) ? memory : NULL;
}

void *pipeline_call_memory(pipeline_call_t *call, size_t bytes) {
  return call && !call->status ? take_memory(call, &call->arena, bytes) : NULL;
}

void *pipeline_call_new_tensor(pipeline_call_t *call, const char *output, size_t rank,
                               const int64_t *shape) {
  const int port = find_output(call, output, KIND_TENSOR, KIND_TENSOR);
  if (port < 0) return NULL;
  request_t *request = call->turn->request;
  const step_t *step = call->turn->step;
  tensor_cell_t tensor = {step->outputs[port].dtype};
  if (!read_shape(rank, shape, &tensor.shape)) {
    call->status = error_set(call->error, PIPELINE_BAD_CONFIG,
                             "'%s' needs a shape of at most %d axes and under 2^31 elements",
                             output, MAX_RANK);
    return NULL;
  }
  void *memory = take_memory(call, &request->arena, tensor_bytes(tensor.dtype, &tensor.shape));
  call->edges_top = call->seat->edges.top;
  tensor.device = call->uses_pool ? memory : NULL;
  tensor.host = step->on_device ? NULL : memory;
  for (size_t i = 0; i < step->input_count && !tensor.frame.view.pixels; i++) {
    const cell_t *in = call->turn->in[i];
    if (in->kind == KIND_TENSOR) tensor.frame = in->tensor->frame;
  }
  return memory && succeeds(call, tensor_store(request, &tensor, &call->out[port], call->error))
             ? memory
             : NULL;
}

void *pipeline_call_stream(pipeline_call_t *call) {
  return call ? call->stream : NULL;
}

/* ---- The turn -------------------------------------------------------------------------------- */

/* Gives the device the tensors that a step on the host has made. It waits for each, since the
 * host's copy may be freed before the request's last wait. */
static pipeline_status_t upload_tensor(seat_t *seat, tensor_cell_t *tensor,
                                       pipeline_error_t *error) {
  pipeline_status_t status = bytes_to_device(
      seat, tensor->host, tensor_bytes(tensor->dtype, &tensor->shape), &tensor->device, error);
  return status ? status : seat_wait(seat, error);
}

static pipeline_status_t upload_outputs(const step_call_t *turn, pipeline_error_t *error) {
  const step_t *step = turn->step;
  const item_range_t items =
      request_items_within(turn->request, step->outputs->scope, step->scope, turn->item);
  pipeline_status_t status = PIPELINE_OK;
  for (size_t item = items.first; item < items.end; item++) {
    for (size_t i = 0; i < step->output_count && !status; i++) {
      const cell_t *cell =
          request_cell(turn->request, &step->outputs[i], step->outputs->scope, item);
      if (cell->kind == KIND_TENSOR) {
        status = upload_tensor(turn->request->seat, cell->tensor, error);
      }
    }
  }
  return status;
}

pipeline_status_t custom_step_run(const step_call_t *turn, pipeline_error_t *error) {
  const step_t *step = turn->step;
  const custom_step_t *custom = (const custom_step_t *)step->type;
  seat_t *seat = turn->request->seat;
  pipeline_call_t call = {turn,
                          seat,
                          step->on_device || seat->device->id.kind == DEVICE_HOST,
                          .out = turn->out,
                          .edges_top = seat->edges.top,
                          .error = error};
  pipeline_error_t own = {PIPELINE_OK, "it failed without saying why"};
  if (step->on_device) call.stream = seat->device->ops->stream_enter(seat->launcher.stream);
  const pipeline_status_t status =
      (step->on_device ? custom->run_cuda : custom->run)(&call, custom->context, &own);
  if (step->on_device) seat->device->ops->stream_leave();
  arena_clear(&call.arena);
  seat->edges.top = call.edges_top;
  if (call.status) return call.status;
  if (status) return error_set(error, status, "%.*s", (int)sizeof own.message, own.message);
  return call.uses_pool ? PIPELINE_OK : upload_outputs(turn, error);
}
