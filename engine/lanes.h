/* A lane is a stream with its own library handles and scratch. Any session runs on any lane, and a
 * request holds one from start to end. */
#ifndef TARN_ENGINE_LANES_H
#define TARN_ENGINE_LANES_H

#include <pthread.h>

#include "kernels/backend.h"
#include "pool/pool.h"

enum { LANE_COUNT = 4 };

typedef struct lane {
  int index;
  bool taken;
  device_t *device;
  launcher_t launcher;
  pool_region_t *scratch; /* NULL until the lane is first taken. */
} lane_t;

typedef struct lanes {
  device_t *device;
  backend_t *backend;
  pool_t *pool;
  pthread_mutex_t lock;
  pthread_cond_t changed;
  uint64_t next_ticket;
  uint64_t serving;
  int taken_count;
  bool held_alone;
  lane_t at[LANE_COUNT];
} lanes_t;

void lanes_init(lanes_t *lanes, device_t *device, backend_t *backend, pool_t *pool);
void lanes_clear(lanes_t *lanes);

/* It must be repeatable, and must have waited for its stream and freed its edges when it returns.
 */
typedef pipeline_status_t lane_work_t(void *context, lane_t *lane, pipeline_error_t *error);

/* Waits for a lane, in order of arrival, and does `work` on it. Work that runs out of budget while
 * others hold memory starts again with the device to itself, so it fails only if it can never fit.
 */
pipeline_status_t lanes_run(lanes_t *lanes, lane_work_t *work, void *context,
                            pipeline_error_t *error);

/* Waits for the lane's stream. Returns `status` if that is a failure already. */
pipeline_status_t lane_finish(lane_t *lane, pipeline_status_t status, pipeline_error_t *error);

#endif
