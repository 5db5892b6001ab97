#include "base/dtype.h"

const char *const dtype_names[] = {"float32", "float16", "int64",   "int32",  "uint8", "bool",
                                   "int8",    "int16",   "float64", "uint16", NULL};
const size_t dtype_sizes[] = {4, 2, 8, 4, 1, 1, 1, 2, 8, 2};

bool dtype_exists(unsigned dtype) {
  return dtype < sizeof dtype_sizes / sizeof *dtype_sizes;
}
