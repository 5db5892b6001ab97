/* One model, with no YAML. */
#include "base/memory.h"
#include "base/trace.h"
#include "pipeline/api/arguments.h"
#include "pipeline/api/result.h"
#include "pipeline/tensors.h"

struct pipeline_session {
  atomic_size_t references;
  model_t *model;
  pool_account_t *account; /* For inputs and results on the device. */
};

static pipeline_status_t choose(const char *given, const char *option, const char *const *choices,
                                int *out, pipeline_error_t *error) {
  for (*out = 0; choices[*out]; ++*out) {
    if (!given || strcmp(given, choices[*out]) == 0) return PIPELINE_OK;
  }
  error_format(error, PIPELINE_BAD_CONFIG, "'%s' cannot be '%s'", option, given);
  for (int i = 0; choices[i]; i++)
    error_append(error, "%s%s", i ? ", " : "; the choices are ", choices[i]);
  return PIPELINE_BAD_CONFIG;
}

static pipeline_status_t open_session(pipeline_session_t *session, const char *path,
                                      const pipeline_session_options_t *options,
                                      pipeline_error_t *error) {
  static const char *const switches[] = {"on", "off", NULL};
  const char *name = options->name ? options->name : basename(path);
  int precision = 0;
  int graphs_off = 0;
  runtime_t *runtime = NULL;
  pipeline_status_t status =
      choose(options->precision, "precision", precision_names, &precision, error);
  if (!status) status = choose(options->graphs, "graphs", switches, &graphs_off, error);
  if (!status) status = runtime_get(options->device, &runtime, error);
  if (!status)
    status = pool_account_open(runtime->pool, "session", name, 0, &session->account, error);
  const model_options_t model_options = {.session = {precision, !graphs_off}};
  return status ? status : model_open(runtime, path, name, &model_options, &session->model, error);
}

pipeline_status_t pipeline_session_open(const char *onnx_path,
                                        const pipeline_session_options_t *options,
                                        pipeline_session_t **out, pipeline_error_t *error) {
  if (out) *out = NULL;
  if (!onnx_path || !out) return error_null_argument(error);
  pipeline_session_options_t own;
  pipeline_status_t status =
      read_sized(&own, sizeof own, options, "pipeline_session_options_t", error);
  if (status != PIPELINE_OK) return status;
  pipeline_session_t *session = memory_zeroed(1, sizeof *session);
  if (!session) return error_no_memory(error);
  session->references = 1;
  status = open_session(session, onnx_path, &own, error);
  if (status != PIPELINE_OK) {
    pipeline_session_release(session);
    return status;
  }
  *out = session;
  return PIPELINE_OK;
}

pipeline_session_t *pipeline_session_retain(pipeline_session_t *session) {
  if (session) session->references++;
  return session;
}

void pipeline_session_release(pipeline_session_t *session) {
  if (!session || --session->references) return;
  model_close(session->model);
  pool_account_close(session->account);
  memory_free(session);
}

typedef struct session_call {
  pipeline_session_t *session;
  pipeline_input_t inputs[MAX_PORTS];
  shape_t shapes[MAX_PORTS];
  pipeline_memory_t output_memory;
  pipeline_result_t *result;
  edges_t staging;
} session_call_t;

static pipeline_status_t write_input(session_call_t *call, const model_run_t *run, size_t index,
                                     pipeline_error_t *error) {
  const pipeline_input_t *input = &call->inputs[index];
  const void *data = input->data;
  if (input->memory == PIPELINE_MEMORY_HOST) {
    pipeline_status_t status =
        bytes_to_device(run->lane, &call->staging, input->data, input->bytes, &data, error);
    if (status != PIPELINE_OK) return status;
  }
  const view_t from = view_dense((void *)data, (dtype_t)input->dtype, &call->shapes[index]);
  const view_t to = model_input(run, index);
  return view_copy(run->lane, &to, &from, error);
}

static pipeline_status_t read_output(session_call_t *call, const model_run_t *run, size_t index,
                                     pipeline_error_t *error) {
  pipeline_result_t *result = call->result;
  const port_t *port = &run->model->graph->outputs[index];
  const view_t from = model_result(run, result_index(index, OUTPUT_WHOLE));
  const dtype_t float_type = port->dtype == DTYPE_F16 ? DTYPE_F16 : DTYPE_F32;
  view_t to = view_dense(NULL, dtype_is_float(from.dtype) ? float_type : from.dtype, &from.shape);
  const size_t bytes = tensor_bytes(to.dtype, &to.shape);
  const bool stays = call->output_memory == PIPELINE_MEMORY_DEVICE;
  int64_t *dims = arena_zeroed(&result->arena, MAX_RANK, sizeof *dims);
  char *name = arena_text(&result->arena, port->name, strlen(port->name));
  void *host = arena_take(&result->arena, stays ? 0 : bytes);
  if (!dims || !name || !host) return error_no_memory(error);
  for (int axis = 0; axis < to.shape.rank; axis++) dims[axis] = to.shape.dims[axis];
  pipeline_status_t status =
      edges_take(stays ? &result->edges : &call->staging, bytes, &to.data, error);
  if (status == PIPELINE_OK) status = view_copy(run->lane, &to, &from, error);
  result->tensors[index] =
      (pipeline_tensor_t){sizeof(pipeline_tensor_t), name,          (pipeline_dtype_t)to.dtype,
                          call->output_memory,       to.shape.rank, dims,
                          stays ? to.data : host,    bytes};
  if (status != PIPELINE_OK || stays) return status;
  return run->lane->device->ops->download(run->lane->launcher.stream, host, to.data, bytes, error);
}

static pipeline_status_t run_model(session_call_t *call, lane_t *lane, pipeline_error_t *error) {
  const graph_t *graph = call->session->model->graph;
  pipeline_result_t *result = call->result;
  result->edges = call->staging;
  result->tensor_count = graph->output_count;
  result->tensors = arena_zeroed(&result->arena, graph->output_count, sizeof *result->tensors);
  if (!result->tensors) return error_no_memory(error);
  const plan_key_t key = {whole_outputs(graph), call->shapes};
  model_run_t run;
  pipeline_status_t status = model_begin(call->session->model, lane, &key, &run, error);
  if (status != PIPELINE_OK) return status;
  for (size_t i = 0; i < graph->input_count && !status; i++)
    status = write_input(call, &run, i, error);
  if (status == PIPELINE_OK) status = model_launch(&run, error);
  for (size_t i = 0; i < graph->output_count && !status; i++)
    status = read_output(call, &run, i, error);
  model_end(&run);
  return lane_finish(lane, status, error);
}

static pipeline_status_t run_on_lane(void *context, lane_t *lane, pipeline_error_t *error) {
  session_call_t *call = context;
  call->staging = (edges_t){call->session->model->session->runtime->pool, call->session->account};
  pipeline_status_t status = result_create(json_object(), &call->result, error);
  if (status == PIPELINE_OK) status = run_model(call, lane, error);
  edges_release(&call->staging);
  if (status != PIPELINE_OK) pipeline_result_release(call->result);
  return status;
}

pipeline_status_t pipeline_session_run(pipeline_session_t *session,
                                       const pipeline_request_t *request, pipeline_result_t **out,
                                       pipeline_error_t *error) {
  if (out) *out = NULL;
  if (!session || !request || !out) return error_null_argument(error);
  const graph_t *graph = session->model->graph;
  session_call_t call = {.session = session};
  const char *names[MAX_PORTS];
  for (size_t i = 0; i < graph->input_count; i++) names[i] = graph->inputs[i].name;
  pipeline_request_t own;
  pipeline_status_t status =
      read_request(request, names, graph->input_count, &own, call.inputs, error);
  for (size_t i = 0; i < graph->input_count && !status; i++) {
    status = read_tensor_input(&call.inputs[i], graph->inputs[i].dtype, &graph->inputs[i].shape,
                               &call.shapes[i], error);
  }
  if (status != PIPELINE_OK) return status;
  call.output_memory =
      own.output_memory == PIPELINE_MEMORY_DEVICE ? PIPELINE_MEMORY_DEVICE : PIPELINE_MEMORY_HOST;
  trace_begin(TRACE_REQUEST, session->model->name);
  status = lanes_run(&session->model->session->runtime->lanes, run_on_lane, &call, error);
  trace_end();
  if (status == PIPELINE_OK) *out = call.result;
  return status;
}
