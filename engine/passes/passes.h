/* Rewrites of a graph that hold for every input shape and every device. */
#ifndef TARN_ENGINE_PASSES_PASSES_H
#define TARN_ENGINE_PASSES_PASSES_H

#include "engine/operators/operators.h"

/* Runs every pass. It stops early, and succeeds, if the graph has refusals. */
pipeline_status_t graph_optimize(graph_t *graph, pipeline_error_t *error);

/* A pass is offered each node in order. It may replace that node with one that gives the same
 * outputs; what is then left unread is pruned after the pass. */
typedef pipeline_status_t pass_t(graph_t *graph, node_t *node, pipeline_error_t *error);

/* Finds a node's operator, checks and prepares the node, and computes it now if its inputs are
 * constant. */
pass_t pass_prepare;
/* Activations, softmaxes, layer norms and attention that an exporter has spelled out. */
pass_t pass_recognize;
/* Scales, shifts, residuals and activations, into the node that produces their input. */
pass_t pass_absorb;
/* Squeeze-and-excite blocks. */
pass_t pass_gate;

/* Sets each value's `decides_shapes` and `wide`, once nothing else will change. */
pipeline_status_t graph_mark_needs(graph_t *graph, pipeline_error_t *error);

/* Makes `node` do what its producer did, under its own outputs. */
void take_place(node_t *node, const node_t *producer);

/* ---- For patterns. Each accepts NULL, and gives NULL or false where there is no match. --------
 */

/* The node that produces `value`, if it is of this type. */
node_t *produced_by(const value_t *value, const char *type);
/* The node that produces `value`, if nothing else reads that, so that the node may be changed. */
node_t *sole_producer(const value_t *value);
/* For an Add, Sub, Mul, Div or Pow with a scalar constant in a place where it is applied to the
 * other operand: that operand. */
value_t *scalar_operand(const node_t *node, float *scalar);
/* The axes of a reduction of this type that keeps them, if they are constant. */
ints_t reduced_axes(const node_t *node, const char *type);

#endif
