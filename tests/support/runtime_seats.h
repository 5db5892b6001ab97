// Lets C++ tests reach a runtime's seats, and through them its device and backend, since
// engine/runtime/runtime.h is not valid C++.
#ifndef TARN_TESTS_SUPPORT_RUNTIME_SEATS_H
#define TARN_TESTS_SUPPORT_RUNTIME_SEATS_H

#include "engine/runtime/seats.h"

// The seats of the named device, which last until pipeline_shutdown, or NULL on failure.
seats_t *device_seats(const char *device);
seats_t *cpu_seats(void);

size_t count_waiting_leases(lanes_t *lanes);

#endif
