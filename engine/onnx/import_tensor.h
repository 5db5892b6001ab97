/* Turns an ONNX tensor into a constant of the graph. Large tensors are left where they lie, in the
 * unpacked file or in an external one, so that a load does not copy the weights again. */
#ifndef TARN_ENGINE_ONNX_IMPORT_TENSOR_H
#define TARN_ENGINE_ONNX_IMPORT_TENSOR_H

#include "engine/graph/graph.h"
#include "engine/onnx/onnx.pb-c.h"

/* Adds `tensor` to the graph as `*out`. `tensor` must lie in the graph's bulk, since the value may
 * point into it. An unsupported type is recorded with graph_refuse, and gives a value that is not
 * constant. Large external data is deferred until model_files_fetch, unless `is_attribute`. */
pipeline_status_t import_tensor(graph_t *graph, const Onnx__Tensor *tensor, const char *name,
                                bool is_attribute, value_t **out, pipeline_error_t *error);

#endif
