/* Reads an ONNX file into a graph, so that nothing else in the engine depends on protobuf. A part
 * that is not supported is recorded and does not end the import, so one message can list them
 * all. */
#ifndef TARN_ENGINE_ONNX_IMPORT_H
#define TARN_ENGINE_ONNX_IMPORT_H

#include "engine/graph/graph.h"
#include "engine/graph/model_files.h"

enum { SHA256_TEXT = 65 };

/* Reads a model. On success the caller destroys `*out`, which borrows `files` until it sheds its
 * bulk; on failure `*out` is NULL. Unsupported parts are not a failure, but are listed in the
 * graph's refusals. Unless NULL, `sha256` receives SHA256_TEXT bytes: the hash of the file and its
 * external data, as a hexadecimal string. */
pipeline_status_t import_graph(model_files_t *files, graph_t **out, char *sha256,
                               pipeline_error_t *error);

/* Sets `*out` to the type with this ONNX code. Returns false if Tarn has no such type. */
bool dtype_from_onnx(int64_t code, dtype_t *out);
/* Sets `*out` to the type that stands for this ONNX code inside a model, where fp16, fp32 and fp64
 * are all DTYPE_F32. Returns false if there is none. */
bool inner_dtype_from_onnx(int64_t code, dtype_t *out);
/* Sets `*out` to the 8-bit type that holds this code's elements. Returns false unless those are
 * 4-bit integers. */
bool nibbles_from_onnx(int64_t code, dtype_t *out);
int64_t onnx_code_of(dtype_t dtype);
const char *onnx_type_name(int64_t code);

#endif
