#include "tests/support/jpeg_stand_in.h"

#include <math.h>

#include "base/memory.h"
#include "pipeline/api/handle.h"
#include "pipeline/image/device/decoders.h"

static jpeg_stand_in_t *current;
static device_t *current_device;
static jpeg_context_t only_context;
static atomic_bool in_use[JPEG_DECODERS];

static pipeline_status_t open_context(device_t *device, device_stream_t *stream,
                                      jpeg_context_t **out, pipeline_error_t *error) {
  (void)stream;
  if (current->is_missing) return error_set(error, PIPELINE_UNSUPPORTED, "the stand-in is missing");
  current_device = device;
  only_context.has_engines = current->has_engines;
  *out = &only_context;
  __atomic_add_fetch(&current->open_contexts, 1, __ATOMIC_RELAXED);
  return PIPELINE_OK;
}

static void close_context(jpeg_context_t *context) {
  (void)context;
  __atomic_sub_fetch(&current->open_contexts, 1, __ATOMIC_RELAXED);
}

static bool start_job(jpeg_context_t *context, int decoder, const jpeg_job_t *job) {
  (void)context;
  __atomic_add_fetch(&current->jobs, 1, __ATOMIC_RELAXED);
  __atomic_add_fetch(&current->clashes, atomic_exchange(&in_use[decoder], true), __ATOMIC_RELAXED);
  if (current->refuses) return false;
  const ticket_t ticket = {.deadline = INFINITY};
  decoding_t decoding;
  decoding_begin(&decoding, &ticket);
  bitmap_t stored = {0};
  int orientation = 0;
  if (!decode_jpeg(&decoding, job->jpeg->data, job->jpeg->bytes, &stored, &orientation, NULL)) {
    current_device->ops->upload(job->stream, job->rgb, stored.rgb, bitmap_bytes(&stored), NULL);
    current_device->ops->stream_wait(job->stream, NULL);
  }
  memory_free(stored.rgb);
  decoding_end(&decoding);
  return true;
}

static void finish_job(jpeg_context_t *context, int decoder) {
  (void)context;
  in_use[decoder] = false;
}

void use_jpeg_stand_in(pipeline_t *pipeline, jpeg_stand_in_t *state) {
  static const jpeg_library_t library = {open_context, close_context, start_job, finish_job};
  current = state;
  pipeline->decoders->library = &library;
}
