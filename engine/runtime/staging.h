/* A lane's page-locked host memory, which the GPU copies to and from directly. What does not fit
 * goes the slower way, through the driver's own buffers. */
#ifndef TARN_ENGINE_RUNTIME_STAGING_H
#define TARN_ENGINE_RUNTIME_STAGING_H

#include "base/arena.h"
#include "base/workers.h"
#include "device/device.h"

enum { STAGING_BYTES = 8 << 20 };

/* A staging area, all of whose copies must go on one stream. Downloads fill it from the start, and
 * an upload goes after everything that is in it. A download may reuse an upload's bytes, since the
 * stream reads those first. */
typedef struct staging {
  device_t *device;
  workers_t *copiers; /* Borrowed. May be NULL. */
  char *memory;
  size_t bytes;
  size_t downloads_end;
  size_t uploads_end;
} staging_t;

/* Starts the threads that share the copying into staging areas, since one core cannot keep up with
 * the bus. The caller destroys them. Returns NULL if they cannot be started. */
workers_t *staging_start_copiers(void);

/* Allocates and page-locks an area, which is slow. If that fails, the area has a size of 0 and
 * still works, with every copy going the slower way. */
staging_t staging_open(device_t *device, size_t bytes, workers_t *copiers);
void staging_close(staging_t *staging);
/* Empties the area for reuse. The stream must have been waited for. */
void staging_reset(staging_t *staging);

/* Queues a copy to the device, through the area if that is faster. `from` must stay as it is until
 * the stream has been waited for. */
pipeline_status_t staging_upload(staging_t *staging, device_stream_t *stream, void *to,
                                 const void *from, size_t bytes, pipeline_error_t *error);
/* Copies device memory to the host, and sets `*out` to its place: in the area if there is room, or
 * else in `arena`. The bytes are there once the stream has been waited for. */
pipeline_status_t staging_download(staging_t *staging, device_stream_t *stream, const void *from,
                                   size_t bytes, arena_t *arena, char **out,
                                   pipeline_error_t *error);
/* Whether `place` lies in the area, and so may be overwritten after staging_reset. */
bool staging_holds(const staging_t *staging, const void *place);

#endif
