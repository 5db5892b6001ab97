/* The host as a device, so that a machine with no GPU uses the same pool, plans and scheduler. Work
 * runs as it is launched, so its streams and events are NULL. */
#ifndef TARN_DEVICE_HOST_HOST_DEVICE_H
#define TARN_DEVICE_HOST_HOST_DEVICE_H

#include "device/device.h"

pipeline_status_t host_device_open(device_t **out, pipeline_error_t *error);
/* The host's `memory` operation. It does not read `device`. */
pipeline_status_t host_memory(device_t *device, device_memory_t *out, pipeline_error_t *error);

#endif
