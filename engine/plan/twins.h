/* Finds twins: constants or filters that would put the same bytes on the device, and so can be
 * stored once. They are compared by content, since exporters and folding often make a copy of a
 * tied weight for each of its readers. A deferred tensor of an external file is not read for this,
 * and equals only itself. */
#ifndef TARN_ENGINE_PLAN_TWINS_H
#define TARN_ENGINE_PLAN_TWINS_H

#include "engine/graph/graph.h"

/* Points the `twin` of each constant and filter at the first one that equals it, if that is an
 * earlier one. The graph must still have its bulk, and its filters' formats must have been
 * chosen. */
pipeline_status_t graph_find_twins(graph_t *graph, dtype_t float_type, pipeline_error_t *error);

#endif
