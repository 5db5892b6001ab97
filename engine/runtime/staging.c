#include "engine/runtime/staging.h"

#include <string.h>

#ifdef __x86_64__
#include <emmintrin.h>
#endif

#include "base/memory.h"
#include "base/numbers.h"
#include "base/thread.h"
#include "base/trace.h"

enum {
  CACHE_LINE = 64,
  MOST_COPIERS = 8,
  TASK_BYTES = 64 << 10,
  LEAST_STAGED_UPLOAD = 16 << 10, /* The driver sends less than this along with its commands. */
  LEAST_SHARED_COPY = 256 << 10,  /* Under this, waking the copiers takes as long as the copy. */
  LEAST_UPLOAD_PIECE = 768 << 10,
  MOST_UPLOAD_PIECES = 8,
  /* A hold of more than SMALL_UNITS keeps out of the first RESERVED_UNITS, so that a few large
   * images cannot take the area from small requests. */
  SMALL_UNITS = 16,
  RESERVED_UNITS = STAGING_UNITS / 8,
  FIRST_PART_UNITS = STAGING_UNITS / STAGING_FIRST_PART,
};

/* ---- The area -------------------------------------------------------------------------------- */

void staging_area_init(staging_area_t *area, device_t *device) {
  *area = (staging_area_t){device};
  pthread_mutex_init(&area->lock, NULL);
}

void staging_area_clear(staging_area_t *area) {
  staging_area_resize(area, 0);
  pthread_mutex_destroy(&area->lock);
}

static char *second_part(const staging_area_t *area) {
  return area->memory + FIRST_PART_UNITS * area->unit_bytes;
}

void staging_area_resize(staging_area_t *area, size_t bytes) {
  device_t *device = area->device;
  pthread_mutex_lock(&area->lock);
  workers_destroy(area->copiers);
  if (area->locked_units) device->ops->unlock_pages(device, area->memory);
  if (area->locked_units > FIRST_PART_UNITS) device->ops->unlock_pages(device, second_part(area));
  memory_free_pages(area->memory, area->bytes);
  area->copiers = NULL;
  area->memory = bytes ? memory_take_pages(bytes) : NULL;
  if (area->memory && !device->ops->lock_pages(device, area->memory, bytes / STAGING_FIRST_PART)) {
    memory_free_pages(area->memory, bytes);
    area->memory = NULL;
  }
  area->bytes = area->memory ? bytes : 0;
  area->unit_bytes = area->bytes / STAGING_UNITS;
  area->locked_units = area->memory ? FIRST_PART_UNITS : 0;
  area->growth_tried = false;
  if (area->memory) {
    (void)workers_create((int)clamp_int(thread_core_count() / 2, 1, MOST_COPIERS), &area->copiers,
                         NULL);
  }
  pthread_mutex_unlock(&area->lock);
}

size_t staging_area_locked_bytes(staging_area_t *area) {
  pthread_mutex_lock(&area->lock);
  const size_t bytes = area->locked_units * area->unit_bytes;
  pthread_mutex_unlock(&area->lock);
  return bytes;
}

size_t staging_area_capacity(const staging_area_t *area) {
  return area->bytes ? (STAGING_UNITS - RESERVED_UNITS) * area->unit_bytes : SIZE_MAX;
}

/* Takes the first run of free units that is long enough, or returns NULL. It needs the lock. A run
 * lies in one part, since one copy must not span two ranges that were locked apart. */
static char *take_free_run(staging_area_t *area, size_t count) {
  size_t end = count > SMALL_UNITS ? RESERVED_UNITS : 0;
  size_t free = 0;
  for (; free < count && end < area->locked_units; end++) {
    if (end == FIRST_PART_UNITS) free = 0;
    free = area->taken[end] ? 0 : free + 1;
  }
  if (free < count) return NULL;
  memset(area->taken + end - count, true, count);
  return area->memory + (end - count) * area->unit_bytes;
}

/* It needs the area's lock, and lets go of it meanwhile, so that others go on with the first part.
 * Touching the pages first shortens the time for which the driver holds up other threads. */
static void lock_second_part(staging_area_t *area) {
  const size_t bytes = area->bytes - FIRST_PART_UNITS * area->unit_bytes;
  area->growth_tried = true;
  pthread_mutex_unlock(&area->lock);
  trace_begin(TRACE_WAIT, "grow the staging area");
  memory_touch_pages(second_part(area), bytes);
  const bool locked = area->device->ops->lock_pages(area->device, second_part(area), bytes);
  trace_end();
  pthread_mutex_lock(&area->lock);
  if (locked) area->locked_units = STAGING_UNITS;
}

static char *take_units(staging_area_t *area, size_t count) {
  pthread_mutex_lock(&area->lock);
  char *start = take_free_run(area, count);
  if (!start && !area->growth_tried && count <= STAGING_UNITS - FIRST_PART_UNITS) {
    lock_second_part(area);
    start = take_free_run(area, count);
  }
  pthread_mutex_unlock(&area->lock);
  return start;
}

/* ---- A request's holds ----------------------------------------------------------------------- */

/* Returns room for `bytes`, aligned to a cache line, or NULL. Small holds double in size, so that a
 * few serve many copies. */
static char *take_room(staging_t *staging, staging_holds_t *holds, size_t bytes) {
  staging_area_t *area = staging->area;
  bytes = round_up(max_int(bytes, 1), CACHE_LINE);
  holds->wanted_bytes += bytes;
  staging->peak_wanted_bytes = max_int(
      staging->peak_wanted_bytes, staging->uploads.wanted_bytes + staging->downloads.wanted_bytes);
  staging_hold_t *hold = holds->at;
  while (hold < holds->at + holds->count && bytes > hold->bytes - hold->used) hold++;
  if (hold == holds->at + holds->count) {
    if (!area->bytes || holds->count == STAGING_HOLDS) return NULL;
    const size_t units = max_int(divide_up(bytes, area->unit_bytes),
                                 min_int(holds->bytes / area->unit_bytes, SMALL_UNITS));
    *hold = (staging_hold_t){take_units(area, units), units * area->unit_bytes};
    if (!hold->start) return NULL;
    holds->count++;
    holds->bytes += hold->bytes;
  }
  hold->used += bytes;
  return hold->start + hold->used - bytes;
}

void staging_release(staging_t *staging, staging_holds_t *holds) {
  staging_area_t *area = staging->area;
  holds->wanted_bytes = 0;
  if (!holds->count) return;
  pthread_mutex_lock(&area->lock);
  for (const staging_hold_t *hold = holds->at; hold < holds->at + holds->count; hold++) {
    memset(area->taken + (hold->start - area->memory) / area->unit_bytes, false,
           hold->bytes / area->unit_bytes);
  }
  pthread_mutex_unlock(&area->lock);
  holds->count = holds->bytes = 0;
}

bool staging_contains(const staging_t *staging, const void *place) {
  return (uintptr_t)place - (uintptr_t)staging->area->memory < staging->area->bytes;
}

/* ---- Copying --------------------------------------------------------------------------------- */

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
  staging_area_t *area = staging->area;
  const device_ops_t *ops = area->device->ops;
  if (bytes < LEAST_STAGED_UPLOAD || ops->is_page_locked(area->device, from)) {
    return ops->upload(stream, to, from, bytes, error);
  }
  char *room = take_room(staging, &staging->uploads, bytes);
  if (!room) return device_copy_in_slices(ops->upload, stream, to, from, bytes, error);
  /* The device fetches each piece while the next is being copied. */
  const size_t pieces = clamp_int(bytes / LEAST_UPLOAD_PIECE, 1, MOST_UPLOAD_PIECES);
  const size_t piece_bytes = round_up(divide_up(bytes, pieces), TASK_BYTES);
  pipeline_status_t status = PIPELINE_OK;
  for (size_t done = 0; done < bytes && !status; done += piece_bytes) {
    const copy_t copy = {room + done, (const char *)from + done,
                         min_int(piece_bytes, bytes - done)};
    workers_run(copy.bytes < LEAST_SHARED_COPY ? NULL : area->copiers, copy_task, &copy,
                divide_up(copy.bytes, TASK_BYTES));
    status = ops->upload(stream, (char *)to + done, copy.to, copy.bytes, error);
  }
  return status;
}

pipeline_status_t staging_download(staging_t *staging, device_stream_t *stream, const void *from,
                                   size_t bytes, arena_t *arena, char **out,
                                   pipeline_error_t *error) {
  const device_ops_t *ops = staging->area->device->ops;
  *out = take_room(staging, &staging->downloads, bytes);
  if (*out) return ops->download_locked(stream, *out, from, bytes, error);
  *out = arena_take(arena, bytes);
  return *out ? device_copy_in_slices(ops->download, stream, *out, from, bytes, error)
              : error_no_memory(error);
}
