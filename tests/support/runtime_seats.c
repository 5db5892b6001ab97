#include "tests/support/runtime_seats.h"

#include "engine/runtime/runtime.h"

seats_t *device_seats(const char *device) {
  runtime_t *runtime = NULL;
  if (runtime_get(device, &runtime, NULL) != PIPELINE_OK) return NULL;
  seats_t *seats = &runtime->seats;
  runtime_release(runtime);
  return seats;
}

seats_t *cpu_seats(void) {
  return device_seats("cpu");
}

size_t count_waiting_leases(lanes_t *lanes) {
  size_t count = 0;
  const lease_t *lease;
  pthread_mutex_lock(&lanes->lock);
  TAILQ_FOREACH(lease, &lanes->waiting, link) count++;
  pthread_mutex_unlock(&lanes->lock);
  return count;
}
