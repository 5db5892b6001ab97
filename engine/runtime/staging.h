/* Page-locked host memory, which the GPU copies to and from directly. Locking pages is slow, so a
 * device has one area, from which each request holds units for as long as it needs them. What does
 * not fit goes the slower way, through the driver's own buffers.
 *
 * Locked pages are taken from the rest of the system, so only the area's first part is locked at
 * once. The second is untouched addresses until a request finds no room in the first. */
#ifndef TARN_ENGINE_RUNTIME_STAGING_H
#define TARN_ENGINE_RUNTIME_STAGING_H

#include <pthread.h>

#include "base/arena.h"
#include "base/workers.h"
#include "device/device.h"

enum {
  STAGING_BYTES = 96 << 20,
  STAGING_FIRST_PART = 4, /* The first part is the area divided by this. */
  STAGING_UNITS = 1024,
  STAGING_HOLDS = 16,
};

typedef struct staging_area {
  device_t *device;
  pthread_mutex_t lock;
  /* Threads that share a large copy, since one core cannot keep up with the bus. */
  workers_t *copiers;
  char *memory;
  size_t bytes;
  size_t unit_bytes;
  size_t locked_units;
  bool growth_tried;
  bool taken[STAGING_UNITS];
} staging_area_t;

void staging_area_init(staging_area_t *area, device_t *device);
void staging_area_clear(staging_area_t *area);
/* Gives the area `bytes`, a multiple of 64 KiB, or with 0 frees it. It is slow, and no request may
 * be running. If the memory cannot be had, the area has no room. */
void staging_area_resize(staging_area_t *area, size_t bytes);
size_t staging_area_locked_bytes(staging_area_t *area);
/* How much the requests that run at once may be expected to want, for it all to find room. */
size_t staging_area_capacity(const staging_area_t *area);

/* Some units of the area, which are filled from the start. */
typedef struct staging_hold {
  char *start;
  size_t bytes;
  size_t used;
} staging_hold_t;

typedef struct staging_holds {
  staging_hold_t at[STAGING_HOLDS];
  size_t count;
  size_t bytes;
  size_t wanted_bytes;
} staging_holds_t;

/* What one request holds of the area. Set `area` and zero the rest. Its copies all go on one
 * stream. */
typedef struct staging {
  staging_area_t *area;
  staging_holds_t uploads;
  staging_holds_t downloads;
  size_t peak_wanted_bytes; /* The most that it has wanted at once, whether it had room or not. */
} staging_t;

/* Queues a copy to the device. `from` must stay as it is until the stream has been waited for. */
pipeline_status_t staging_upload(staging_t *staging, device_stream_t *stream, void *to,
                                 const void *from, size_t bytes, pipeline_error_t *error);
/* Queues a copy from the device, to a place in the area or else in `arena`, and sets `*out` to that
 * place. The bytes are there once the stream has been waited for. */
pipeline_status_t staging_download(staging_t *staging, device_stream_t *stream, const void *from,
                                   size_t bytes, arena_t *arena, char **out,
                                   pipeline_error_t *error);
/* Gives back `uploads` or `downloads`. The stream must have been waited for, and nothing may still
 * read a download. */
void staging_release(staging_t *staging, staging_holds_t *holds);
/* Whether `place` lies in the area, and so does not outlast the request. */
bool staging_contains(const staging_t *staging, const void *place);

#endif
