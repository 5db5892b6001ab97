// Replaces the whole process's malloc, so that the allocations of libyaml, jansson, the image
// decoders and the C library can be counted and failed along with Tarn's. A sanitizer has its own
// malloc, and under one only what goes through base/memory.h can fail.
#ifndef TARN_TESTS_HEAP_HEAP_H
#define TARN_TESTS_HEAP_HEAP_H

#include <stddef.h>

// Makes one allocation fail after `successes` more, or none if that is negative. Returns what was
// left of the previous count, which is negative once its failure has happened.
long heap_fail_after(long successes);
// How much is allocated now: in bytes under a sanitizer, and otherwise in blocks.
size_t heap_in_use(void);

#endif
