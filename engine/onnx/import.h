/* From an ONNX file to a graph. */
#ifndef TARN_ENGINE_ONNX_IMPORT_H
#define TARN_ENGINE_ONNX_IMPORT_H

#include "engine/graph/graph.h"
#include "engine/graph/model_files.h"

enum { SHA256_TEXT = 65 };

/* Succeeds on a model that has unsupported parts, and lists them in the graph's refusals. The
 * graph borrows `files` until it sheds its bulk. `sha256` may be NULL; it covers external data too.
 */
pipeline_status_t import_graph(model_files_t *files, graph_t **out, char *sha256,
                               pipeline_error_t *error);

/* The type with this ONNX code, if Tarn has it. */
bool dtype_from_onnx(int64_t code, dtype_t *out);
/* The type that stands for it inside a model, where floats of every width are DTYPE_F32. */
bool inner_dtype_from_onnx(int64_t code, dtype_t *out);
const char *onnx_type_name(int64_t code);

#endif
