/* The messages of inference. */
#include "server/calls/outputs.h"
#include "server/grpc/messages.h"

/* ---- The request ----------------------------------------------------------------------------- */

static const Rpc__Value *find_parameter(Rpc__Parameter *const *parameters, size_t count,
                                        const char *key) {
  for (size_t i = 0; i < count; i++) {
    if (text_is(parameters[i]->key, key)) return parameters[i]->value;
  }
  return NULL;
}

static bool refuse_shared_memory(call_t *call, Rpc__Parameter *const *parameters, size_t count) {
  return !find_parameter(parameters, count, "shared_memory_region") ||
         fail(&call->failure, OUTCOME_UNSUPPORTED,
              "this server has no shared memory; send tensors in the request");
}

/* A count that JSON's integers cannot hold becomes text, which keeps all its digits. */
static json_t *value_json(const Rpc__Value *value) {
  switch (value ? value->kind_case : RPC__VALUE__KIND__NOT_SET) {
    case RPC__VALUE__KIND_FLAG:
      return json_boolean(value->flag);
    case RPC__VALUE__KIND_INTEGER:
      return json_integer(value->integer);
    case RPC__VALUE__KIND_TEXT:
      return json_string(value->text);
    case RPC__VALUE__KIND_REAL:
      return json_real(value->real);
    case RPC__VALUE__KIND_COUNT:
      return value->count <= INT64_MAX ? json_integer((json_int_t)value->count)
                                       : json_sprintf("%llu", (unsigned long long)value->count);
    default:
      return json_null();
  }
}

static bool read_parameters(call_t *call, const Rpc__InferRequest *request) {
  call->inference.parameters = json_object();
  for (size_t i = 0; i < request->n_parameters; i++) {
    const Rpc__Parameter *parameter = request->parameters[i];
    if (!allowance_charge(&call->memory, protobuf_c_message_get_packed_size(&parameter->base))) {
      return false;
    }
    if (json_object_set_new(call->inference.parameters, parameter->key,
                            value_json(parameter->value)) != 0) {
      return fail_invalid(&call->failure, "the parameter '%.200s' must be finite, or text in UTF-8",
                          parameter->key);
    }
  }
  return true;
}

/* The narrow integers come as 32 bits each. */
static bool read_narrow(call_t *call, tensor_t *tensor, const int32_t *values, size_t count,
                        bool is_signed) {
  if (!tensor_expect_count(tensor, count, &call->failure)) return false;
  tensor->bytes = count * tensor->type->bytes;
  void *elements = allowance_take(&call->memory, tensor->bytes);
  tensor->data = elements;
  for (size_t i = 0; elements && i < count; i++) {
    const int64_t value = is_signed ? values[i] : (int64_t)(uint32_t)values[i];
    if (!tensor_store_integer(tensor, elements, i, value, &call->failure)) return false;
  }
  return elements != NULL;
}

static bool read_packed(call_t *call, tensor_t *tensor, const void *values, size_t count) {
  return tensor_expect_count(tensor, count, &call->failure) &&
         tensor_set_binary(tensor, values, count * tensor->type->bytes, &call->failure);
}

static bool read_contents(call_t *call, tensor_t *tensor, const Rpc__Contents *contents) {
  if (tensor->type == bytes_type) {
    if (!tensor_expect_count(tensor, contents->n_files, &call->failure)) return false;
    /* NOLINTNEXTLINE(clang-analyzer-core.NullDereference): the count is 1. */
    tensor->data = contents->files->data;
    tensor->bytes = contents->files->len;
    return true;
  }
  switch (tensor->type->dtype) {
    case PIPELINE_FLOAT16:
      return fail_invalid(&call->failure,
                          "input '%s' is FP16, which must be sent in raw_input_contents",
                          tensor->name);
    case PIPELINE_FLOAT32:
      return read_packed(call, tensor, contents->floats, contents->n_floats);
    case PIPELINE_FLOAT64:
      return read_packed(call, tensor, contents->doubles, contents->n_doubles);
    case PIPELINE_INT64:
      return read_packed(call, tensor, contents->longs, contents->n_longs);
    case PIPELINE_BOOL:
      return read_narrow(call, tensor, contents->bools, contents->n_bools, false);
    case PIPELINE_UINT8:
    case PIPELINE_UINT16:
      return read_narrow(call, tensor, (const int32_t *)contents->uints, contents->n_uints, false);
    default:
      return read_narrow(call, tensor, contents->ints, contents->n_ints, true);
  }
}

static bool read_input(call_t *call, const Rpc__InferRequest *request, size_t index) {
  static const Rpc__Contents empty = RPC__CONTENTS__INIT;
  const Rpc__Tensor *input = request->inputs[index];
  tensor_t *tensor = &call->inference.inputs[index];
  if (!tensor_begin(tensor, input->name, input->datatype, &call->failure) ||
      !refuse_shared_memory(call, input->parameters, input->n_parameters)) {
    return false;
  }
  for (size_t axis = 0; axis < input->n_shape; axis++) {
    if (!tensor_add_axis(tensor, input->shape[axis], &call->failure)) return false;
  }
  if (!request->n_raw_inputs) {
    return read_contents(call, tensor, input->contents ? input->contents : &empty);
  }
  if (request->n_raw_inputs != request->n_inputs ||
      (input->contents && protobuf_c_message_get_packed_size(&input->contents->base))) {
    return fail_invalid(&call->failure,
                        "give raw_input_contents for every input, or contents for every input");
  }
  return tensor_set_binary(tensor, request->raw_inputs[index].data, request->raw_inputs[index].len,
                           &call->failure);
}

static bool read_output(call_t *call, const Rpc__WantedOutput *output, wanted_output_t *wanted) {
  const Rpc__Value *classes =
      find_parameter(output->parameters, output->n_parameters, "classification");
  *wanted = (wanted_output_t){output->name};
  if (classes) {
    wanted->classes = classes->kind_case == RPC__VALUE__KIND_INTEGER ? classes->integer : -1;
  }
  return refuse_shared_memory(call, output->parameters, output->n_parameters);
}

static bool read_request(call_t *call) {
  const Rpc__InferRequest *request = (const Rpc__InferRequest *)((const rpc_t *)call)->request;
  if (MAX(MAX(request->n_inputs, request->n_outputs), request->n_parameters) > PORT_LIMIT) {
    return fail_invalid(&call->failure,
                        "a request may have at most %d inputs, outputs and parameters each",
                        PORT_LIMIT);
  }
  inference_t *inference = &call->inference;
  *inference = (inference_t){
      request->id, allowance_zeroed(&call->memory, request->n_inputs, sizeof(tensor_t)),
      request->n_inputs,
      allowance_zeroed(&call->memory, request->n_outputs, sizeof(wanted_output_t)),
      request->n_outputs};
  if (!inference->inputs || !inference->outputs) return false;
  for (size_t i = 0; i < request->n_inputs; i++) {
    if (!read_input(call, request, i)) return false;
  }
  for (size_t i = 0; i < request->n_outputs; i++) {
    if (!read_output(call, request->outputs[i], &inference->outputs[i])) return false;
  }
  return read_parameters(call, request);
}

/* ---- The reply ------------------------------------------------------------------------------- */

/* `error` is NULL unless a stream's request has failed. */
static void pack_reply(rpc_t *rpc, Rpc__InferReply *reply, char *error) {
  if (rpc->request) reply->id = ((const Rpc__InferRequest *)rpc->request)->id;
  if (!method_streams(rpc->method)) {
    rpc_pack(&rpc->call, &reply->base);
    return;
  }
  Rpc__Value yes = RPC__VALUE__INIT;
  yes.kind_case = RPC__VALUE__KIND_FLAG;
  yes.flag = true;
  Rpc__Parameter is_final = {PROTOBUF_C_MESSAGE_INIT(&rpc__parameter__descriptor),
                             "triton_final_response", &yes};
  Rpc__InferReply final = *reply;
  final.n_parameters = 1;
  final.parameters = (Rpc__Parameter *[]){&is_final};
  const Rpc__StreamReply wrapped = {PROTOBUF_C_MESSAGE_INIT(&rpc__stream_reply__descriptor), error,
                                    &final};
  rpc_pack(&rpc->call, &wrapped.base);
}

static void write_reply(call_t *call, const pipeline_result_t *result) {
  ((rpc_t *)call)->writing(call);
  size_t count = 0;
  output_t *outputs = outputs_collect(call, result, &count);
  Rpc__Tensor *tensors = allowance_zeroed(&call->memory, count, sizeof *tensors);
  Rpc__InferReply reply = RPC__INFER_REPLY__INIT;
  reply.model_name = call->folder->name;
  reply.model_version = (char *)call->served->version_text;
  reply.n_outputs = reply.n_raw_outputs = count;
  reply.outputs = allowance_zeroed(&call->memory, count, sizeof(Rpc__Tensor *));
  reply.raw_outputs = allowance_zeroed(&call->memory, count, sizeof *reply.raw_outputs);
  if (!outputs || !tensors || !reply.outputs || !reply.raw_outputs) return;
  for (size_t i = 0; i < count; i++) {
    tensor_t *tensor = &outputs[i].tensor;
    tensors[i] =
        (Rpc__Tensor){PROTOBUF_C_MESSAGE_INIT(&rpc__tensor__descriptor), (char *)tensor->name,
                      (char *)tensor->type->name, tensor->shape.rank, tensor->shape.dims};
    reply.outputs[i] = &tensors[i];
    reply.raw_outputs[i] = (ProtobufCBinaryData){
        tensor->bytes, tensor->bytes ? (uint8_t *)tensor->data : (uint8_t *)""};
  }
  pack_reply((rpc_t *)call, &reply, NULL);
}

void rpc_write_stream_failure(rpc_t *rpc) {
  failure_t failure = rpc->call.failure;
  Rpc__InferReply reply = RPC__INFER_REPLY__INIT;
  rpc->call.failure.outcome = OUTCOME_OK;
  rpc->call.reply.bytes = 0;
  pack_reply(rpc, &reply, failure.message);
}

const dialect_t grpc_dialect = {read_request, write_reply};
