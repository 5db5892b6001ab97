#include "engine/lanes.h"

#include <stdio.h>

void lanes_init(lanes_t *lanes, device_t *device, backend_t *backend, pool_t *pool) {
  *lanes = (lanes_t){.device = device, .backend = backend, .pool = pool};
  pthread_mutex_init(&lanes->lock, NULL);
  pthread_cond_init(&lanes->changed, NULL);
  for (int i = 0; i < LANE_COUNT; i++) {
    lanes->at[i] = (lane_t){.index = i, .device = device, .launcher = {.backend = backend}};
  }
}

void lanes_clear(lanes_t *lanes) {
  if (!lanes->device) return;
  for (int i = 0; i < LANE_COUNT; i++) {
    lane_t *lane = &lanes->at[i];
    pool_region_destroy(lane->scratch);
    lanes->backend->ops->close_launcher(&lane->launcher);
    lanes->device->ops->stream_destroy(lane->launcher.stream);
  }
  pthread_cond_destroy(&lanes->changed);
  pthread_mutex_destroy(&lanes->lock);
}

static pipeline_status_t equip(lanes_t *lanes, lane_t *lane, pipeline_error_t *error) {
  if (lane->scratch) return PIPELINE_OK;
  char name[32];
  snprintf(name, sizeof name, "tarn lane %d", lane->index);
  device_t *device = lanes->device;
  pipeline_status_t status = PIPELINE_OK;
  if (!lane->launcher.stream)
    status = device->ops->stream_create(device, name, &lane->launcher.stream, error);
  return status == PIPELINE_OK ? pool_region_growing(lanes->pool, &lane->scratch, error) : status;
}

/* The lowest free lane, so that a light load keeps one lane's scratch and graphs warm. */
static lane_t *take(lanes_t *lanes, bool alone) {
  pthread_mutex_lock(&lanes->lock);
  uint64_t ticket = lanes->next_ticket++;
  while (ticket != lanes->serving || lanes->held_alone ||
         lanes->taken_count >= (alone ? 1 : LANE_COUNT)) {
    pthread_cond_wait(&lanes->changed, &lanes->lock);
  }
  lane_t *lane = lanes->at;
  while (lane->taken) lane++;
  lane->taken = true;
  lanes->taken_count++;
  lanes->held_alone = alone;
  lanes->serving++;
  pthread_cond_broadcast(&lanes->changed);
  pthread_mutex_unlock(&lanes->lock);
  return lane;
}

static void give_back(lanes_t *lanes, lane_t *lane) {
  pthread_mutex_lock(&lanes->lock);
  lane->taken = false;
  lanes->taken_count--;
  lanes->held_alone = false;
  pthread_cond_broadcast(&lanes->changed);
  pthread_mutex_unlock(&lanes->lock);
}

static pipeline_status_t attempt(lanes_t *lanes, bool alone, lane_work_t *work, void *context,
                                 pipeline_error_t *error) {
  lane_t *lane = take(lanes, alone);
  pipeline_status_t status = equip(lanes, lane, error);
  if (status == PIPELINE_OK) status = work(context, lane, error);
  give_back(lanes, lane);
  return status;
}

pipeline_status_t lanes_run(lanes_t *lanes, lane_work_t *work, void *context,
                            pipeline_error_t *error) {
  pipeline_status_t status = attempt(lanes, false, work, context, error);
  bool crowded_out = status == PIPELINE_OVER_BUDGET || status == PIPELINE_OVER_QUOTA;
  return crowded_out ? attempt(lanes, true, work, context, error) : status;
}

pipeline_status_t lane_finish(lane_t *lane, pipeline_status_t status, pipeline_error_t *error) {
  pipeline_status_t waited =
      lane->device->ops->stream_wait(lane->launcher.stream, status ? NULL : error);
  return status ? status : waited;
}
