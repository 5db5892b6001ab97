/* Reads NumPy's .npy files of numbers and bools: versions 1 to 3, in either byte order and either
 * axis order. Parsing is apart from reading so that the caller can choose the type and supply the
 * memory; nothing here allocates. Every failure is PIPELINE_BAD_INPUT. */
#ifndef TARN_BASE_NPY_H
#define TARN_BASE_NPY_H

#include <tarn/pipeline.h>

enum { NPY_MAX_RANK = 8 };

typedef struct npy {
  size_t rank;
  int64_t shape[NPY_MAX_RANK];
  size_t count;           /* The number of elements; under 2^31. */
  pipeline_dtype_t dtype; /* The file's type if Tarn has it, else float32 or int64. */

  char kind; /* NumPy's code: 'f' float, 'i' signed, 'u' unsigned or 'b' bool. */
  size_t item_bytes;
  bool big_endian;
  bool fortran_order;
  const uint8_t *items;
} npy_t;

/* Checks a whole file that is in memory, and describes its array. `*out` borrows `file`, which need
 * not be aligned. */
pipeline_status_t npy_parse(const void *file, size_t bytes, npy_t *out, pipeline_error_t *error);

/* The number of bytes that npy_read writes for `dtype`. */
size_t npy_bytes(const npy_t *npy, pipeline_dtype_t dtype);

/* Writes the array packed and row-major. Any float becomes float32, and any integer becomes any
 * integer type that holds its value. Other changes of type are refused. */
pipeline_status_t npy_read(const npy_t *npy, pipeline_dtype_t dtype, void *to,
                           pipeline_error_t *error);

#endif
