/* What the files of the importer share while they read one model. */
#ifndef TARN_ENGINE_ONNX_IMPORTER_H
#define TARN_ENGINE_ONNX_IMPORTER_H

#include <search.h>

#include "engine/graph/flow.h"
#include "engine/graph/writer.h"
#include "engine/onnx/onnx.pb-c.h"

/* A call of one of the model's own functions, whose body is written out in its place. */
typedef struct call {
  const Onnx__Node *node;
  const Onnx__Function *function;
  const struct call *caller; /* The call in whose function `node` is, or NULL. */
} call_t;

/* The names of a graph, a subgraph or a function's body. */
typedef struct name_scope {
  struct name_scope *outer; /* Where a name that is not here is looked for; NULL in a function. */
  const call_t *call;       /* The call whose attributes the nodes may refer to, or NULL. */
  struct hsearch_data names;
} name_scope_t;

typedef struct importer {
  writer_t writer; /* Its `status` is the import's. */
  graph_t *graph;
  struct hsearch_data functions; /* By function_key. */
  bool has_functions;
  size_t inlined_bytes;
  size_t nodes_read; /* A function's count once for each call. */
  int depth;
  value_t *turn;   /* A number that differs for each turn of the enclosing loops; NULL in none. */
  value_t omitted; /* What a function's input is named as if the call leaves it out. */
} importer_t;

static inline const char *text_of(const char *field) {
  return field ? field : "";
}

static inline bool is_standard_domain(const char *domain) {
  return !*text_of(domain) || strcmp(domain, "ai.onnx") == 0;
}

/* ---- import_scope.c. A failure is left in the writer's status, and later calls do no harm ---- */

/* Sets the status and the error, unless the import has failed already. */
PRINTF_LIKE(3)
void importer_fail(importer_t *importer, pipeline_status_t status, const char *format, ...);
/* Keeps `status`, the result of a call that was given the writer's `error`, if it is the first
 * failure. */
void importer_note(importer_t *importer, pipeline_status_t status);
/* Copies a text out of the bulk. */
const char *keep_text(importer_t *importer, const char *field);

/* Begins a scope, whose `outer` and `call` are set, with room for `names` and for the outputs of
 * the nodes. It fails past NESTING_LIMIT. Follow with scope_close, whatever the status. */
void scope_open(importer_t *importer, name_scope_t *scope, size_t names, Onnx__Node *const *nodes,
                size_t node_count);
void scope_close(importer_t *importer, name_scope_t *scope);
/* NULL if there is no such name. */
value_t *scope_find(name_scope_t *scope, const char *name);
/* `name` must last as long as the scope. An empty one defines nothing. */
void scope_define(importer_t *importer, name_scope_t *scope, const char *name, value_t *value);
/* Opens the scope of a graph or subgraph, and defines its initializers there. */
void scope_open_graph(importer_t *importer, name_scope_t *scope, const Onnx__Graph *source);

/* ---- import_node.c --------------------------------------------------------------------------- */

void import_functions(importer_t *importer, const Onnx__Model *model);
void import_nodes(importer_t *importer, name_scope_t *scope, Onnx__Node *const *nodes,
                  size_t count);
/* The node's attribute of this name, with references to a call's attributes followed, or NULL. */
const Onnx__Attribute *find_attribute(const call_t *call, const Onnx__Node *node, const char *name);

/* ---- import_flow.c --------------------------------------------------------------------------- */

/* If `node`, which has its inputs and attributes, is an If, a Loop or a Scan: writes it with its
 * subgraphs, sets its outputs, and returns true. A form that is not supported gives false too. */
bool import_control_flow(importer_t *importer, name_scope_t *scope, const Onnx__Node *source,
                         node_t *node);

#endif
