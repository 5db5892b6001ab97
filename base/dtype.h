/* The types of a tensor's elements. Both lists are in the order of pipeline_dtype_t. */
#ifndef TARN_BASE_DTYPE_H
#define TARN_BASE_DTYPE_H

#include <stddef.h>

/* It ends with NULL. */
extern const char *const dtype_names[];
extern const size_t dtype_sizes[];

#endif
