/* Finds constants and filters that would put the same bytes on the device, so that those are stored
 * once. They are compared by content, since exporters and folding often make a copy of a tied
 * weight for each of its readers. A tensor that waits in an external file equals only itself. */
#ifndef TARN_ENGINE_PLAN_TWINS_H
#define TARN_ENGINE_PLAN_TWINS_H

#include "engine/graph/graph.h"

/* Sets `twin`, in each value and filter that has one, to the first of its kind. The graph must have
 * its bulk, and its filters their formats. */
pipeline_status_t graph_find_twins(graph_t *graph, dtype_t float_type, pipeline_error_t *error);

#endif
