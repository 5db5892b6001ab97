/* A pattern is matched backwards from its last node, which it replaces. The nodes before that are
 * left alone, so anything else that reads them is unaffected. */
#ifndef TARN_ENGINE_PASSES_MATCH_H
#define TARN_ENGINE_PASSES_MATCH_H

#include "engine/passes/passes.h"

/* The node that a pattern becomes. */
typedef struct match {
  node_t node;
  value_t *inputs[OP_INPUT_SLOTS];
} match_t;

/* scalar_operand of the node that produces `value`, noting the rank that the scalar brings. */
value_t *through_scalar(match_t *match, const value_t *value, const char *type, float *scalar);
/* Puts the match in the place of `node`, whose name and output it takes. */
pipeline_status_t match_replace(graph_t *graph, node_t *node, match_t *match,
                                pipeline_error_t *error);

#endif
