/* A matrix of floats in NumPy's file format. */
#ifndef TARN_PIPELINE_STEPS_NPY_H
#define TARN_PIPELINE_STEPS_NPY_H

#include "base/error.h"

typedef struct matrix {
  float *at; /* Row-major. Free it with memory_free, whatever the status. */
  int32_t rows;
  int32_t columns;
} matrix_t;

/* Takes N x D, N x 1 x D, or D for one row. The message leaves naming the file to the caller. */
pipeline_status_t npy_read_matrix(const char *path, matrix_t *out, pipeline_error_t *error);

#endif
