/* A lane's page-locked host memory, which the GPU copies to and from directly. What does not fit
 * goes the slower way, through the driver's own buffers. */
#ifndef TARN_ENGINE_RUNTIME_STAGING_H
#define TARN_ENGINE_RUNTIME_STAGING_H

#include "base/arena.h"
#include "base/workers.h"
#include "device/device.h"

enum { STAGING_BYTES = 8 << 20 };

/* Both kinds of copy start at the bottom. A download may reuse an upload's bytes, since the stream
 * reads those first. */
typedef struct staging {
  device_t *device;
  workers_t *copiers; /* Borrowed. May be NULL. */
  char *memory;
  size_t bytes;
  size_t downloads_end;
  size_t uploads_end;
} staging_t;

/* Threads that share the copying into areas, since one core cannot keep up with the bus. NULL if
 * they cannot be had. */
workers_t *staging_start_copiers(void);

/* It is slow. If the memory cannot be had, the area has no room. */
staging_t staging_open(device_t *device, size_t bytes, workers_t *copiers);
void staging_close(staging_t *staging);
/* Frees what is in it. The stream must have been waited for. */
void staging_reset(staging_t *staging);

/* An area's copies all go on one stream. */

/* As the device's own upload. */
pipeline_status_t staging_upload(staging_t *staging, device_stream_t *stream, void *to,
                                 const void *from, size_t bytes, pipeline_error_t *error);
/* Gives the place that device memory is copied to, in the area or else in `arena`. The bytes are
 * there once the stream has been waited for. */
pipeline_status_t staging_download(staging_t *staging, device_stream_t *stream, const void *from,
                                   size_t bytes, arena_t *arena, char **out,
                                   pipeline_error_t *error);
bool staging_holds(const staging_t *staging, const void *place);

#endif
