/* The names and sizes of a tensor's element types, kept here so that the kernels, the .npy reader
 * and the command share one list. Both arrays are indexed by pipeline_dtype_t. */
#ifndef TARN_BASE_DTYPE_H
#define TARN_BASE_DTYPE_H

#include <stdbool.h>
#include <stddef.h>

/* Names such as "float32". A NULL follows the last. */
extern const char *const dtype_names[];
/* The size of one element, in bytes. */
extern const size_t dtype_sizes[];

/* Whether a number from outside is one of the types. */
bool dtype_exists(unsigned dtype);

#endif
