// Lets C++ tests reach a runtime's lanes, and through them its device and backend, since
// engine/runtime/runtime.h is not valid C++.
#ifndef TARN_TESTS_SUPPORT_RUNTIME_LANES_H
#define TARN_TESTS_SUPPORT_RUNTIME_LANES_H

#include "engine/runtime/lanes.h"

// The lanes of the named device, which last until pipeline_shutdown, or NULL on failure.
lanes_t *device_lanes(const char *device);
lanes_t *cpu_lanes(void);

#endif
