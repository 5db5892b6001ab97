/* One request to a session: its tensors in, one job, and its tensors out. */
#include "engine/model/flow_run.h"
#include "pipeline/api/arguments.h"
#include "pipeline/api/handle.h"
#include "pipeline/api/result.h"
#include "pipeline/run/tensors.h"

typedef struct session_call {
  pipeline_session_t *session;
  pipeline_request_t request;
  arena_t arena; /* For the lists that follow. */
  const char **names;
  pipeline_input_t *inputs;
  shape_t *shapes;
  view_t *values;
  view_t *on_device;
  view_t *outputs; /* The model's outputs, as packed views. */
  view_t *results; /* The same, by result_index. */
  pipeline_result_t *result;
} session_call_t;

static view_t packed_output(const graph_t *graph, const plan_t *plan, size_t index) {
  const view_t *view = &plan->results[result_index(index, OUTPUT_WHOLE)].view;
  const dtype_t float_type =
      dtype_is_float(graph->outputs[index].dtype) ? graph->outputs[index].dtype : DTYPE_F32;
  return view_dense(NULL, dtype_is_float(view->dtype) ? float_type : view->dtype, &view->shape);
}

static bool keeps_outputs(const session_call_t *call) {
  return call->request.output_memory == PIPELINE_MEMORY_DEVICE;
}

/* Brings the outputs to the host. Those that fit in the seat's staging area come with one wait, and
 * are then copied out of it. */
static pipeline_status_t fetch_outputs(session_call_t *call, seat_t *seat, size_t count,
                                       pipeline_error_t *error) {
  arena_t *arena = &call->result->arena;
  pipeline_status_t status = PIPELINE_OK;
  for (view_t *output = call->outputs; output < call->outputs + count && !status; output++) {
    char *host = NULL;
    status = staging_download(&seat->staging, seat->launcher.stream, output->data,
                              tensor_bytes(output->dtype, &output->shape), arena, &host, error);
    output->data = host;
  }
  if (!status) status = seat_wait(seat, error);
  for (view_t *output = call->outputs; output < call->outputs + count && !status; output++) {
    if (!staging_contains(&seat->staging, output->data)) continue;
    output->data = arena_copy(arena, output->data, tensor_bytes(output->dtype, &output->shape));
    if (!output->data) status = error_no_memory(error);
  }
  return status;
}

static pipeline_status_t give_outputs(session_call_t *call, seat_t *seat, pipeline_error_t *error) {
  const graph_t *graph = call->session->model->graph;
  const pipeline_memory_t memory = call->request.output_memory;
  pipeline_status_t status =
      keeps_outputs(call) ? PIPELINE_OK : fetch_outputs(call, seat, graph->output_count, error);
  for (size_t i = 0; i < graph->output_count && !status; i++) {
    if (!result_add_tensor(call->result, graph->outputs[i].name, &call->outputs[i], memory)) {
      status = error_no_memory(error);
    }
  }
  if (!status) result_keep_edges(call->result, call->session->runtime, seat);
  return status;
}

static pipeline_status_t feed(const job_part_t *part, size_t input, const view_t *to,
                              feeder_t *feeder, pipeline_error_t *error) {
  const session_call_t *call = part->context;
  const kernel_t copy = kernel_copy(to, &call->on_device[input]);
  return feeder_add(feeder, &copy, error);
}

/* Finds the outputs a place on the device, and runs the job, whose plan has been taken. */
static pipeline_status_t run_job(void *context, job_t *job, pipeline_error_t *error) {
  session_call_t *call = context;
  const graph_t *graph = job->model->graph;
  seat_t *seat = job->seat;
  const bool keeps = keeps_outputs(call);
  size_t bytes = 0;
  for (size_t i = 0; i < graph->output_count; i++) {
    call->outputs[i] = packed_output(graph, &job->parts->cached->plan, i);
    bytes += edge_size(tensor_bytes(call->outputs[i].dtype, &call->outputs[i].shape));
  }
  char *next = NULL;
  pipeline_status_t status = job_check_fits(job, keeps ? 0 : bytes, keeps ? bytes : 0, error);
  if (!status && keeps) status = claim_results(seat, edge_size(bytes), error);
  if (!status) {
    status = keeps ? edges_take(&seat->results, bytes, (void **)&next, error)
                   : claim_edge(seat, bytes, (void **)&next, error);
  }
  if (status != PIPELINE_OK) return status;
  for (size_t i = 0; i < graph->output_count; i++) {
    call->outputs[i].data = next;
    next += edge_size(tensor_bytes(call->outputs[i].dtype, &call->outputs[i].shape));
    call->results[result_index(i, OUTPUT_WHOLE)] = call->outputs[i];
  }
  job->parts->results = call->results;
  return job_run(job, error);
}

static pipeline_status_t enter_input(session_call_t *call, seat_t *seat, size_t index,
                                     pipeline_error_t *error) {
  const graph_t *graph = call->session->model->graph;
  const pipeline_input_t *input = &call->inputs[index];
  view_t *values = &call->values[index];
  *values = view_dense((void *)input->data, graph->inputs[index].dtype, &call->shapes[index]);
  call->on_device[index] = *values;
  if (input->memory == PIPELINE_MEMORY_HOST) {
    return bytes_to_device(seat, input->data, input->bytes,
                           (const void **)&call->on_device[index].data, error);
  }
  if (!plan_needs_values(graph, index, &values->shape)) return PIPELINE_OK;
  return seat_download(seat, input->data, input->bytes, &call->result->arena,
                       (char **)&values->data, error);
}

static pipeline_status_t run_in_seat(void *context, seat_t *seat, pipeline_error_t *error) {
  session_call_t *call = context;
  model_t *model = call->session->model;
  pipeline_status_t status = follow_caller(seat, &call->request, error);
  for (size_t i = 0; i < model->graph->input_count && !status; i++) {
    status = enter_input(call, seat, i, error);
  }
  job_t job = {model, seat, feed, {{.context = call}}, 1};
  const plan_key_t key = {all_outputs(model->graph, OUTPUT_WHOLE), call->shapes, call->values};
  if (!status) status = model_take_plan(model, seat, &key, &job.parts->cached, error);
  if (!status) {
    status = job.parts->cached->plan.stops_early
                 ? flow_run(model, seat, &key.wanted, call->on_device, run_job, call, error)
                 : run_job(call, &job, error);
  }
  plan_cache_give_back(job.parts->cached);
  return status ? status : give_outputs(call, seat, error);
}

static bool make_lists(session_call_t *call, const graph_t *graph) {
  arena_t *arena = &call->arena;
  const size_t inputs = graph->input_count;
  call->names = arena_take(arena, inputs * sizeof *call->names);
  call->inputs = arena_take(arena, inputs * sizeof *call->inputs);
  call->shapes = arena_take(arena, inputs * sizeof *call->shapes);
  call->values = arena_take(arena, inputs * sizeof(view_t));
  call->on_device = arena_take(arena, inputs * sizeof(view_t));
  call->outputs = arena_take(arena, graph->output_count * sizeof(view_t));
  call->results = arena_take(arena, graph->output_count * OUTPUT_FORMS * sizeof(view_t));
  for (size_t i = 0; call->names && i < inputs; i++) call->names[i] = graph->inputs[i].name;
  return call->names && call->inputs && call->shapes && call->values && call->on_device &&
         call->outputs && call->results;
}

pipeline_status_t answer_with_session(service_t *service, const pipeline_request_t *request,
                                      const ticket_t *ticket, sequence_place_t *place,
                                      pipeline_result_t **out, pipeline_error_t *error) {
  (void)place;
  pipeline_session_t *session = (pipeline_session_t *)service;
  const graph_t *graph = session->model->graph;
  session_call_t call = {.session = session, .request = *request};
  pipeline_status_t status =
      make_lists(&call, graph)
          ? read_session_inputs(&call.request, service->seats->device, call.names,
                                graph->input_count, call.inputs, error)
          : error_no_memory(error);
  for (size_t i = 0; i < graph->input_count && !status; i++) {
    status = read_tensor_input(&call.inputs[i], graph->inputs[i].dtype, &graph->inputs[i].shape,
                               &call.shapes[i], error);
  }
  if (status == PIPELINE_OK) status = result_create(json_object(), &call.result, error);
  if (!status && !result_expect_tensors(call.result, graph->output_count)) {
    status = error_no_memory(error);
  }
  if (!status) {
    status = seats_run(service->seats, ticket, session->account, run_in_seat, &call, error);
  }
  arena_clear(&call.arena);
  if (status != PIPELINE_OK) pipeline_result_release(call.result);
  if (status == PIPELINE_OK) *out = call.result;
  return status;
}
