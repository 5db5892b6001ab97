/* Control flow. A subgraph's nodes lie in the graph's one list, between marker nodes, so passes and
 * weights treat them as any others:
 *
 *   If(condition)     then-nodes     Else(values)     else-nodes     End if(values)
 *   Loop(values)      While(most turns, condition)    body-nodes     End loop(values)
 *
 * A marker that takes values assigns them to its outputs. Else and End if have the same outputs, as
 * Loop and End loop do; no other value has two producers. While gives the number of the turn. */
#ifndef TARN_ENGINE_GRAPH_FLOW_H
#define TARN_ENGINE_GRAPH_FLOW_H

#include "engine/graph/graph.h"

#define OP_IF "If"
#define OP_ELSE "Else"
#define OP_END_IF "End if"
#define OP_LOOP "Loop"
#define OP_WHILE "While"
#define OP_END_LOOP "End loop"

/* How deep subgraphs and calls of functions may nest, together. */
enum { NESTING_LIMIT = 32 };

static inline bool marker_opens(marker_t marker) {
  return marker == MARKER_IF || marker == MARKER_LOOP;
}

static inline bool marker_closes(marker_t marker) {
  return marker == MARKER_END_IF || marker == MARKER_END_LOOP;
}

static inline bool marker_assigns(marker_t marker) {
  return marker && marker != MARKER_IF && marker != MARKER_WHILE;
}

/* Sets each node's `depth`, each marker's `jump`, and the graph's `has_markers`. */
void graph_link_markers(graph_t *graph);
/* Sets each value's `first_write` and `last_read`. The markers must be linked. */
void graph_mark_lifetimes(graph_t *graph);

/* Whether a run that is about to do the node at `position` may still need what the value holds. */
static inline bool value_is_live(const value_t *value, size_t position) {
  return value->first_write < (int64_t)position && value->last_read >= (int64_t)position;
}

#endif
