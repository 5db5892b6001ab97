/* Rewrites of a graph: constant folding, and the fusion of nodes into fewer kernels. They hold for
 * every input shape and every device, so they run at load and not for each plan. */
#ifndef TARN_ENGINE_PASSES_PASSES_H
#define TARN_ENGINE_PASSES_PASSES_H

#include "engine/operators/operators.h"

/* Runs every pass. If the graph has refusals it stops after pass_prepare and still succeeds, so the
 * caller must check `refusal_count`. */
pipeline_status_t graph_optimize(graph_t *graph, pipeline_error_t *error);

/* Writes each node whose operator has an `expand` as other nodes, and those in turn. */
pipeline_status_t graph_expand(graph_t *graph, pipeline_error_t *error);

/* A pass is offered each node in order. It may replace that node with one that gives the same
 * outputs; what is then left unread is pruned after the pass. */
typedef pipeline_status_t pass_t(graph_t *graph, node_t *node, pipeline_error_t *error);

/* Finds a node's operator, checks and prepares the node, and computes it now if its inputs are
 * constant. */
pass_t pass_prepare;
/* Replaces with one node each activation, softmax or layer norm that an exporter has
 * spelled out in simpler operators. */
pass_t pass_recognize;
/* The same for attention, with its masks. */
pass_t pass_attention;
/* Fuses scales, shifts, residuals and activations into the node that produces their input. */
pass_t pass_absorb;
/* Fuses each squeeze-and-excite block into one OP_GATE node. */
pass_t pass_gate;
/* Makes a Concat start with an earlier one, in place of that one's parts. */
pass_t pass_extend;

/* Drops each node that computes what an earlier one has. */
pipeline_status_t graph_drop_repeats(graph_t *graph, pipeline_error_t *error);

/* A pass that sets a value's `replacement` calls the first on every later node. Every pass ends
 * with the second, which does the same for the outputs, and prunes. */
void node_follow_replacements(node_t *node);
pipeline_status_t graph_end_pass(graph_t *graph, pipeline_error_t *error);

/* Sets each value's `decides_shapes`, `wide` and lifetime. It must come after the last pass. */
pipeline_status_t graph_mark_needs(graph_t *graph, pipeline_error_t *error);

/* These three hold a node to its operator's row. The first leaves out the optional outputs that
 * nothing reads. */
void node_trim_outputs(node_t *node);
bool node_has_extra_ports(const node_t *node);
pipeline_status_t node_check_inputs(const node_t *node, pipeline_error_t *error);

/* Overwrites `node` with a copy of `producer`, but keeps the node's own outputs. */
void take_place(node_t *node, const node_t *producer);

/* ---- Matching patterns. Each function accepts NULL, and gives nothing if there is no match --- */

/* The node that produces `value`, if it is of this type. */
node_t *produced_by(const value_t *value, const char *type);
/* The node that produces `value`, if the value has only one reader, so that fusion may change the
 * node. */
node_t *sole_producer(const value_t *value);
/* If a node of two inputs has a scalar constant as its second, or as either for Add and Mul, stores
 * that in `*scalar` and returns the other input. */
value_t *scalar_operand(const node_t *node, float *scalar);
/* The axes that `node` reduces, if it is of this type, has `keepdims` set, and its axes are
 * constant. */
ints_t reduced_axes(const node_t *node, const char *type);

#endif
