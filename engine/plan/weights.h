/* Lays out a graph's constants and filters in one region, in the forms that kernels read, so that
 * they are evicted and restored as a whole. Placing is apart from uploading because the region's
 * size must be known before it is reserved. */
#ifndef TARN_ENGINE_PLAN_WEIGHTS_H
#define TARN_ENGINE_PLAN_WEIGHTS_H

#include "engine/graph/graph.h"
#include "engine/graph/model_files.h"
#include "kernels/backend.h"

/* Chooses each filter's format, sets the offsets of the graph's constants and filters, and sets
 * `*bytes` to the region's size. */
pipeline_status_t weights_place(graph_t *graph, const backend_t *backend, dtype_t float_type,
                                size_t *bytes, pipeline_error_t *error);

typedef struct weights_target {
  device_t *device;
  device_stream_t *stream;
  char *region;
  dtype_t float_type;
} weights_target_t;

/* Packs the weights and copies them to `target->region`, a few MiB at a time, and waits for the
 * copies. The graph must have been through weights_place, and still have its bulk. */
pipeline_status_t weights_upload(const graph_t *graph, model_files_t *files,
                                 const weights_target_t *target, pipeline_error_t *error);

#endif
