/* The pipeline_call_* functions. */
#include "pipeline/api/arguments.h"
#include "pipeline/api/custom/program_error.h"
#include "pipeline/api/custom/turn.h"
#include "pipeline/run/tensors.h"
#include "pipeline/steps/sampling.h"

pipeline_status_t turn_take(turn_t *turn, pipeline_step_function_t *function) {
  const custom_step_t *custom = (const custom_step_t *)turn->step->type;
  pipeline_error_t own = program_error_blank();
  const pipeline_status_t status = function(turn->calls[0], custom->context, &own);
  arena_clear(&turn->arena);
  return turn->status ? turn->status : program_error_pass_on(status, &own, turn->error);
}

static bool succeeds(turn_t *turn, pipeline_status_t status) {
  turn->status = status;
  return status == PIPELINE_OK;
}

/* Fails the turn for a mistake in the step's code, and evaluates to false. */
#define mistake(turn, ...) \
  succeeds(turn, error_set((turn)->error, PIPELINE_BAD_CONFIG, __VA_ARGS__))

static void *have_memory(turn_t *turn, void *memory) {
  if (!memory) turn->status = error_no_memory(turn->error);
  return memory;
}

static bool goes_on(const pipeline_call_t *call) {
  return call && !call->turn->status;
}

/* Whether the call may go on to do `deed`, which belongs to one phase. */
static bool may(pipeline_call_t *call, phase_t phase, const char *deed) {
  static const char *const functions[] = {"create", "declare_shapes", "run"};
  if (!goes_on(call)) return false;
  return call->turn->phase == phase ||
         mistake(call->turn, "its '%s' %s, which only '%s' can do", functions[call->turn->phase],
                 deed, functions[phase]);
}

/* The position of the port called `name`, which must be of `kind` or `other`; -1 on failure. */
static int find_port(pipeline_call_t *call, bool output, const char *name, kind_t kind,
                     kind_t other) {
  if (!goes_on(call)) return -1;
  const step_type_t *type = call->turn->step->type;
  const step_port_t *ports = output ? type->outputs : type->inputs;
  for (int i = 0; name && i < (int)step_port_count(ports); i++) {
    if (strcmp(ports[i].name, name) == 0 && (ports[i].kind == kind || ports[i].kind == other)) {
      return i;
    }
  }
  mistake(call->turn, "it has no %s '%s' that is %s", output ? "output" : "input or setting",
          name ? name : "", kind_phrase(kind));
  return -1;
}

static bool read_output_shape(turn_t *turn, const char *output, size_t rank, const int64_t *dims,
                              shape_t *out) {
  return read_shape(rank, dims, out) ||
         mistake(turn, "'%s' needs a shape of at most %d axes and under 2^31 elements", output,
                 MAX_RANK);
}

pipeline_status_t pipeline_call_fail(pipeline_call_t *call, pipeline_status_t status,
                                     const char *message) {
  if (goes_on(call) && status) {
    succeeds(call->turn, error_set(call->turn->error, status, "%s", message ? message : ""));
  }
  return status;
}

/* ---- State and shapes ------------------------------------------------------------------------ */

bool pipeline_call_set_state(pipeline_call_t *call, void *state) {
  /* Even after a failure the state is kept, so that `destroy` frees it. */
  if (call && call->turn->phase == PHASE_CREATE) {
    ((instance_t *)call->turn->step->state)->state = state;
  }
  return may(call, PHASE_CREATE, "sets the state");
}

void *pipeline_call_state(pipeline_call_t *call) {
  return call ? ((const instance_t *)call->turn->step->state)->state : NULL;
}

const int64_t *pipeline_call_example_shape(pipeline_call_t *call, const char *input, size_t *rank) {
  if (rank) *rank = 0;
  const int port = find_port(call, false, input, KIND_TENSOR, KIND_IMAGE);
  if (port < 0) return NULL;
  turn_t *turn = call->turn;
  const shape_t *shape = &turn->step->inputs[port]->example;
  if (shape->rank < 0) return NULL;
  int64_t *dims = have_memory(turn, arena_zeroed(&turn->arena, MAX_RANK, sizeof *dims));
  for (int axis = 0; dims && axis < shape->rank; axis++) dims[axis] = shape->dims[axis];
  if (dims && rank) *rank = shape->rank;
  return dims;
}

bool pipeline_call_declare_shape(pipeline_call_t *call, const char *output, size_t rank,
                                 const int64_t *shape) {
  const int port = find_port(call, true, output, KIND_TENSOR, KIND_TENSOR);
  if (port < 0 || !may(call, PHASE_SHAPES, "declares a shape")) return false;
  const step_t *step = call->turn->step;
  slot_t *slot = &step->outputs[port];
  for (size_t i = 0; i < step->input_count && !slot->example_frame.width; i++) {
    slot->example_frame = step->inputs[i]->example_frame;
  }
  return read_output_shape(call->turn, output, rank, shape, &slot->example);
}

/* ---- Reading --------------------------------------------------------------------------------- */

pipeline_call_t *const *pipeline_call_batch(pipeline_call_t *call, size_t *count) {
  const bool runs = may(call, PHASE_RUN, "asks for the batch");
  if (count) *count = runs ? call->turn->count : 0;
  return runs ? call->turn->calls : NULL;
}

static int find_input(pipeline_call_t *call, const char *name, kind_t kind, kind_t other) {
  const int port = find_port(call, false, name, kind, other);
  return may(call, PHASE_RUN, "reads an input") ? port : -1;
}

static const cell_t *input_cell(const pipeline_call_t *call, size_t port) {
  const step_t *step = call->turn->step;
  return request_cell(call->turn->request, step->inputs[port], step->scope, call->item);
}

static cell_t read_setting(const turn_t *turn, size_t index) {
  if (turn->phase == PHASE_CREATE) {
    ((instance_t *)turn->step->state)->fixed_settings |= UINT32_C(1) << index;
  }
  const param_kind_t kind = turn->step->type->params[index].kind;
  const setting_value_t *value = &turn->settings[index];
  if (kind == PARAM_TEXT) return text_cell(value->text);
  if (kind == PARAM_NUMBER) return number_cell(value->number);
  return number_cell(kind == PARAM_FLAG ? value->flag : value->integer);
}

/* A number or a text, from a setting or an input; null on failure. */
static cell_t read_scalar(pipeline_call_t *call, const char *name, kind_t kind) {
  if (!goes_on(call)) return (cell_t){KIND_NULL};
  const param_t *params = call->turn->step->type->params;
  for (size_t i = 0; name && params[i].name; i++) {
    if (strcmp(params[i].name, name) == 0 &&
        (params[i].kind == PARAM_TEXT) == (kind == KIND_TEXT)) {
      return read_setting(call->turn, i);
    }
  }
  const int port = find_input(call, name, kind, kind);
  return port < 0 ? (cell_t){KIND_NULL} : *input_cell(call, port);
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
  const int port = find_input(call, input, KIND_POINTS, KIND_QUAD);
  const cell_t *cell = port < 0 ? NULL : input_cell(call, port);
  if (count) *count = !cell ? 0 : cell->kind == KIND_QUAD ? 4 : cell->points.count;
  if (!cell) return NULL;
  return (const double *)(cell->kind == KIND_QUAD ? cell->quad.corners : cell->points.at);
}

static pipeline_status_t describe_input(pipeline_call_t *call, int port, pipeline_tensor_t **out) {
  turn_t *turn = call->turn;
  const step_t *step = turn->step;
  seat_t *seat = turn->request->seat;
  const cell_t *cell = input_cell(call, port);
  tensor_cell_t pixels;
  tensor_cell_t *tensor = cell->kind == KIND_TENSOR ? cell->tensor : &pixels;
  if (cell->kind == KIND_TENSOR && tensor->dtype != step->type->inputs[port].dtype) {
    return error_set(turn->error, PIPELINE_BAD_CONFIG, "an 'else' has made its input '%s' %s",
                     step->type->inputs[port].name, dtype_name(tensor->dtype));
  }
  view_t view = {0};
  pipeline_status_t status = PIPELINE_OK;
  if (cell->kind == KIND_IMAGE) {
    status = sample_pixels(seat, &cell->image, 0, 0, &pixels, turn->error);
  }
  if (status != PIPELINE_OK) return status;
  status = step->on_device ? tensor_view(seat, tensor, &view, turn->error)
                           : tensors_fetch(seat, &turn->arena, &tensor, 1, turn->error);
  if (status != PIPELINE_OK) return status;
  if (!step->on_device) view = view_dense((void *)tensor->host, tensor->dtype, &tensor->shape);
  const pipeline_memory_t memory = step->on_device ? PIPELINE_MEMORY_DEVICE : PIPELINE_MEMORY_HOST;
  *out = arena_take(&turn->arena, sizeof **out);
  return *out && describe_tensor(&turn->arena, step->type->inputs[port].name, &view, memory, *out)
             ? PIPELINE_OK
             : error_no_memory(turn->error);
}

const pipeline_tensor_t *pipeline_call_tensor(pipeline_call_t *call, const char *input) {
  const int port = find_input(call, input, KIND_TENSOR, KIND_IMAGE);
  if (port < 0) return NULL;
  pipeline_tensor_t **tensor = &call->tensors[port];
  return *tensor || succeeds(call->turn, describe_input(call, port, tensor)) ? *tensor : NULL;
}

bool pipeline_call_locate(pipeline_call_t *call, const char *input, double *points, size_t count) {
  const int port = find_input(call, input, KIND_TENSOR, KIND_IMAGE);
  if (port < 0) return false;
  turn_t *turn = call->turn;
  if (count && !points) return succeeds(turn, error_null_argument(turn->error));
  const cell_t *cell = input_cell(call, port);
  if (cell->kind == KIND_TENSOR &&
      !succeeds(turn, frame_expect(&cell->tensor->frame, turn->error))) {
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
  if (!may(call, PHASE_RUN, "adds an item")) return false;
  turn_t *turn = call->turn;
  const scope_t *set = turn->step->makes;
  if (!set) return mistake(turn, "it adds an item, but was not registered with 'makes_set'");
  if (call->item < turn->last_parent) {
    return mistake(turn, "it must add items in the order of its batch's calls");
  }
  turn->last_parent = call->item;
  cell_t *row = NULL;
  if (!succeeds(turn, request_add_item(turn->request, set, call->item, &row, turn->error))) {
    return false;
  }
  call->added_end = turn->request->sets[set->index].count;
  return true;
}

static int find_output(pipeline_call_t *call, const char *name, kind_t kind, kind_t other) {
  const int port = find_port(call, true, name, kind, other);
  if (!may(call, PHASE_RUN, "sets an output")) return -1;
  if (!call->turn->step->makes || call->added_end) return port;
  mistake(call->turn, "it sets '%s' before it has added an item", name);
  return -1;
}

static cell_t *output_cell(const pipeline_call_t *call, int port) {
  const step_t *step = call->turn->step;
  const slot_t *slot = &step->outputs[port];
  return request_cell(call->turn->request, slot, slot->scope,
                      step->makes ? call->added_end - 1 : call->item);
}

bool pipeline_call_set_number(pipeline_call_t *call, const char *output, double number) {
  const int port = find_output(call, output, KIND_NUMBER, KIND_NUMBER);
  if (port >= 0) *output_cell(call, port) = number_cell(number);
  return port >= 0;
}

bool pipeline_call_set_text(pipeline_call_t *call, const char *output, const char *text) {
  const int port = find_output(call, output, KIND_TEXT, KIND_TEXT);
  if (port < 0) return false;
  turn_t *turn = call->turn;
  if (!text) return succeeds(turn, error_null_argument(turn->error));
  text = have_memory(turn, arena_text(&turn->request->arena, text, strlen(text)));
  if (text) *output_cell(call, port) = text_cell(text);
  return text != NULL;
}

bool pipeline_call_set_points(pipeline_call_t *call, const char *output, const double *points,
                              size_t count) {
  const int port = find_output(call, output, KIND_POINTS, KIND_QUAD);
  if (port < 0) return false;
  turn_t *turn = call->turn;
  if (!points) return succeeds(turn, error_null_argument(turn->error));
  point_t *copy = have_memory(turn, arena_zeroed(&turn->request->arena, count, sizeof *copy));
  if (!copy) return false;
  memcpy(copy, points, count * sizeof *copy);
  const bool is_quad = turn->step->outputs[port].kind == KIND_QUAD;
  if (!points_are_sane(copy, count) || (is_quad && count != 4)) {
    return mistake(turn, "'%s' takes %sfinite points", output, is_quad ? "four " : "");
  }
  *output_cell(call, port) =
      is_quad ? (cell_t){KIND_QUAD, .quad = {{copy[0], copy[1], copy[2], copy[3]}}}
              : (cell_t){KIND_POINTS, .points = {copy, count}};
  return true;
}

static void *take_memory(turn_t *turn, arena_t *arena, size_t bytes) {
  if (!turn->uses_pool || bytes > INT64_MAX / 2) return have_memory(turn, arena_take(arena, bytes));
  void *memory = NULL;
  const pipeline_status_t status = claim_edge(turn->request->seat, bytes, &memory, turn->error);
  return succeeds(turn, status) ? memory : NULL;
}

void *pipeline_call_memory(pipeline_call_t *call, size_t bytes) {
  if (!may(call, PHASE_RUN, "takes working memory")) return NULL;
  return take_memory(call->turn, &call->turn->arena, bytes);
}

void *pipeline_call_new_tensor(pipeline_call_t *call, const char *output, size_t rank,
                               const int64_t *shape) {
  const int port = find_output(call, output, KIND_TENSOR, KIND_TENSOR);
  if (port < 0) return NULL;
  turn_t *turn = call->turn;
  request_t *request = turn->request;
  const step_t *step = turn->step;
  const shape_t *declared = &step->outputs[port].example;
  tensor_cell_t tensor = {step->outputs[port].dtype};
  if (!read_output_shape(turn, output, rank, shape, &tensor.shape)) return NULL;
  if (declared->rank >= 0 && declared->rank != tensor.shape.rank) {
    mistake(turn, "it makes '%s' %s, but declared it as %s, with another number of axes", output,
            shape_text(&tensor.shape).text, shape_text(declared).text);
    return NULL;
  }
  void *memory = take_memory(turn, &request->arena, tensor_bytes(tensor.dtype, &tensor.shape));
  if (!memory) return NULL;
  turn->edges_top = request->seat->edges.top;
  tensor.device = turn->uses_pool ? memory : NULL;
  tensor.host = step->on_device ? NULL : memory;
  for (size_t i = 0; i < step->input_count && !tensor.frame.view.pixels; i++) {
    const cell_t *in = input_cell(call, i);
    if (in->kind == KIND_TENSOR) tensor.frame = in->tensor->frame;
  }
  cell_t *cell = output_cell(call, port);
  return succeeds(turn, tensor_store(request, &tensor, cell, turn->error)) ? memory : NULL;
}

void *pipeline_call_stream(pipeline_call_t *call) {
  return call ? call->turn->stream : NULL;
}
