#include "pipeline/steps/npy.h"

#include "base/file.h"
#include "base/memory.h"
#include "base/npy.h"
#include "base/numbers.h"

static pipeline_status_t read_matrix(const npy_t *npy, matrix_t *out, pipeline_error_t *error) {
  if (npy->kind != 'f') {
    return error_set(error, PIPELINE_BAD_CONFIG, "it must hold floats; save it as float32");
  }
  const int64_t rows = npy->rank == 1 ? npy->count > 0 : npy->shape[0];
  const int64_t columns = npy->rank ? npy->shape[npy->rank - 1] : 0;
  if (!npy->rank || npy->rank > 3 || (npy->rank == 3 && npy->shape[1] != 1) || (rows && !columns) ||
      columns > INT32_MAX) {
    return error_set(error, PIPELINE_BAD_CONFIG,
                     "it must be a matrix, with one row for each entry");
  }
  *out = (matrix_t){memory_take(npy_bytes(npy, PIPELINE_FLOAT32)), (int32_t)rows, (int32_t)columns};
  return out->at ? npy_read(npy, PIPELINE_FLOAT32, out->at, error) : error_no_memory(error);
}

pipeline_status_t npy_read_matrix(const char *path, matrix_t *out, pipeline_error_t *error) {
  *out = (matrix_t){0};
  file_content_t file;
  npy_t npy;
  pipeline_status_t status = file_read(path, 2 * GIB, PIPELINE_BAD_CONFIG, &file, error);
  if (!status) status = npy_parse(file.data, file.bytes, &npy, error);
  if (!status) status = read_matrix(&npy, out, error);
  memory_free(file.data);
  return status == PIPELINE_BAD_INPUT ? PIPELINE_BAD_CONFIG : status;
}
