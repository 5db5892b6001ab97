/* A model as nodes and values. It is independent of input shapes, and of the device until its
 * weights are placed. */
#ifndef TARN_ENGINE_GRAPH_GRAPH_H
#define TARN_ENGINE_GRAPH_GRAPH_H

#include "base/arena.h"
#include "engine/graph/model_files.h"
#include "kernels/filter.h"

enum {
  MAX_PORTS = 32, /* Inputs of a model, and likewise its outputs. */
  /* A tensor of up to this many elements may be known on the host, where it can decide shapes. */
  SMALL_TENSOR = 64,
};

typedef struct node node_t;
typedef struct op op_t;

typedef struct value {
  const char *name;
  size_t index;
  node_t *producer;
  int readers; /* Counts being an output of the graph. */
  struct value *replacement;
  bool decides_shapes; /* Planning needs its elements. */
  bool wide;           /* It is fp32 whatever the precision. */

  /* For constants. Floats are fp32, except that what may be a filter stays as the file has it,
   * or even in the file, until graph_open_constant. */
  bool constant;
  dtype_t dtype;
  shape_t shape;
  const void *data;         /* NULL for a large one, once the graph has shed its bulk. */
  int64_t weights_offset;   /* Negative if it is not on the device. */
  const struct value *twin; /* An earlier constant whose place on the device it shares, or NULL. */
} value_t;

typedef struct ints {
  size_t count;
  const int64_t *at; /* NULL if the list was not given. */
} ints_t;

typedef struct attribute {
  const char *name;
  int64_t integer;
  float real;
  const char *text; /* A list of texts is joined by spaces. */
  ints_t integers;
  const value_t *tensor; /* A list of floats is held this way too. */
} attribute_t;

/* How a filter's source is indexed. */
typedef enum filter_origin {
  FILTER_CONV,      /* [output][input][row][column]; also a transposed matrix */
  FILTER_PATCHES,   /* The same, when its windows do not overlap: each tap is a set of inputs. */
  FILTER_MATRIX,    /* [input][output] */
  FILTER_FLIPPED,   /* A transposed convolution's, [input][output][row][column], read backwards. */
  FILTER_UPSAMPLER, /* The same, when its windows do not overlap: each tap is a set of outputs. */
} filter_origin_t;

/* The constant weights of a convolution or matrix product, with what has been folded into them. */
typedef struct filter {
  filter_shape_t shape;
  filter_origin_t origin;
  int32_t image_rank; /* Of the convolution's input; 0 for a matrix product. */
  int32_t channels;   /* Of the node's output. */
  const void *source;
  dtype_t source_type;
  float *scale; /* One for each channel, as is the bias. They and the source are bulk. */
  float *bias;

  filter_format_t format;
  const struct filter *twin; /* An earlier filter whose packed weights it shares, or NULL. */
  int64_t weights_offset;
  int64_t bias_offset;
} filter_t;

struct node {
  const op_t *op; /* Set by pass_prepare, which leaves it NULL if the node is not supported. */
  const char *type;
  const char *name;
  value_t **inputs; /* An omitted one is NULL. Use node_input. */
  value_t **outputs;
  size_t input_count;
  size_t output_count;
  const attribute_t *attributes;
  size_t attribute_count;

  /* What fusion leaves. A node with a filter has an optional residual as its second input. */
  filter_t *filter;
  const node_t *inner; /* A gate's first layer; attention's softmax. */
  epilogue_t epilogue;
  float scalar; /* Layer norm's epsilon; attention's scale. */
  int32_t
      least_rank; /* The constants that were absorbed would have broadcast the output to this. */
};

typedef struct port {
  const char *name;
  value_t *value;
  dtype_t dtype;
  shape_t shape; /* As declared: a free dimension is -1, and so is an unknown rank. */
} port_t;

typedef struct graph {
  arena_t arena;
  arena_t bulk; /* The file's content and large constants, needed only until they are uploaded. */
  model_files_t *files; /* Borrowed, for as long as the bulk lasts. */
  int64_t opset;
  int64_t given_elements; /* Of the file's constants, and of those computed at load. */
  int64_t folded_elements;
  node_t *nodes; /* Each comes after those that it reads from. */
  size_t node_count;
  value_t **values;
  size_t value_count;
  size_t value_capacity;
  port_t inputs[MAX_PORTS];
  port_t outputs[MAX_PORTS];
  size_t input_count;
  size_t output_count;
  attribute_t *metadata; /* Names and texts. */
  size_t metadata_count;
  const char **refusals; /* What is not supported, each said once. */
  size_t refusal_count;
  size_t refusal_capacity;
} graph_t;

void graph_destroy(graph_t *graph);

/* Both return NULL when out of memory. `name` must last as long as the graph. A constant's
 * elements are left for the caller to write through `*data`. */
value_t *graph_add_value(graph_t *graph, const char *name);
value_t *graph_add_constant(graph_t *graph, const char *name, dtype_t dtype, const shape_t *shape,
                            void **data);

/* Lets a pass read a constant that may be a filter: fetches it if it is external data, and makes
 * fp16 fp32. Accepts NULL and other values. */
pipeline_status_t graph_open_constant(graph_t *graph, value_t *value, pipeline_error_t *error);

/* Notes something unsupported, so that one message can list it all. */
PRINTF_LIKE(3)
pipeline_status_t graph_refuse(graph_t *graph, pipeline_error_t *error, const char *format, ...);

/* Drops nodes whose outputs nothing needs, and recounts producers and readers. */
void graph_prune(graph_t *graph);
void graph_shed_bulk(graph_t *graph);
const char *graph_metadata(const graph_t *graph, const char *key);

static inline bool node_is(const node_t *node, const char *type) {
  return node && strcmp(node->type, type) == 0;
}

/* NULL if omitted or past the last. */
value_t *node_input(const node_t *node, size_t index);
/* Returns false when out of memory. */
bool node_set_inputs(graph_t *graph, node_t *node, value_t *const *inputs, size_t count);

const attribute_t *node_attribute(const node_t *node, const char *name);
int64_t node_int(const node_t *node, const char *name, int64_t fallback);
float node_float(const node_t *node, const char *name, float fallback);
const char *node_text(const node_t *node, const char *name, const char *fallback);
bool node_text_is(const node_t *node, const char *name, const char *fallback, const char *text);
ints_t node_ints(const node_t *node, const char *name);

/* True for a float constant of one element. Accepts NULL. */
bool value_as_scalar(const value_t *value, float *out);

static inline bool value_can_be_filter(const value_t *value) {
  return value->constant && dtype_is_float(value->dtype);
}

/* A scalar float travels as an immediate, and small integers are nearly always shapes. */
static inline bool value_belongs_on_device(const value_t *value) {
  return value->constant && value->readers &&
         shape_elements(&value->shape) > (value->dtype == DTYPE_F32 ? 1 : SMALL_TENSOR);
}

/* For a constant. */
static inline dtype_t value_stored_type(const value_t *value, dtype_t float_type) {
  return value->dtype == DTYPE_F32 && !value->wide ? float_type : value->dtype;
}

static inline bool value_is_float_constant(const value_t *value) {
  return value && value->constant && value->dtype == DTYPE_F32;
}

#endif
