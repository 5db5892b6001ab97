/* A tensor of a request or a reply, and the protocol's data types. */
#ifndef TARN_SERVER_COMMON_TENSOR_H
#define TARN_SERVER_COMMON_TENSOR_H

#include "server/common/failure.h"

enum {
  RANK_LIMIT = 8,
  PORT_LIMIT = 1024, /* The most inputs that a request may give, and outputs that it may name. */
  LENGTH_BYTES = 4,  /* Of the length that comes before each BYTES element. */
};

typedef struct datatype {
  const char *name;         /* In the protocol, such as "FP32". */
  const char *library_name; /* Such as "float32". NULL if Tarn has no such tensors. */
  pipeline_dtype_t dtype;
  size_t bytes; /* Of an element. */
  bool is_float;
  int64_t lowest; /* The range of an integer. */
  int64_t highest;
} datatype_t;

extern const datatype_t *const bytes_type;

/* Each gives NULL if there is no such type. */
const datatype_t *datatype_named(const char *name);
const datatype_t *datatype_in_library(const char *library_name);
const datatype_t *datatype_of(pipeline_dtype_t dtype);

typedef struct shape {
  int rank;                 /* -1 if it is not known. */
  int64_t dims[RANK_LIMIT]; /* -1 for a size that is free. */
} shape_t;

typedef struct tensor {
  const char *name;
  const datatype_t *type;
  shape_t shape;
  /* Packed elements, except that an input of BYTES is its one element, with no length. */
  const void *data;
  size_t bytes;
} tensor_t;

/* Starts an input from a client's words, of which `name` and `datatype` may be NULL. */
bool tensor_begin(tensor_t *tensor, const char *name, const char *datatype, failure_t *failure);
/* Adds an axis to an input's shape, which must stay under 2^31 elements. */
bool tensor_add_axis(tensor_t *tensor, int64_t size, failure_t *failure);
/* Gives an input its data in the protocol's binary form, which must suit its type and shape. */
bool tensor_set_binary(tensor_t *tensor, const void *data, size_t bytes, failure_t *failure);
/* Fails unless an input's shape has `count` elements. */
bool tensor_expect_count(const tensor_t *tensor, size_t count, failure_t *failure);

/* Stores an integer as element `index` of `data`, and fails if the tensor's type cannot hold it. */
bool tensor_store_integer(const tensor_t *tensor, void *data, size_t index, int64_t value,
                          failure_t *failure);
/* For a tensor of any type but BYTES. */
double tensor_number(const tensor_t *tensor, size_t index);
/* For a tensor of integers or BOOL. */
int64_t tensor_integer(const tensor_t *tensor, size_t index);
/* It borrows all that it points to. */
tensor_t tensor_from_library(const pipeline_tensor_t *tensor);

/* For a shape with no free size. */
size_t shape_element_count(const shape_t *shape);
bool shape_fits(const shape_t *shape, const shape_t *declared);

typedef struct shape_text {
  char text[RANK_LIMIT * 21 + 3];
} shape_text_t;

/* Such as "[1,3]", which is JSON too. */
shape_text_t shape_as_text(const shape_t *shape);

#endif
