/* What is asked of a model's file apart from unpacking it. */
#ifndef TARN_ENGINE_ONNX_IMPORT_FILE_H
#define TARN_ENGINE_ONNX_IMPORT_FILE_H

#include "base/file.h"

/* Refuses too many nodes or fields, without allocating: two bytes of a file can unpack to hundreds.
 * Damage is left for the unpacker to find. */
pipeline_status_t import_check_counts(const file_content_t *file, pipeline_error_t *error);

/* For a file that did not unpack to a graph. */
const char *import_why_not_onnx(const file_content_t *file);

#endif
