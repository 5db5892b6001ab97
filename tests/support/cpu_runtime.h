// The insides of a runtime, whose own header is not valid C++.
#ifndef TARN_TESTS_SUPPORT_CPU_RUNTIME_H
#define TARN_TESTS_SUPPORT_CPU_RUNTIME_H

#include "engine/runtime/lanes.h"

// They last until pipeline_shutdown. NULL on failure.
lanes_t *device_lanes(const char *device);
lanes_t *cpu_lanes(void);

#endif
