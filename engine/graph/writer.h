/* A writer makes a new list of nodes for a graph, so that one node of a file can become several.
 * Calls nest as an expression does: WRITE(writer, "Relu", WRITE(writer, "Add", a, b)). The first
 * failure stays in `status`. After it nothing is written, but values are still returned. */
#ifndef TARN_ENGINE_GRAPH_WRITER_H
#define TARN_ENGINE_GRAPH_WRITER_H

#include "engine/graph/graph.h"

enum { NODE_LIMIT = 1000000 };

/* Fails if a model may not have so many nodes. */
pipeline_status_t check_node_count(size_t count, pipeline_error_t *error);

/* Set `graph` and `error`, and zero the rest. End with writer_finish. */
typedef struct writer {
  graph_t *graph;
  pipeline_error_t *error;
  const char *name; /* For new nodes and values. It must last as long as the graph. */
  node_t *nodes;
  size_t count;
  size_t capacity;
  value_t placeholder; /* Stands in for a value that could not be made. */
  pipeline_status_t status;
} writer_t;

/* Unless the writer has failed, its nodes replace the graph's. Returns its status. */
pipeline_status_t writer_finish(writer_t *writer);

/* Returns `succeeded`, and fails the writer as out of memory if it is false. */
bool writer_have_memory(writer_t *writer, bool succeeded);
/* Adds a copy of the node, which shares its lists. */
void write_copy(writer_t *writer, const node_t *node);
/* Adds a node with these lists, which are copied. `type` may name an internal operator. Returns the
 * node, which lasts until the next is written, or NULL after a failure. */
node_t *write_ports(writer_t *writer, const char *type, value_t *const *inputs, size_t input_count,
                    value_t *const *outputs, size_t output_count);
/* A new value, for write_ports. */
value_t *write_value(writer_t *writer);
/* Adds a node with one output, and returns that. A NULL input is an omitted one. */
value_t *write_node(writer_t *writer, const char *type, value_t *const *inputs, size_t count);

#define VALUES(...) \
  (value_t *const[]){__VA_ARGS__}, sizeof((value_t *const[]){__VA_ARGS__}) / sizeof(value_t *)
#define WRITE(writer, type, ...) write_node(writer, type, VALUES(__VA_ARGS__))

/* Each of these gives attributes to the node that was written with the output `result`, and returns
 * `result`. A later attribute hides an earlier one of the same name. */
value_t *with_attribute(writer_t *writer, value_t *result, attribute_t attribute);
value_t *with_int(writer_t *writer, value_t *result, const char *name, int64_t integer);
value_t *with_float(writer_t *writer, value_t *result, const char *name, float real);
value_t *with_ints(writer_t *writer, value_t *result, const char *name, ints_t list);
/* Replaces the attributes with those of `node`. */
value_t *with_attributes_of(writer_t *writer, value_t *result, const node_t *node);

#define INTS(...) \
  ((ints_t){sizeof((int64_t[]){__VA_ARGS__}) / sizeof(int64_t), (int64_t[]){__VA_ARGS__}})

/* Constants. write_float and write_int make scalars. */
value_t *write_constant(writer_t *writer, dtype_t dtype, const shape_t *shape, const void *data);
value_t *write_float(writer_t *writer, float real);
value_t *write_int(writer_t *writer, int64_t integer);
value_t *write_ints(writer_t *writer, ints_t list);

#endif
