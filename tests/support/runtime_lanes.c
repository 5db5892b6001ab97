#include "tests/support/runtime_lanes.h"

#include "engine/runtime/runtime.h"

lanes_t *device_lanes(const char *device) {
  runtime_t *runtime = NULL;
  if (runtime_get(device, &runtime, NULL) != PIPELINE_OK) return NULL;
  lanes_t *lanes = &runtime->lanes;
  runtime_release(runtime);
  return lanes;
}

lanes_t *cpu_lanes(void) {
  return device_lanes("cpu");
}
