#include "server/common/tensor.h"

#include <endian.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

_Static_assert(BYTE_ORDER == LITTLE_ENDIAN, "the protocol's binary tensors are little-endian");

static const datatype_t datatypes[] = {
    {"BYTES"},
    {"FP32", "float32", PIPELINE_FLOAT32, 4, true},
    {"FP16", "float16", PIPELINE_FLOAT16, 2, true},
    {"FP64", "float64", PIPELINE_FLOAT64, 8, true},
    {"INT64", "int64", PIPELINE_INT64, 8, false, INT64_MIN, INT64_MAX},
    {"INT32", "int32", PIPELINE_INT32, 4, false, INT32_MIN, INT32_MAX},
    {"INT16", "int16", PIPELINE_INT16, 2, false, INT16_MIN, INT16_MAX},
    {"INT8", "int8", PIPELINE_INT8, 1, false, INT8_MIN, INT8_MAX},
    {"UINT16", "uint16", PIPELINE_UINT16, 2, false, 0, UINT16_MAX},
    {"UINT8", "uint8", PIPELINE_UINT8, 1, false, 0, UINT8_MAX},
    {"BOOL", "bool", PIPELINE_BOOL, 1, false, 0, 1},
};

const datatype_t *const bytes_type = datatypes;

const datatype_t *datatype_named(const char *name) {
  for (size_t i = 0; i < COUNT_OF(datatypes); i++) {
    if (text_is(name, datatypes[i].name)) return &datatypes[i];
  }
  return NULL;
}

const datatype_t *datatype_in_library(const char *library_name) {
  for (size_t i = 1; i < COUNT_OF(datatypes); i++) {
    if (text_is(library_name, datatypes[i].library_name)) return &datatypes[i];
  }
  return NULL;
}

const datatype_t *datatype_of(pipeline_dtype_t dtype) {
  for (size_t i = 1; i < COUNT_OF(datatypes); i++) {
    if (datatypes[i].dtype == dtype) return &datatypes[i];
  }
  return NULL;
}

size_t shape_element_count(const shape_t *shape) {
  size_t count = 1;
  for (int axis = 0; axis < shape->rank; axis++) count *= shape->dims[axis];
  return count;
}

bool shape_fits(const shape_t *shape, const shape_t *declared) {
  if (declared->rank < 0) return true;
  if (declared->rank != shape->rank) return false;
  for (int axis = 0; axis < shape->rank; axis++) {
    if (declared->dims[axis] >= 0 && declared->dims[axis] != shape->dims[axis]) return false;
  }
  return true;
}

shape_text_t shape_as_text(const shape_t *shape) {
  shape_text_t out = {"["};
  char *end = out.text + 1;
  for (int axis = 0; axis < shape->rank; axis++) {
    end += sprintf(end, "%s%" PRId64, axis ? "," : "", shape->dims[axis]);
  }
  *end = ']';
  return out;
}

bool tensor_begin(tensor_t *tensor, const char *name, const char *datatype, failure_t *failure) {
  *tensor = (tensor_t){name, datatype_named(datatype)};
  if (!name) return fail_invalid(failure, "each input needs a 'name'");
  return tensor->type ||
         fail_invalid(failure, "input '%s' has the datatype '%s', which no model here takes", name,
                      datatype ? datatype : "");
}

bool tensor_add_axis(tensor_t *tensor, int64_t size, failure_t *failure) {
  shape_t *shape = &tensor->shape;
  if (shape->rank == RANK_LIMIT || size < 0 || size > INT32_MAX ||
      shape_element_count(shape) * size > INT32_MAX) {
    return fail_invalid(failure,
                        "input '%s' needs a shape of at most %d whole sizes, none negative, that "
                        "make under 2^31 elements",
                        tensor->name, RANK_LIMIT);
  }
  shape->dims[shape->rank++] = size;
  return true;
}

bool tensor_expect_count(const tensor_t *tensor, size_t count, failure_t *failure) {
  const size_t expected = shape_element_count(&tensor->shape);
  if (tensor->type == bytes_type && expected != 1) {
    return fail_invalid(failure,
                        "input '%s' is BYTES %s, but a request takes one file for an image",
                        tensor->name, shape_as_text(&tensor->shape).text);
  }
  return count == expected ||
         fail_invalid(failure, "input '%s' has %zu elements, but its shape %s needs %zu",
                      tensor->name, count, shape_as_text(&tensor->shape).text, expected);
}

static bool set_element(tensor_t *tensor, const char *data, size_t bytes, failure_t *failure) {
  uint32_t length = 0;
  if (!tensor_expect_count(tensor, 1, failure)) return false;
  if (bytes >= LENGTH_BYTES) memcpy(&length, data, LENGTH_BYTES);
  if (bytes != (size_t)length + LENGTH_BYTES) {
    return fail_invalid(failure,
                        "input '%s' has %zu bytes, which are not a four-byte length and then that "
                        "many bytes",
                        tensor->name, bytes);
  }
  tensor->data = data + LENGTH_BYTES;
  tensor->bytes = length;
  return true;
}

bool tensor_set_binary(tensor_t *tensor, const void *data, size_t bytes, failure_t *failure) {
  if (tensor->type == bytes_type) return set_element(tensor, data, bytes, failure);
  tensor->data = data;
  tensor->bytes = shape_element_count(&tensor->shape) * tensor->type->bytes;
  return bytes == tensor->bytes ||
         fail_invalid(failure, "input '%s' has %zu bytes, but %s %s needs %zu", tensor->name, bytes,
                      tensor->type->name, shape_as_text(&tensor->shape).text, tensor->bytes);
}

bool tensor_store_integer(const tensor_t *tensor, void *data, size_t index, int64_t value,
                          failure_t *failure) {
  const datatype_t *type = tensor->type;
  if (value < type->lowest || value > type->highest) {
    return fail_invalid(failure, "input '%s' is %s, which cannot hold %" PRId64, tensor->name,
                        type->name, value);
  }
  memcpy((char *)data + index * type->bytes, &value, type->bytes);
  return true;
}

int64_t tensor_integer(const tensor_t *tensor, size_t index) {
  const datatype_t *type = tensor->type;
  int64_t value = 0;
  memcpy(&value, (const char *)tensor->data + index * type->bytes, type->bytes);
  return type->lowest && value > type->highest ? value + 2 * type->lowest : value;
}

static double half_value(uint16_t bits) {
  const int exponent = bits >> 10 & 31;
  const int fraction = bits & 1023;
  const double size = exponent == 31
                          ? (fraction ? NAN : INFINITY)
                          : ldexp(fraction + (exponent ? 1024 : 0), MAX(exponent, 1) - 25);
  return bits >> 15 ? -size : size;
}

double tensor_number(const tensor_t *tensor, size_t index) {
  switch (tensor->type->dtype) {
    case PIPELINE_FLOAT16:
      return half_value(((const uint16_t *)tensor->data)[index]);
    case PIPELINE_FLOAT32:
      return ((const float *)tensor->data)[index];
    case PIPELINE_FLOAT64:
      return ((const double *)tensor->data)[index];
    default:
      return (double)tensor_integer(tensor, index);
  }
}

tensor_t tensor_from_library(const pipeline_tensor_t *tensor) {
  tensor_t out = {
      tensor->name, datatype_of(tensor->dtype), {(int)tensor->rank}, tensor->data, tensor->bytes};
  for (size_t axis = 0; axis < tensor->rank; axis++) out.shape.dims[axis] = tensor->shape[axis];
  return out;
}
