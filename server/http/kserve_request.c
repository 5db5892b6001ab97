/* Reads a request for inference: JSON, and after it the bytes of any binary tensors. */
#include <nettle/base64.h>

#include "server/http/exchange.h"

typedef struct reader {
  call_t *call;
  failure_t *failure;
  const char *binary; /* The bytes that no input has taken yet. */
  size_t binary_left;
} reader_t;

static const json_t *parameter(const json_t *object, const char *name) {
  return json_object_get(json_object_get(object, "parameters"), name);
}

static bool refuse_shared_memory(const reader_t *reader, const json_t *port) {
  return !parameter(port, "shared_memory_region") ||
         fail(reader->failure, OUTCOME_UNSUPPORTED,
              "this server has no shared memory; send tensors in the request");
}

/* ---- Tensors as JSON ------------------------------------------------------------------------- */

/* Lists may nest in any way, and only the order of their elements counts. */
static size_t count_elements(const json_t *data) {
  size_t count = !json_is_array(data);
  for (size_t i = 0; i < json_array_size(data); i++) {
    count += count_elements(json_array_get(data, i));
  }
  return count;
}

/* JSON's strings cannot hold a file, so one stands for the bytes of its Base64. */
static bool store_file(const reader_t *reader, tensor_t *tensor, const json_t *element) {
  const size_t length = json_string_length(element);
  uint8_t *file = allowance_take(&reader->call->memory, BASE64_DECODE_LENGTH(length));
  struct base64_decode_ctx state;
  base64_decode_init(&state);
  tensor->data = file;
  return (file && length &&
          base64_decode_update(&state, &tensor->bytes, file, length, json_string_value(element)) &&
          base64_decode_final(&state)) ||
         fail_invalid(reader->failure,
                      "input '%s' needs its file as binary data, or as a string in Base64",
                      tensor->name);
}

static bool store_elements(const reader_t *reader, tensor_t *tensor, const json_t *data,
                           size_t *next) {
  const datatype_t *type = tensor->type;
  void *elements = (void *)tensor->data;
  if (json_is_array(data)) {
    for (size_t i = 0; i < json_array_size(data); i++) {
      if (!store_elements(reader, tensor, json_array_get(data, i), next)) return false;
    }
  } else if (type == bytes_type) {
    return store_file(reader, tensor, data);
  } else if (type->dtype == PIPELINE_FLOAT32 && json_is_number(data)) {
    ((float *)elements)[(*next)++] = (float)json_number_value(data);
  } else if (type->dtype == PIPELINE_FLOAT64 && json_is_number(data)) {
    ((double *)elements)[(*next)++] = json_number_value(data);
  } else if (json_is_integer(data) || (type->dtype == PIPELINE_BOOL && json_is_boolean(data))) {
    return tensor_store_integer(tensor, elements, (*next)++,
                                json_integer_value(data) + json_is_true(data), reader->failure);
  } else {
    return fail_invalid(reader->failure, "element %zu of input '%s' is not of the datatype %s",
                        *next, tensor->name, type->name);
  }
  return true;
}

static bool read_json_data(const reader_t *reader, tensor_t *tensor, const json_t *data) {
  if (tensor->type->dtype == PIPELINE_FLOAT16) {
    return fail_invalid(reader->failure, "input '%s' is FP16, which must be sent as binary data",
                        tensor->name);
  }
  if (!tensor_expect_count(tensor, count_elements(data), reader->failure)) return false;
  tensor->bytes = shape_element_count(&tensor->shape) * tensor->type->bytes;
  tensor->data = allowance_take(&reader->call->memory, tensor->bytes);
  return tensor->data && store_elements(reader, tensor, data, &(size_t){0});
}

/* ---- Inputs and outputs ---------------------------------------------------------------------- */

static bool read_binary_data(reader_t *reader, tensor_t *tensor, const json_t *size) {
  const json_int_t bytes = json_is_integer(size) ? json_integer_value(size) : -1;
  if (bytes < 0 || (size_t)bytes > reader->binary_left) {
    return fail_invalid(
        reader->failure,
        "the 'binary_data_size' of input '%s' must be a count of bytes, and only %zu "
        "are left after the JSON that " JSON_LENGTH_HEADER " measures",
        tensor->name, reader->binary_left);
  }
  reader->binary += bytes;
  reader->binary_left -= bytes;
  return tensor_set_binary(tensor, reader->binary - bytes, bytes, reader->failure);
}

static bool read_input(reader_t *reader, const json_t *input, tensor_t *tensor) {
  const json_t *shape = json_object_get(input, "shape");
  const json_t *data = json_object_get(input, "data");
  const json_t *binary_size = parameter(input, "binary_data_size");
  if (!tensor_begin(tensor, json_string_value(json_object_get(input, "name")),
                    json_string_value(json_object_get(input, "datatype")), reader->failure) ||
      !refuse_shared_memory(reader, input)) {
    return false;
  }
  if (!json_is_array(shape) || !data == !binary_size) {
    return fail_invalid(reader->failure,
                        "input '%s' needs a 'shape', and either 'data' or a 'binary_data_size'",
                        tensor->name);
  }
  for (size_t axis = 0; axis < json_array_size(shape); axis++) {
    const json_t *size = json_array_get(shape, axis);
    if (!tensor_add_axis(tensor, json_is_integer(size) ? json_integer_value(size) : -1,
                         reader->failure)) {
      return false;
    }
  }
  return data ? read_json_data(reader, tensor, data)
              : read_binary_data(reader, tensor, binary_size);
}

static bool read_output(const reader_t *reader, const json_t *output, wanted_output_t *wanted) {
  const json_t *binary = parameter(output, "binary_data");
  const json_t *classes = parameter(output, "classification");
  *wanted =
      (wanted_output_t){json_string_value(json_object_get(output, "name")),
                        binary ? json_is_true(binary) : reader->call->inference.all_binary,
                        classes && !json_is_integer(classes) ? -1 : json_integer_value(classes)};
  return refuse_shared_memory(reader, output);
}

/* Null stands for a field that is left out, as many clients write it. */
static bool get_field(const reader_t *reader, const char *name, json_type type, const char *kind,
                      json_t **out) {
  *out = json_object_get(reader->call->document, name);
  if (json_is_null(*out)) *out = NULL;
  if (*out && json_typeof(*out) != type) {
    return fail_invalid(reader->failure, "'%s' must be %s", name, kind);
  }
  return json_array_size(*out) <= PORT_LIMIT ||
         fail_invalid(reader->failure, "'%s' may list at most %d tensors", name, PORT_LIMIT);
}

static bool read_document(reader_t *reader) {
  call_t *call = reader->call;
  inference_t *inference = &call->inference;
  json_t *id, *parameters, *inputs, *outputs;
  if (!get_field(reader, "id", JSON_STRING, "a string", &id) ||
      !get_field(reader, "parameters", JSON_OBJECT, "an object", &parameters) ||
      !get_field(reader, "inputs", JSON_ARRAY, "a list", &inputs) ||
      !get_field(reader, "outputs", JSON_ARRAY, "a list", &outputs)) {
    return false;
  }
  *inference = (inference_t){
      json_string_value(id),
      allowance_zeroed(&call->memory, json_array_size(inputs), sizeof(tensor_t)),
      json_array_size(inputs),
      allowance_zeroed(&call->memory, json_array_size(outputs), sizeof(wanted_output_t)),
      json_array_size(outputs),
      json_is_true(json_object_get(parameters, "binary_data_output")),
      .parameters = json_incref(parameters)};
  if (!inference->inputs || !inference->outputs) return false;
  for (size_t i = 0; i < inference->input_count; i++) {
    if (!read_input(reader, json_array_get(inputs, i), &inference->inputs[i])) return false;
  }
  for (size_t i = 0; i < inference->output_count; i++) {
    if (!read_output(reader, json_array_get(outputs, i), &inference->outputs[i])) return false;
  }
  return !reader->binary_left ||
         fail_invalid(reader->failure,
                      "the body has %zu bytes more than its inputs' 'binary_data_size'",
                      reader->binary_left);
}

/* With no JSON, the body is the model's one input, whose one free size follows from its length. */
static bool read_raw(call_t *call) {
  const port_t *port = call->served->inputs.at;
  tensor_t *tensor = allowance_zeroed(&call->memory, 1, sizeof *tensor);
  if (!tensor) return false;
  if (call->served->inputs.count != 1) {
    return fail_invalid(&call->failure, "a request with no JSON is for a model of one input");
  }
  call->inference = (inference_t){.inputs = tensor, .input_count = 1, .all_binary = true};
  *tensor = (tensor_t){port->name, port->type, port->shape, call->body.data, call->body.bytes};
  if (port->kind == PORT_IMAGE) return true;
  shape_t shape = port->shape.rank < 0 ? (shape_t){1, {-1}} : port->shape;
  if (call->served->max_batch_size) shape.dims[0] = 1;
  int free_sizes = 0;
  double known_bytes = (double)port->type->bytes;
  for (int axis = 0; axis < shape.rank; axis++) {
    free_sizes += shape.dims[axis] < 0;
    known_bytes *= (double)MAX(shape.dims[axis], 1);
  }
  if (free_sizes > 1) {
    return fail_invalid(&call->failure, "input '%s' has several free sizes, so it needs JSON",
                        port->name);
  }
  tensor->shape.rank = 0;
  for (int axis = 0; axis < shape.rank; axis++) {
    const int64_t size =
        shape.dims[axis] < 0 ? (int64_t)((double)call->body.bytes / known_bytes) : shape.dims[axis];
    if (!tensor_add_axis(tensor, size, &call->failure)) return false;
  }
  return tensor_set_binary(tensor, call->body.data, call->body.bytes, &call->failure);
}

bool kserve_read(call_t *call) {
  const char *announced = ((const exchange_t *)call)->json_length;
  int64_t json_bytes = (int64_t)call->body.bytes;
  if (announced &&
      (!parse_count(announced, &json_bytes) || (size_t)json_bytes > call->body.bytes)) {
    return fail_invalid(&call->failure,
                        JSON_LENGTH_HEADER " must be from 0 to the body's %zu bytes, not '%.40s'",
                        call->body.bytes, announced);
  }
  if (announced && !json_bytes) return read_raw(call);
  call->document = json_parse_charged(&call->memory, call->body.data, json_bytes);
  return call->document &&
         read_document(&(reader_t){call, &call->failure, call->body.data + json_bytes,
                                   call->body.bytes - json_bytes});
}
