/* A device's JPEG decoders, which its pipelines share. They start at first need. The memory that
 * the driver gives them is charged to the pool as an evictable region, so they stop as a model's
 * weights leave: when the memory is needed, or has been idle too long. A trim stops them too. */
#ifndef TARN_PIPELINE_IMAGE_DEVICE_DECODERS_H
#define TARN_PIPELINE_IMAGE_DEVICE_DECODERS_H

#include "engine/runtime/runtime.h"
#include "pipeline/image/device/jpeg_library.h"

/* The images that have been given a place and are not yet decoded; see placement.h. */
typedef struct decode_load {
  int64_t device_pixels;
  int device_count;
  int host_count;
} decode_load_t;

typedef struct decoders {
  /* Guarded by a lock for all devices. */
  LIST_ENTRY(decoders) link;
  size_t references;

  runtime_t *runtime;
  const jpeg_library_t *library; /* NULL if the device has none. */
  int cores;
  pool_account_t *account;
  /* It is held while they start or decode, and they stop only when it is evicted. */
  pool_region_t *region;
  pthread_mutex_t preparing; /* Held to start them, and to change the region's claim. */

  /* `lock` guards the rest. */
  pthread_mutex_t lock;
  jpeg_context_t *context; /* NULL unless they are running. */
  bool is_unavailable;     /* Whether the library's last start failed. */
  bool is_starting;        /* Whether `starter` is still at work. */
  bool has_starter;        /* Whether it is still to be joined. */
  pthread_t starter;
  int64_t missed_pixels; /* Of the images that they could have decoded since they stopped. */
  int setbacks;          /* Times that memory has been too short for them. */
  bool is_taken[JPEG_DECODERS];
  struct turns waiting; /* For a decoder. */
  decode_load_t load;
} decoders_t;

/* Finds or creates the runtime's decoders, without starting them. The caller keeps the runtime
 * until it has released `*out`. */
pipeline_status_t decoders_get(runtime_t *runtime, decoders_t **out, pipeline_error_t *error);
/* Accepts NULL. */
void decoders_release(decoders_t *decoders);
/* Stops the runtime's decoders, unless a request is using them. */
void decoders_trim(runtime_t *runtime);

/* The most that the driver takes for decoders with engines, once they have had such an image. */
size_t decoders_engine_bytes(int64_t pixels);

/* Counts an image that stopped decoders could have decoded. Once there have been enough to repay
 * it, they start in the background. The caller holds `lock`. */
void decoders_note_missed(decoders_t *decoders, int64_t pixels);
/* Starts them on this thread unless they are running, waiting for memory if need be. */
pipeline_status_t decoders_start(decoders_t *decoders, seat_t *seat, bool *has_engines,
                                 pipeline_error_t *error);
/* Does the job and waits for it. `*is_done` is false if the library refuses it, or if they have
 * stopped and not `may_start`. */
pipeline_status_t decoders_run(decoders_t *decoders, seat_t *seat, const jpeg_job_t *job,
                               bool may_start, bool *is_done, pipeline_error_t *error);

#endif
