/* From the bytes of an ONNX file to a graph. */
#ifndef TARN_ENGINE_IMPORT_H
#define TARN_ENGINE_IMPORT_H

#include "base/file.h"
#include "engine/graph.h"

pipeline_status_t import_read_file(const char *path, file_content_t *out, pipeline_error_t *error);

/* Succeeds on a model that has unsupported parts, and lists them in the graph's refusals. */
pipeline_status_t import_graph(const file_content_t *file, graph_t **out, pipeline_error_t *error);

/* The type with this ONNX code, if Tarn has it. */
bool dtype_from_onnx(int64_t code, dtype_t *out);

#endif
