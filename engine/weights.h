/* A graph's constants and filters, laid out in one region in the forms that kernels read. */
#ifndef TARN_ENGINE_WEIGHTS_H
#define TARN_ENGINE_WEIGHTS_H

#include "engine/graph.h"
#include "kernels/backend.h"

/* Chooses each filter's format, sets every offset in the graph, and gives the region's size. */
pipeline_status_t weights_place(graph_t *graph, const backend_t *backend, dtype_t float_type,
                                size_t *bytes, pipeline_error_t *error);

/* Writes the region, one tensor at a time. The graph must still have its bulk. */
pipeline_status_t weights_upload(const graph_t *graph, dtype_t float_type, device_t *device,
                                 device_stream_t *stream, char *region, pipeline_error_t *error);

#endif
