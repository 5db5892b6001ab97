/* Checks on the raw bytes of a model's file, for what protobuf's unpacker does not do: bound the
 * memory that a file can ask for, and say what a file is when it is not ONNX. */
#ifndef TARN_ENGINE_ONNX_IMPORT_FILE_H
#define TARN_ENGINE_ONNX_IMPORT_FILE_H

#include "base/file.h"

/* Fails if the file has too many nodes or fields. Call it before unpacking, since two bytes of a
 * file can unpack to hundreds. It also fails if subgraphs nest too deep,
 * or the fields cannot be followed. It allocates nothing. */
pipeline_status_t import_check_counts(const file_content_t *file, pipeline_error_t *error);

/* For a file that did not unpack to a graph, a static message that says what it seems to be. */
const char *import_why_not_onnx(const file_content_t *file);

#endif
