// The whole process's heap, so that the allocations of libyaml, jansson, the image decoders and the
// C library can be counted and failed along with Tarn's. A sanitizer has its own malloc, and under
// one only what goes through base/memory.h can fail.
#ifndef TARN_TESTS_HEAP_HEAP_H
#define TARN_TESTS_HEAP_HEAP_H

#include <stddef.h>

// As memory_fail_after.
long heap_fail_after(long successes);
// Of what is allocated now: bytes under a sanitizer, and otherwise blocks.
size_t heap_in_use(void);

#endif
