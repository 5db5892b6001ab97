/* Reads a matrix of floats from a NumPy file, which is how galleries are stored. The format itself
 * is parsed in base/; this adds the shapes that a gallery may have. */
#ifndef TARN_PIPELINE_STEPS_NPY_H
#define TARN_PIPELINE_STEPS_NPY_H

#include "base/error.h"

typedef struct matrix {
  float *at; /* The elements, row-major. */
  int32_t rows;
  int32_t columns;
} matrix_t;

/* Reads an array of N x D, N x 1 x D, or D for one row. The caller frees `out->at` with
 * memory_free, even on failure, and adds the file's name to the message. */
pipeline_status_t npy_read_matrix(const char *path, matrix_t *out, pipeline_error_t *error);

#endif
