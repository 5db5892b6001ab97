#ifndef TARN_ENGINE_ONNX_IMPORT_TENSOR_H
#define TARN_ENGINE_ONNX_IMPORT_TENSOR_H

#include "engine/graph/graph.h"
#include "engine/onnx/onnx.pb-c.h"

/* `tensor` must lie in the graph's bulk. An unsupported one is refused in the graph, and gives a
 * value that is not constant. Large external data is left for model_files_fetch, unless it is an
 * attribute's. */
pipeline_status_t import_tensor(graph_t *graph, const Onnx__Tensor *tensor, const char *name,
                                bool is_attribute, value_t **out, pipeline_error_t *error);

#endif
