#include "engine/onnx/import_tensor.h"

#include "base/numbers.h"
#include "engine/onnx/import.h"
#include "kernels/shared/element.h"

enum { EXTERNAL_LOCATION = 1 };

static const int64_t codes[] = {
    [DTYPE_F32] = 1,  [DTYPE_F16] = 10, [DTYPE_I64] = 7, [DTYPE_I32] = 6,  [DTYPE_U8] = 2,
    [DTYPE_BOOL] = 9, [DTYPE_I8] = 3,   [DTYPE_I16] = 5, [DTYPE_F64] = 11, [DTYPE_U16] = 4};

int64_t onnx_code_of(dtype_t dtype) {
  return codes[dtype];
}

bool dtype_from_onnx(int64_t code, dtype_t *out) {
  for (size_t dtype = 0; dtype < COUNT_OF(codes); dtype++) {
    if (codes[dtype] != code) continue;
    *out = (dtype_t)dtype;
    return true;
  }
  return false;
}

bool inner_dtype_from_onnx(int64_t code, dtype_t *out) {
  const bool known = dtype_from_onnx(code, out);
  if (known && dtype_is_float(*out)) *out = DTYPE_F32;
  return known;
}

bool nibbles_from_onnx(int64_t code, dtype_t *out) {
  enum { UINT4 = 21, INT4 = 22 };
  if (code != UINT4 && code != INT4) return false;
  *out = code == INT4 ? DTYPE_I8 : DTYPE_U8;
  return true;
}

const char *onnx_type_name(int64_t code) {
  static const char *const names[] = {"sequence, map or optional",
                                      "float32",
                                      "uint8",
                                      "int8",
                                      "uint16",
                                      "int16",
                                      "int32",
                                      "int64",
                                      "string",
                                      "bool",
                                      "float16",
                                      "float64",
                                      "uint32",
                                      "uint64",
                                      "complex64",
                                      "complex128",
                                      "bfloat16",
                                      "float8e4m3fn",
                                      "float8e4m3fnuz",
                                      "float8e5m2",
                                      "float8e5m2fnuz",
                                      "uint4",
                                      "int4",
                                      "float4e2m1",
                                      "float8e8m0",
                                      "uint2",
                                      "int2"};
  return code >= 0 && code < (int64_t)COUNT_OF(names) ? names[code] : "unknown to Tarn";
}

static bool read_shape(const Onnx__Tensor *tensor, shape_t *shape) {
  if (tensor->n_dims > MAX_RANK) return false;
  *shape = (shape_t){(int32_t)tensor->n_dims, {0}};
  for (size_t axis = 0; axis < tensor->n_dims; axis++) {
    if (tensor->dims[axis] < 0 || tensor->dims[axis] > INT32_MAX) return false;
    shape->dims[axis] = (int32_t)tensor->dims[axis];
  }
  return shape_elements(shape) <= INT32_MAX;
}

/* The elements as the file holds them. Outside raw data, narrow types take 32 bits each. */
typedef struct stored {
  const void *data;
  size_t bytes;
  dtype_t dtype;
} stored_t;

static stored_t stored_elements(const Onnx__Tensor *tensor, dtype_t dtype) {
  if (tensor->has_raw_data) return (stored_t){tensor->raw_data.data, tensor->raw_data.len, dtype};
  if (dtype == DTYPE_F32) return (stored_t){tensor->float_data, tensor->n_float_data * 4, dtype};
  if (dtype == DTYPE_F64) return (stored_t){tensor->double_data, tensor->n_double_data * 8, dtype};
  if (dtype == DTYPE_I64) return (stored_t){tensor->int64_data, tensor->n_int64_data * 8, dtype};
  return (stored_t){tensor->int32_data, tensor->n_int32_data * 4, DTYPE_I32};
}

static const char *external_entry(const Onnx__Tensor *tensor, const char *key,
                                  const char *fallback) {
  for (size_t i = 0; i < tensor->n_external_data; i++) {
    const Onnx__Entry *entry = tensor->external_data[i];
    if (entry->key && entry->value && strcmp(entry->key, key) == 0) return entry->value;
  }
  return fallback;
}

/* `stored` comes with the size that the tensor's shape calls for. */
static pipeline_status_t find_external(graph_t *graph, const Onnx__Tensor *tensor, bool deferred,
                                       stored_t *stored, pipeline_error_t *error) {
  const char *length = external_entry(tensor, "length", NULL);
  double offset = 0;
  double bytes = (double)stored->bytes;
  if (!parse_number(external_entry(tensor, "offset", "0"), &offset) || offset < 0 ||
      offset > 0x1p53 || (length && !parse_number(length, &bytes)) ||
      bytes != (double)stored->bytes) {
    return error_set(error, PIPELINE_BAD_MODEL, "its offset or length is wrong");
  }
  const external_range_t range = {external_entry(tensor, "location", ""), (size_t)offset,
                                  stored->bytes};
  return model_files_read(graph->files, &range, deferred ? NULL : &graph->bulk, &stored->data,
                          error);
}

static void convert(const stored_t *stored, dtype_t dtype, int32_t count, void *out) {
  for (int32_t i = 0; i < count; i++) {
    if (dtype_is_float(stored->dtype)) {
      ((float *)out)[i] = load_float(stored->data, stored->dtype, i);
    } else if (dtype == DTYPE_F16) {
      ((float *)out)[i] = float_from_half((uint16_t)load_integer(stored->data, stored->dtype, i));
    } else {
      store_integer(out, dtype, i, load_integer(stored->data, stored->dtype, i));
    }
  }
}

static value_t *add_constant(graph_t *graph, const char *name, dtype_t dtype, const shape_t *shape,
                             const stored_t *stored) {
  int32_t count = (int32_t)shape_elements(shape);
  bool may_be_filter = stored->dtype == dtype && shape->rank >= 2 && count > SMALL_TENSOR;
  dtype_t kept = dtype == DTYPE_F64 || (dtype == DTYPE_F16 && !may_be_filter) ? DTYPE_F32 : dtype;
  bool in_place = stored->dtype == kept && count > SMALL_TENSOR;
  const shape_t empty = {1, {0}};
  void *data = NULL;
  value_t *value = graph_add_constant(graph, name, kept, in_place ? &empty : shape, &data);
  if (value && in_place) {
    value->shape = *shape;
    value->data = stored->data;
  } else if (value) {
    convert(stored, dtype, count, data);
  }
  return value;
}

/* `stored` has two elements to each of its own, the first in the low bits. */
static value_t *add_nibbles(graph_t *graph, const char *name, dtype_t dtype, const shape_t *shape,
                            const stored_t *stored) {
  const int64_t sign = dtype == DTYPE_I8 ? 8 : 0;
  const int32_t count = (int32_t)shape_elements(shape);
  void *data = NULL;
  value_t *value = graph_add_constant(graph, name, dtype, shape, &data);
  if (!value) return NULL;
  value->nibbles = true;
  for (int32_t i = 0; i < count; i++) {
    const int64_t bits = load_integer(stored->data, stored->dtype, i / 2) >> i % 2 * 4 & 15;
    store_integer(data, dtype, i, (bits ^ sign) - sign);
  }
  return value;
}

pipeline_status_t import_tensor(graph_t *graph, const Onnx__Tensor *tensor, const char *name,
                                bool is_attribute, value_t **out, pipeline_error_t *error) {
  dtype_t dtype = DTYPE_F32;
  const bool nibbles = nibbles_from_onnx(tensor->data_type, &dtype);
  if (!nibbles && !dtype_from_onnx(tensor->data_type, &dtype)) {
    *out = graph_add_value(graph, name);
    if (!*out) return error_no_memory(error);
    return graph_refuse(graph, error, "constants of type %s", onnx_type_name(tensor->data_type));
  }
  shape_t shape;
  if (!read_shape(tensor, &shape)) {
    return error_set(error, PIPELINE_BAD_MODEL,
                     "tensor '%s' is past the limits of %d axes and 2^31 elements", name, MAX_RANK);
  }
  const int64_t items = divide_up(shape_elements(&shape), nibbles ? 2 : 1);
  stored_t stored = stored_elements(tensor, dtype);
  if (tensor->data_location == EXTERNAL_LOCATION) {
    stored = (stored_t){NULL, items * dtype_bytes(dtype), dtype};
    const bool deferred = !is_attribute && !nibbles && dtype != DTYPE_F64 && stored.bytes >= MIB;
    pipeline_status_t status = find_external(graph, tensor, deferred, &stored, error);
    if (status != PIPELINE_OK) {
      return error_prefix(error, status, "the external data of tensor '%s'", name);
    }
  }
  if (stored.bytes != items * dtype_bytes(stored.dtype)) {
    return error_set(error, PIPELINE_BAD_MODEL, "tensor '%s' is %s %s, but has %zu bytes of data",
                     name, onnx_type_name(tensor->data_type), shape_text(&shape).text,
                     stored.bytes);
  }
  graph->given_elements += shape_elements(&shape);
  *out = (nibbles ? add_nibbles : add_constant)(graph, name, dtype, &shape, &stored);
  return *out ? PIPELINE_OK : error_no_memory(error);
}
