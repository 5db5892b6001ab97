#include "pipeline/api/arguments.h"

#include <string.h>

#include "base/numbers.h"
#include "base/process.h"
#include "pipeline/run/outputs.h"

pipeline_status_t read_sized(void *to, size_t size, const void *from, const char *type,
                             pipeline_error_t *error) {
  memset(to, 0, size);
  if (!from) return PIPELINE_OK;
  const size_t given = *(const size_t *)from;
  if (given < sizeof given || given >= STRUCT_SIZE_LIMIT) {
    return error_set(error, PIPELINE_BAD_INPUT, "set the 'size' of a %s to its sizeof", type);
  }
  memcpy(to, from, min_int(given, size));
  return PIPELINE_OK;
}

pipeline_status_t read_choice(const char *given, const char *option, const char *const *choices,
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

pipeline_status_t read_next(void *to, size_t size, const void **next, const char *type,
                            pipeline_error_t *error) {
  pipeline_status_t status = read_sized(to, size, *next, type, error);
  if (!*next) return error_set(error, PIPELINE_BAD_INPUT, "a list of %s is NULL", type);
  *next = (const char *)*next + *(const size_t *)to;
  return status;
}

static pipeline_status_t file_input(const pipeline_input_t *input, const char *const *names,
                                    size_t count, pipeline_input_t *inputs,
                                    pipeline_error_t *error) {
  size_t slot = 0;
  while (slot < count && (input->name ? strcmp(input->name, names[slot]) != 0 : count != 1)) slot++;
  if (slot == count) {
    error_format(error, PIPELINE_BAD_INPUT, "there is no input named '%s'",
                 input->name ? input->name : "");
    for (size_t i = 0; i < count; i++) {
      error_append(error, "%s'%s'", i ? ", " : "; the inputs are ", names[i]);
    }
    return PIPELINE_BAD_INPUT;
  }
  if (inputs[slot].name) {
    return error_set(error, PIPELINE_BAD_INPUT, "input '%s' is given twice", names[slot]);
  }
  if ((input->bytes && !input->data) || (unsigned)input->memory > PIPELINE_MEMORY_DEVICE) {
    return error_set(error, PIPELINE_BAD_INPUT, "input '%s' has no data, or an unknown 'memory'",
                     names[slot]);
  }
  inputs[slot] = *input;
  inputs[slot].name = names[slot];
  return PIPELINE_OK;
}

pipeline_status_t admit_request(const pipeline_request_t *given, pipeline_request_t *request,
                                ticket_t *ticket, pipeline_error_t *error) {
  pipeline_status_t status = process_check(error);
  if (!status) status = read_sized(request, sizeof *request, given, "pipeline_request_t", error);
  if (!status && (unsigned)request->output_memory > PIPELINE_MEMORY_DEVICE) {
    status = error_set(error, PIPELINE_BAD_INPUT, "the request has an unknown 'output_memory'");
  }
  return status ? status : ticket_issue(request->timeout_seconds, ticket, error);
}

/* `what` names the bytes in the message. */
static pipeline_status_t check_range(device_t *device, const char *name, const char *what,
                                     const char *first, size_t bytes, pipeline_error_t *error) {
  if (!first || !bytes) return PIPELINE_OK;
  const bool wraps = bytes - 1 > UINTPTR_MAX - (uintptr_t)first;
  if (!wraps && device->ops->can_read(device, first) &&
      device->ops->can_read(device, first + (bytes - 1))) {
    return PIPELINE_OK;
  }
  return error_set(error, PIPELINE_BAD_INPUT,
                   "input '%s' is said to be on the device, but its %zu %s are not in %s's memory",
                   name, bytes, what, device->name);
}

/* A kernel that read a wrong address would end the device for every other request. */
static pipeline_status_t check_reach(device_t *device, const pipeline_input_t *input,
                                     pipeline_error_t *error) {
  if (input->memory == PIPELINE_MEMORY_HOST) return PIPELINE_OK;
  const char *name = input->name;
  const size_t chroma_bytes = input->chroma_bytes;
  pipeline_status_t status = check_range(device, name, "bytes", input->data, input->bytes, error);
  if (status == PIPELINE_OK) {
    status = check_range(device, name, "bytes of 'chroma'", input->chroma, chroma_bytes, error);
  }
  if (status == PIPELINE_OK) {
    status = check_range(device, name, "bytes of 'chroma_v'", input->chroma_v, chroma_bytes, error);
  }
  return status;
}

pipeline_status_t read_inputs(const pipeline_request_t *request, device_t *device,
                              const char *const *names, size_t count, pipeline_input_t *inputs,
                              pipeline_error_t *error) {
  memset(inputs, 0, count * sizeof *inputs);
  pipeline_status_t status = PIPELINE_OK;
  const void *next = request->inputs;
  for (size_t i = 0; next && i < request->input_count && !status; i++) {
    pipeline_input_t input;
    status = read_next(&input, sizeof input, &next, "pipeline_input_t", error);
    if (status == PIPELINE_OK) status = file_input(&input, names, count, inputs, error);
  }
  for (size_t i = 0; i < count && !status; i++) status = check_reach(device, &inputs[i], error);
  return status;
}

pipeline_status_t expect_input(const pipeline_input_t *input, const char *name,
                               pipeline_error_t *error) {
  if (input->name) return PIPELINE_OK;
  return error_set(error, PIPELINE_BAD_INPUT, "the request lacks input '%s'", name);
}

pipeline_status_t read_session_inputs(const pipeline_request_t *request, device_t *device,
                                      const char *const *names, size_t count,
                                      pipeline_input_t *inputs, pipeline_error_t *error) {
  pipeline_status_t status = read_inputs(request, device, names, count, inputs, error);
  for (size_t i = 0; i < count && !status; i++) status = expect_input(&inputs[i], names[i], error);
  if (status || !(request->override_count || request->output_count)) return status;
  return error_set(error, PIPELINE_BAD_INPUT, "a session takes no overrides or choice of outputs");
}

bool read_shape(size_t rank, const int64_t *dims, shape_t *shape) {
  if (rank > MAX_RANK || (rank && !dims)) return false;
  *shape = (shape_t){(int32_t)rank, {0}};
  for (size_t axis = 0; axis < rank; axis++) {
    if (dims[axis] < 0 || dims[axis] > INT32_MAX) return false;
    shape->dims[axis] = (int32_t)dims[axis];
  }
  return shape_elements(shape) <= INT32_MAX;
}

pipeline_status_t read_tensor_input(const pipeline_input_t *input, dtype_t dtype,
                                    const shape_t *declared, shape_t *shape,
                                    pipeline_error_t *error) {
  if (input->kind != PIPELINE_INPUT_TENSOR || (dtype_t)input->dtype != dtype) {
    return error_set(error, PIPELINE_BAD_INPUT, "input '%s' must be a tensor of %s", input->name,
                     dtype_name(dtype));
  }
  if (!read_shape(input->rank, input->shape, shape)) {
    return error_set(error, PIPELINE_BAD_INPUT,
                     "input '%s' needs a shape of at most %d axes and under 2^31 elements",
                     input->name, MAX_RANK);
  }
  if (empty_rows(shape) > ITEM_LIMIT) {
    return error_set(error, PIPELINE_BAD_INPUT,
                     "input '%s' is %s, but an empty tensor may have at most %d rows", input->name,
                     shape_text(shape).text, ITEM_LIMIT);
  }
  if (!shape_matches(declared, shape)) {
    return error_set(error, PIPELINE_BAD_INPUT, "input '%s' must be %s, not %s", input->name,
                     shape_text(declared).text, shape_text(shape).text);
  }
  const size_t bytes = shape_elements(shape) * dtype_bytes(dtype);
  if (input->bytes != bytes || (uintptr_t)input->data % dtype_bytes(dtype)) {
    return error_set(error, PIPELINE_BAD_INPUT,
                     "input '%s' is %s %s, so it must be %zu aligned bytes; it has %zu",
                     input->name, dtype_name(dtype), shape_text(shape).text, bytes, input->bytes);
  }
  return PIPELINE_OK;
}

bool describe_tensor(arena_t *arena, const char *name, const view_t *packed,
                     pipeline_memory_t memory, pipeline_tensor_t *out) {
  const shape_t *shape = &packed->shape;
  int64_t *dims = arena_zeroed(arena, shape->rank, sizeof *dims);
  name = arena_text(arena, name, strlen(name));
  if (!dims || !name) return false;
  for (int axis = 0; axis < shape->rank; axis++) dims[axis] = shape->dims[axis];
  *out = (pipeline_tensor_t){sizeof *out,
                             name,
                             (pipeline_dtype_t)packed->dtype,
                             memory,
                             shape->rank,
                             dims,
                             packed->data,
                             shape_elements(shape) * dtype_bytes(packed->dtype)};
  return true;
}
