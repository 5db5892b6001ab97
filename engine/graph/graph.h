/* A model as nodes and values: what the importer makes, the passes rewrite, and every plan is built
 * from. A graph holds no input shapes, so one serves every request, and it knows nothing of the
 * device until weights_place. Its large data, the "bulk", has an arena of its own, so that the
 * host's copy of the weights can be freed once they are uploaded. */
#ifndef TARN_ENGINE_GRAPH_GRAPH_H
#define TARN_ENGINE_GRAPH_GRAPH_H

#include "base/arena.h"
#include "engine/graph/model_files.h"
#include "kernels/filter.h"

enum {
  MAX_PORTS = 1024, /* The most inputs that a model may have, and the most outputs. */
  /* A tensor of up to this many elements may be known on the host, where it can decide shapes. */
  SMALL_TENSOR = 64,
};

typedef struct node node_t;
typedef struct op op_t;

/* A tensor of the model: a constant, an input, or the output of a node. */
typedef struct value {
  const char *name;
  size_t index;     /* The value's position in the graph's `values`. */
  node_t *producer; /* Set by graph_prune. NULL for a constant or an input. */
  /* How many node inputs and graph outputs name the value, as of the last graph_prune. */
  int readers;
  /* What readers should use instead, once the producer has been folded or found to be an
   * identity. */
  struct value *replacement;
  bool decides_shapes; /* A plan cannot be built without the value's elements. */
  bool wide;           /* If a float, the value stays fp32 whatever the precision. */
  /* Positions in the graph's nodes, from graph_mark_lifetimes; -1 stands for before the first. */
  int64_t first_write;
  int64_t last_read;

  /* The remaining members describe a constant. A float constant is fp32, except that one that may
   * become a filter keeps the file's type, and may not have been read yet, until
   * graph_open_constant. */
  bool constant;
  bool nibbles; /* The file has it as 4-bit integers, which are held here a byte each. */
  dtype_t dtype;
  shape_t shape;
  /* The elements, row-major. graph_shed_bulk sets this to NULL if there are more than SMALL_TENSOR,
   * unless they decide shapes. */
  const void *data;
  /* In bytes from the start of the weights; negative if the constant is not on the device. */
  int64_t weights_offset;
  /* An earlier constant whose bytes on the device this one shares, or NULL. */
  const struct value *twin;
} value_t;

typedef struct ints {
  size_t count;
  const int64_t *at; /* NULL if the list was not given. */
} ints_t;

typedef struct floats {
  size_t count;
  const float *at;
} floats_t;

typedef struct attribute {
  const char *name;
  int64_t integer;
  float real;
  const char *text; /* A list of texts is joined by spaces. */
  ints_t integers;
  const value_t *tensor; /* A tensor or a list of floats, as a constant; else NULL. */
} attribute_t;

/* The order in which a filter's `source` holds its weights. A tap is one position in a window. */
typedef enum filter_origin {
  FILTER_CONV, /* [output][input][row][column]: a Conv's, or a transposed matrix. */
  /* FILTER_CONV's order, for windows that do not overlap. They are run as a 1x1 convolution in
   * which each tap is a set of inputs. */
  FILTER_PATCHES,
  FILTER_MATRIX,  /* [input][output] */
  FILTER_FLIPPED, /* A transposed convolution's, [input][output][row][column], read backwards. */
  /* FILTER_FLIPPED's order, for windows that do not overlap. They are run as a 1x1 convolution in
   * which each tap is a set of outputs. */
  FILTER_UPSAMPLER,
} filter_origin_t;

/* The constant weights of a convolution or matrix product, with what has been folded into them. */
typedef struct filter {
  filter_shape_t shape;
  filter_origin_t origin;
  int32_t image_rank; /* The rank of the convolution's input; 0 for a matrix product. */
  int32_t channels;   /* How many channels the node's output has. */
  const void *source; /* The weights as the file has them; valid until the bulk is shed. */
  dtype_t source_type;
  /* `scale` multiplies the weights as they are packed, and `bias` is added to the product. Each has
   * a float for every channel, and lies in the graph's bulk. */
  float *scale;
  float *bias;
  bool has_bias; /* If not, `bias` is all zeros. */

  /* weights_place sets the remaining members. Offsets are in bytes from the start of the
   * weights. */
  filter_format_t format;
  const struct filter *twin; /* An earlier filter whose packed weights this one shares, or NULL. */
  int64_t weights_offset;
  int64_t bias_offset;
} filter_t;

/* The nodes that bound a subgraph; see flow.h. */
typedef enum marker {
  MARKER_NONE,
  MARKER_IF,
  MARKER_ELSE,
  MARKER_END_IF,
  MARKER_LOOP,
  MARKER_WHILE,
  MARKER_END_LOOP,
} marker_t;

struct node {
  const op_t *op; /* Set by pass_prepare, which leaves it NULL if the node is not supported. */
  const char *type;
  const char *name;
  value_t **inputs; /* An omitted input is NULL. node_input also checks the count. */
  value_t **outputs;
  size_t input_count;
  size_t output_count;
  const attribute_t *attributes;
  size_t attribute_count;
  bool internal; /* Tarn wrote the node, so its type may be one that no file can use. */
  marker_t marker;
  /* Inside a loop, an integer that differs for each turn, until graph_expand; otherwise NULL. */
  value_t *turn;
  int32_t depth; /* How many subgraphs the node is in. Set by graph_prune, as `jump` is. */
  /* For a marker, the position at which a run goes on: for If and While, when they do not enter. */
  size_t jump;

  /* The remaining members are set by the passes. A node with a filter may have a residual, a tensor
   * that is added to its product, as its second input. */
  filter_t *filter;
  const node_t *inner; /* A fused gate's first layer, or fused attention's softmax and reshapes. */
  epilogue_t epilogue;
  float scalar; /* Layer norm's epsilon; attention's scale. */
  /* The output gains leading axes of 1 up to this rank, to which the constants that were fused into
   * the node would have broadcast it. */
  int32_t least_rank;
};

/* An input or an output of the model. */
typedef struct port {
  const char *name;
  value_t *value;
  dtype_t dtype;
  shape_t shape; /* As declared: a free dimension is -1, and so is an unknown rank. */
} port_t;

typedef struct graph {
  arena_t arena;
  arena_t bulk; /* The file's content and large constants, needed only until they are uploaded. */
  model_files_t *files; /* Borrowed until graph_shed_bulk, and NULL after that. */
  int64_t opset;
  /* Elements in the file's constants, and in those computed at load. The first count sets a limit
   * on the second. */
  int64_t given_elements;
  int64_t folded_elements;
  node_t *nodes; /* Each node comes after those that it reads from. */
  size_t node_count;
  node_t *node_memory; /* The allocation that `nodes` lie in. */
  bool has_markers;
  value_t **values;
  size_t value_count;
  size_t value_capacity;
  port_t *inputs;
  port_t *outputs;
  size_t input_count;
  size_t output_count;
  attribute_t *metadata; /* The model's metadata. Only `name` and `text` are set. */
  size_t metadata_count;
  const char **refusals; /* The texts given to graph_refuse, without repeats. */
  size_t refusal_count;
  size_t refusal_capacity;
} graph_t;

void graph_destroy(graph_t *graph);

/* Adds a value that the graph owns, or returns NULL when out of memory. `name` must last as long as
 * the graph. */
value_t *graph_add_value(graph_t *graph, const char *name);
/* Adds a constant, whose elements the caller then writes through `*data`, or returns NULL when out
 * of memory. `name` must last as long as the graph. */
value_t *graph_add_constant(graph_t *graph, const char *name, dtype_t dtype, const shape_t *shape,
                            void **data);

/* Makes a constant's `data` readable by a pass: fetches deferred external data, and widens fp16 to
 * fp32. Does nothing if `value` is NULL or is not a constant. */
pipeline_status_t graph_open_constant(graph_t *graph, value_t *value, pipeline_error_t *error);

/* Records a feature that Tarn does not support, so that one message can list them all. Returns
 * PIPELINE_OK unless memory runs out. */
PRINTF_LIKE(3)
pipeline_status_t graph_refuse(graph_t *graph, pipeline_error_t *error, const char *format, ...);

/* Drops nodes and subgraphs whose outputs nothing needs, and resets each value's `producer` and
 * `readers`. Nodes move, so other pointers to them become stale. */
void graph_prune(graph_t *graph);
/* Frees the bulk and forgets `files`. Plans can still be built, but weights cannot be uploaded. */
void graph_shed_bulk(graph_t *graph);
/* The text that the model's metadata has for `key`, or NULL. The graph owns it. */
const char *graph_metadata(const graph_t *graph, const char *key);

static inline bool node_is(const node_t *node, const char *type) {
  return node && strcmp(node->type, type) == 0;
}

/* The node's input at `index`, or NULL if that is omitted or past the last. */
value_t *node_input(const node_t *node, size_t index);
/* Replaces the node's inputs with a copy of the list. Returns false when out of memory. */
bool node_set_inputs(graph_t *graph, node_t *node, value_t *const *inputs, size_t count);

/* Readers of a node's attributes. A missing attribute gives NULL, `fallback`, or a list whose `at`
 * is NULL. */
const attribute_t *node_attribute(const node_t *node, const char *name);
int64_t node_int(const node_t *node, const char *name, int64_t fallback);
float node_float(const node_t *node, const char *name, float fallback);
const char *node_text(const node_t *node, const char *name, const char *fallback);
bool node_text_is(const node_t *node, const char *name, const char *fallback, const char *text);
ints_t node_ints(const node_t *node, const char *name);
/* One entry of a list of integers, or `fallback` if the list is shorter. */
int64_t node_int_at(const node_t *node, const char *name, size_t index, int64_t fallback);
/* A list of over SMALL_TENSOR floats is empty once the bulk is shed. */
floats_t node_floats(const node_t *node, const char *name);

/* If `value` is an fp32 constant of one element, stores that and returns true. Accepts NULL. */
bool value_as_scalar(const value_t *value, float *out);

static inline bool value_can_be_filter(const value_t *value) {
  return value->constant && dtype_is_float(value->dtype);
}

/* Whether a value is a constant that is stored among the weights. A single float is passed to
 * kernels as an argument instead, and small integer tensors are nearly always shapes. */
static inline bool value_belongs_on_device(const value_t *value) {
  return value->constant && value->readers &&
         shape_elements(&value->shape) > (value->dtype == DTYPE_F32 ? 1 : SMALL_TENSOR);
}

/* The type that a constant has on the device, in a model that computes in `float_type`. */
static inline dtype_t value_stored_type(const value_t *value, dtype_t float_type) {
  return value->dtype == DTYPE_F32 && !value->wide ? float_type : value->dtype;
}

static inline bool value_is_float_constant(const value_t *value) {
  return value && value->constant && value->dtype == DTYPE_F32;
}

#endif
