/* The methods, and the messages of all but inference. */
#include <arpa/inet.h>

#include "server/grpc/messages.h"

#define SERVICE "/inference.GRPCInferenceService/"
#define TYPE(name) &rpc__##name##__descriptor

static const method_t methods[] = {
    {SERVICE "ModelInfer", &infer, TYPE(infer_request), TYPE(infer_reply)},
    {SERVICE "ModelStreamInfer", &infer, TYPE(infer_request), TYPE(stream_reply)},
    {SERVICE "ServerLive", &server_live, TYPE(empty), TYPE(verdict), .needs_no_token = true},
    {SERVICE "ServerReady", &server_ready, TYPE(empty), TYPE(verdict), .needs_no_token = true},
    {"/grpc.health.v1.Health/Check", &server_ready, TYPE(empty), TYPE(verdict),
     .needs_no_token = true},
    {SERVICE "ServerMetadata", &server_metadata, TYPE(empty), TYPE(server_metadata)},
    {SERVICE "ModelReady", &model_ready, TYPE(model_choice), TYPE(verdict)},
    {SERVICE "ModelMetadata", &model_metadata, TYPE(model_choice), TYPE(model_metadata)},
    {SERVICE "ModelConfig", &model_configuration, TYPE(model_choice), TYPE(config_reply), "config"},
    {SERVICE "ModelStatistics", &model_statistics, TYPE(model_choice), TYPE(statistics_reply)},
    {SERVICE "RepositoryIndex", &repository_index, TYPE(index_request), TYPE(index_reply),
     "models"},
    {SERVICE "RepositoryModelLoad", &load_model, TYPE(control_request), TYPE(empty)},
    {SERVICE "RepositoryModelUnload", &unload_model, TYPE(control_request), TYPE(empty)},
};

const method_t *method_find(const char *path) {
  for (size_t i = 0; i < COUNT_OF(methods); i++) {
    if (text_is(path, methods[i].path)) return &methods[i];
  }
  return NULL;
}

static void *take_memory(void *memory, size_t bytes) {
  return allowance_take(memory, bytes);
}

static void keep_memory(void *memory, void *block) {
  (void)memory, (void)block; /* It goes with the call. */
}

static bool choose_model(call_t *call, const char *name, const char *version) {
  call->model = name;
  return !*version || (parse_count(version, &call->version) && call->version) ||
         fail_invalid(&call->failure, "a version is a whole number above 0, not '%.40s'", version);
}

bool rpc_read(rpc_t *rpc) {
  call_t *call = &rpc->call;
  const ProtobufCMessageDescriptor *type = rpc->method->request;
  ProtobufCAllocator allocator = {take_memory, keep_memory, &call->memory};
  rpc->request = protobuf_c_message_unpack(type, &allocator, call->body.bytes,
                                           (const uint8_t *)call->body.data);
  if (!rpc->request) {
    return fail_invalid(&call->failure, "the message is not a request for %s", rpc->method->path);
  }
  if (type == TYPE(infer_request)) {
    const Rpc__InferRequest *request = (const Rpc__InferRequest *)rpc->request;
    call->dialect = &grpc_dialect;
    return choose_model(call, request->model_name, request->model_version);
  }
  if (type == TYPE(model_choice)) {
    const Rpc__ModelChoice *choice = (const Rpc__ModelChoice *)rpc->request;
    return choose_model(call, choice->name, choice->version);
  }
  if (type == TYPE(control_request)) {
    const Rpc__ControlRequest *control = (const Rpc__ControlRequest *)rpc->request;
    call->model = control->model_name;
    if (!control->n_parameters) return true;
    call->inference.parameters = json_pack("{sn}", "config");
    return call->inference.parameters || fail_no_memory(&call->failure);
  }
  call->only_ready =
      type == TYPE(index_request) && ((const Rpc__IndexRequest *)rpc->request)->ready;
  return true;
}

void rpc_pack(call_t *call, const ProtobufCMessage *message) {
  const size_t bytes = protobuf_c_message_get_packed_size(message);
  if (bytes > INT32_MAX) {
    failure_note(&call->failure, OUTCOME_TOO_LARGE, "the reply is over gRPC's limit of 2 GiB");
  }
  uint8_t *frame = buffer_extend(&call->reply, PREFIX_BYTES + bytes);
  if (!frame) return;
  const uint32_t length = htonl((uint32_t)bytes);
  frame[0] = 0;
  memcpy(frame + 1, &length, sizeof length);
  protobuf_c_message_pack(message, frame + PREFIX_BYTES);
}

/* HTTP says "not ready" by a failure, and gRPC by a reply. */
static void write_verdict(call_t *call) {
  Rpc__Verdict verdict = RPC__VERDICT__INIT;
  verdict.value = !call->failure.outcome;
  if (call->failure.outcome == OUTCOME_INVALID) call->failure.outcome = OUTCOME_OK;
  rpc_pack(call, &verdict.base);
}

void rpc_write(rpc_t *rpc) {
  call_t *call = &rpc->call;
  const method_t *method = rpc->method;
  if (method->reply == TYPE(verdict) && rpc->request) {
    write_verdict(call);
  } else if (call->failure.outcome) {
    if (method_streams(method)) rpc_write_stream_failure(rpc);
  } else if (method->operation != &infer) {
    if (method->field) call_answer(call, json_pack("{so}", method->field, call->answer));
    const ProtobufCMessage *message = message_from_json(&call->memory, method->reply, call->answer);
    if (message) rpc_pack(call, message);
  }
}
