/* One model, with no YAML. */
#include "base/memory.h"
#include "base/numbers.h"
#include "base/process.h"
#include "pipeline/api/arguments.h"
#include "pipeline/api/request_trace.h"
#include "pipeline/api/result.h"
#include "pipeline/run/tensors.h"

struct pipeline_session {
  atomic_size_t references;
  runtime_t *runtime;
  model_t *model;
  pool_account_t *account; /* For inputs and results on the device. */
};

static pipeline_status_t choose(const char *given, const char *option, const char *const *choices,
                                int *out, pipeline_error_t *error) {
  for (*out = 0; choices[*out]; ++*out) {
    if (!given || strcmp(given, choices[*out]) == 0) return PIPELINE_OK;
  }
  error_format(error, PIPELINE_BAD_CONFIG, "'%s' cannot be '%s'", option, given);
  for (int i = 0; choices[i]; i++) {
    error_append(error, "%s%s", i ? ", " : "; the choices are ", choices[i]);
  }
  return PIPELINE_BAD_CONFIG;
}

static pipeline_status_t open_session(pipeline_session_t *session, const char *path,
                                      const pipeline_session_options_t *options,
                                      pipeline_error_t *error) {
  static const char *const switches[] = {"on", "off", NULL};
  const char *name = options->name ? options->name : basename(path);
  int precision = 0;
  int graphs_off = 0;

  pipeline_status_t status =
      choose(options->precision, "precision", precision_names, &precision, error);
  if (!status) status = choose(options->graphs, "graphs", switches, &graphs_off, error);
  if (!status) status = runtime_get_for_work(options->device, &session->runtime, error);
  if (!status) {
    status =
        pool_account_open(session->runtime->pool, "session", name, 0, &session->account, error);
  }
  const model_options_t model_options = {.compile = {precision, !graphs_off}};
  if (!status) {
    status = model_open(session->runtime, path, name, &model_options, &session->model, error);
  }
  return status ? status : model_check_fits(session->model, error);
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
  pipeline_error_t cause;
  if (!error) error = &cause; /* For the log. */
  const double start = monotonic_seconds();
  status = open_session(session, onnx_path, &own, error);
  if (!process_is_inherited()) {
    trace_change(NULL, &(definition_source_t){onnx_path}, start, status, error);
  }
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
  if (!session || process_is_inherited() || --session->references) return;
  model_release(session->model);
  pool_account_close(session->account);
  runtime_release(session->runtime);
  memory_free(session);
}

typedef struct session_call {
  pipeline_session_t *session;
  pipeline_request_t request;
  pipeline_input_t inputs[MAX_PORTS];
  shape_t shapes[MAX_PORTS];
  view_t values[MAX_PORTS];
  const void *on_device[MAX_PORTS];
  view_t outputs[MAX_PORTS]; /* The model's outputs, as packed views. */
  pipeline_result_t *result;
} session_call_t;

static view_t packed_output(const model_run_t *run, size_t index) {
  const view_t *view = &run->plan->results[result_index(index, OUTPUT_WHOLE)].view;
  const dtype_t float_type =
      run->model->graph->outputs[index].dtype == DTYPE_F16 ? DTYPE_F16 : DTYPE_F32;
  return view_dense(NULL, dtype_is_float(view->dtype) ? float_type : view->dtype, &view->shape);
}

static bool keeps_outputs(const session_call_t *call) {
  return call->request.output_memory == PIPELINE_MEMORY_DEVICE;
}

static pipeline_status_t pack_output(session_call_t *call, const model_run_t *run, size_t index,
                                     pipeline_error_t *error) {
  const view_t from = model_result(run, result_index(index, OUTPUT_WHOLE));
  view_t *to = &call->outputs[index];
  *to = packed_output(run, index);
  edges_t *edges = keeps_outputs(call) ? &run->lane->results : &run->lane->edges;
  pipeline_status_t status =
      edges_take(edges, tensor_bytes(to->dtype, &to->shape), &to->data, error);
  return status ? status : view_copy(run->lane, to, &from, error);
}

/* Brings the outputs to the host. Those that fit in the lane's staging area come with one wait, and
 * are then copied out of it. */
static pipeline_status_t fetch_outputs(session_call_t *call, lane_t *lane, size_t count,
                                       pipeline_error_t *error) {
  arena_t *arena = &call->result->arena;
  pipeline_status_t status = PIPELINE_OK;
  for (view_t *output = call->outputs; output < call->outputs + count && !status; output++) {
    char *host = NULL;
    status = staging_download(&lane->staging, lane->launcher.stream, output->data,
                              tensor_bytes(output->dtype, &output->shape), arena, &host, error);
    output->data = host;
  }
  if (!status) status = lane->device->ops->stream_wait(lane->launcher.stream, error);
  for (view_t *output = call->outputs; output < call->outputs + count && !status; output++) {
    if (!staging_holds(&lane->staging, output->data)) continue;
    output->data = arena_copy(arena, output->data, tensor_bytes(output->dtype, &output->shape));
    if (!output->data) status = error_no_memory(error);
  }
  return status;
}

static pipeline_status_t give_outputs(session_call_t *call, lane_t *lane, pipeline_error_t *error) {
  const graph_t *graph = call->session->model->graph;
  const pipeline_memory_t memory = call->request.output_memory;
  pipeline_status_t status =
      keeps_outputs(call) ? PIPELINE_OK : fetch_outputs(call, lane, graph->output_count, error);
  for (size_t i = 0; i < graph->output_count && !status; i++) {
    if (!result_add_tensor(call->result, graph->outputs[i].name, &call->outputs[i], memory)) {
      status = error_no_memory(error);
    }
  }
  if (!status) result_keep_edges(call->result, call->session->runtime, lane);
  return status;
}

static pipeline_status_t run_planned(session_call_t *call, model_run_t *run,
                                     pipeline_error_t *error) {
  const graph_t *graph = run->model->graph;
  size_t output_bytes = 0;
  for (size_t i = 0; i < graph->output_count; i++) {
    const view_t packed = packed_output(run, i);
    output_bytes += edge_size(tensor_bytes(packed.dtype, &packed.shape));
  }
  *(keeps_outputs(call) ? &run->claim.result_bytes : &run->claim.edge_bytes) = output_bytes;
  pipeline_status_t status = model_claim(run, error);
  for (size_t i = 0; i < graph->input_count && !status; i++) {
    const view_t from =
        view_dense((void *)call->on_device[i], graph->inputs[i].dtype, &call->shapes[i]);
    const view_t to = model_input(run, i);
    status = view_copy(run->lane, &to, &from, error);
  }
  if (status == PIPELINE_OK) status = model_launch(run, error);
  for (size_t i = 0; i < graph->output_count && !status; i++) {
    status = pack_output(call, run, i, error);
  }
  return status;
}

static pipeline_status_t enter_input(session_call_t *call, lane_t *lane, size_t index,
                                     pipeline_error_t *error) {
  const graph_t *graph = call->session->model->graph;
  const pipeline_input_t *input = &call->inputs[index];
  view_t *values = &call->values[index];
  *values = view_dense((void *)input->data, graph->inputs[index].dtype, &call->shapes[index]);
  call->on_device[index] = input->data;
  if (input->memory == PIPELINE_MEMORY_HOST) {
    return bytes_to_device(lane, input->data, input->bytes, &call->on_device[index], error);
  }
  if (!plan_needs_values(graph, index, &values->shape)) return PIPELINE_OK;
  return lane_download(lane, input->data, input->bytes, &call->result->arena,
                       (char **)&values->data, error);
}

static pipeline_status_t run_on_lane(void *context, lane_t *lane, pipeline_error_t *error) {
  session_call_t *call = context;
  model_t *model = call->session->model;
  pipeline_status_t status = follow_caller(lane, &call->request, error);
  for (size_t i = 0; i < model->graph->input_count && !status; i++) {
    status = enter_input(call, lane, i, error);
  }
  model_run_t run;
  const plan_key_t key = {whole_outputs(model->graph), call->shapes, call->values};
  if (!status) status = model_plan(model, lane, &key, &run, error);
  if (status != PIPELINE_OK) return status;
  status = run_planned(call, &run, error);
  model_end(&run);
  return status ? status : give_outputs(call, lane, error);
}

static pipeline_status_t answer(void *handle, const pipeline_request_t *request,
                                const ticket_t *ticket, pipeline_result_t **out,
                                pipeline_error_t *error) {
  pipeline_session_t *session = handle;
  const graph_t *graph = session->model->graph;
  session_call_t call = {.session = session, .request = *request};
  const char *names[MAX_PORTS];
  for (size_t i = 0; i < graph->input_count; i++) names[i] = graph->inputs[i].name;

  lanes_t *lanes = &session->runtime->lanes;
  pipeline_status_t status = lanes_check(lanes, ticket, "before it started", error);
  if (!status) {
    status = read_session_inputs(&call.request, lanes->device, names, graph->input_count,
                                 call.inputs, error);
  }
  for (size_t i = 0; i < graph->input_count && !status; i++) {
    status = read_tensor_input(&call.inputs[i], graph->inputs[i].dtype, &graph->inputs[i].shape,
                               &call.shapes[i], error);
  }
  if (status == PIPELINE_OK) status = result_create(json_object(), &call.result, error);
  if (!status && !result_expect_tensors(call.result, graph->output_count)) {
    status = error_no_memory(error);
  }
  if (!status) status = lanes_run(lanes, ticket, session->account, run_on_lane, &call, error);
  if (status != PIPELINE_OK) pipeline_result_release(call.result);
  if (status == PIPELINE_OK) *out = call.result;
  return status;
}

pipeline_status_t pipeline_session_run(pipeline_session_t *session,
                                       const pipeline_request_t *request, pipeline_result_t **out,
                                       pipeline_error_t *error) {
  if (out) *out = NULL;
  if (!session || !request || !out) return error_null_argument(error);
  return request_trace_call(session->model->name, NULL, answer, session, request, out, error);
}
