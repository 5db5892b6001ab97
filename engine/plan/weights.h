/* A graph's constants and filters, laid out in one region in the forms that kernels read. */
#ifndef TARN_ENGINE_PLAN_WEIGHTS_H
#define TARN_ENGINE_PLAN_WEIGHTS_H

#include "engine/graph/graph.h"
#include "engine/graph/model_files.h"
#include "kernels/backend.h"

/* Chooses each filter's format, sets every offset in the graph, and gives the region's size. */
pipeline_status_t weights_place(graph_t *graph, const backend_t *backend, dtype_t float_type,
                                size_t *bytes, pipeline_error_t *error);

typedef struct weights_target {
  device_t *device;
  device_stream_t *stream;
  char *region;
  dtype_t float_type;
} weights_target_t;

/* Writes the region through a bounded staging buffer. The graph must still have its bulk. */
pipeline_status_t weights_upload(const graph_t *graph, model_files_t *files,
                                 const weights_target_t *target, pipeline_error_t *error);

#endif
