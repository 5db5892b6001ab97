#include "engine/runtime/staging.h"

#include <string.h>

#ifdef __x86_64__
#include <emmintrin.h>
#endif

#include "base/memory.h"
#include "base/numbers.h"
#include "base/thread.h"

enum {
  CACHE_LINE = 64,
  MOST_COPIERS = 8,
  TASK_BYTES = 64 << 10,
  /* For fewer bytes than this, waking the copiers takes as long as the driver's own copy. */
  LEAST_STAGED_UPLOAD = 256 << 10,
};

workers_t *staging_start_copiers(void) {
  workers_t *copiers = NULL;
  (void)workers_create((int)clamp_int(thread_core_count() / 2, 1, MOST_COPIERS), &copiers, NULL);
  return copiers;
}

staging_t staging_open(device_t *device, size_t bytes, workers_t *copiers) {
  char *memory = memory_take_pages(bytes);
  if (!memory) return (staging_t){device};
  if (device->ops->lock_pages(device, memory, bytes)) {
    return (staging_t){device, copiers, memory, bytes};
  }
  memory_free_pages(memory, bytes);
  return (staging_t){device};
}

void staging_close(staging_t *staging) {
  if (!staging->memory) return;
  staging->device->ops->unlock_pages(staging->device, staging->memory);
  memory_free_pages(staging->memory, staging->bytes);
  *staging = (staging_t){staging->device};
}

void staging_reset(staging_t *staging) {
  staging->downloads_end = staging->uploads_end = 0;
}

/* Only the device will read `to`, so its cache lines are written without first being fetched. `to`
 * must be aligned to a cache line. */
static void copy_past_cache(char *to, const char *from, size_t bytes) {
  size_t done = 0;
#ifdef __x86_64__
  enum { READ_AHEAD = 4096 };
  for (; done + CACHE_LINE <= bytes; done += CACHE_LINE) {
    if (done + READ_AHEAD < bytes) __builtin_prefetch(from + done + READ_AHEAD, 0, 2);
    for (size_t at = done; at < done + CACHE_LINE; at += sizeof(__m128i)) {
      _mm_stream_si128((__m128i *)(to + at), _mm_loadu_si128((const __m128i *)(from + at)));
    }
  }
  _mm_sfence();
#endif
  memcpy(to + done, from + done, bytes - done);
}

typedef struct copy {
  char *to;
  const char *from;
  size_t bytes;
} copy_t;

static void copy_task(const void *context, int64_t task) {
  const copy_t *copy = context;
  const size_t first = task * TASK_BYTES;
  copy_past_cache(copy->to + first, copy->from + first, min_int(TASK_BYTES, copy->bytes - first));
}

pipeline_status_t staging_upload(staging_t *staging, device_stream_t *stream, void *to,
                                 const void *from, size_t bytes, pipeline_error_t *error) {
  const device_ops_t *ops = staging->device->ops;
  const size_t start = max_int(staging->downloads_end, staging->uploads_end);
  const size_t staged = min_int(bytes, staging->bytes - start);
  if (staged < LEAST_STAGED_UPLOAD || ops->is_page_locked(staging->device, from)) {
    return ops->upload(stream, to, from, bytes, error);
  }
  const copy_t copy = {staging->memory + start, from, staged};
  workers_run(staging->copiers, copy_task, &copy, divide_up(staged, TASK_BYTES));
  staging->uploads_end = start + round_up(staged, CACHE_LINE);
  pipeline_status_t status = ops->upload(stream, to, copy.to, staged, error);
  if (status || staged == bytes) return status;
  return ops->upload(stream, (char *)to + staged, copy.from + staged, bytes - staged, error);
}

pipeline_status_t staging_download(staging_t *staging, device_stream_t *stream, const void *from,
                                   size_t bytes, arena_t *arena, char **out,
                                   pipeline_error_t *error) {
  const device_ops_t *ops = staging->device->ops;
  const size_t size = round_up(max_int(bytes, 1), CACHE_LINE);
  if (size > staging->bytes - staging->downloads_end) {
    *out = arena_take(arena, bytes);
    return *out ? ops->download(stream, *out, from, bytes, error) : error_no_memory(error);
  }
  *out = staging->memory + staging->downloads_end;
  staging->downloads_end += size;
  return ops->download_locked(stream, *out, from, bytes, error);
}

bool staging_holds(const staging_t *staging, const void *place) {
  return (uintptr_t)place - (uintptr_t)staging->memory < staging->bytes;
}
