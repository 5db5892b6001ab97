/* A runtime is all that a process has of one device: the pool, the seats and lanes, the host cache
 * and the compiled models. Every pipeline on the device shares it, so that one budget covers them
 * all. It is created at first use, and lasts until runtime_shutdown even if it has no users. */
#ifndef TARN_ENGINE_RUNTIME_RUNTIME_H
#define TARN_ENGINE_RUNTIME_RUNTIME_H

#include <stdatomic.h>

#include "engine/runtime/housekeeper.h"
#include "engine/runtime/seats.h"

typedef struct runtime {
  LIST_ENTRY(runtime) link;
  atomic_size_t users;
  device_t *device;
  backend_t *backend;
  pool_t *pool;
  seats_t seats;
  bool staged; /* Whether the staging area has been made. */
  /* The stream that copies weights, so that they move while lanes compute. */
  device_stream_t *transfers;
  device_stream_t *saves; /* The stream that copies weights to the host cache. */
  host_cache_t host_cache;
  housekeeper_t housekeeper;

  pthread_mutex_t load_lock; /* Held while a model is compiled, so that it is compiled once. */
  /* Guards `compiled_models`, and each compiled model's references and users. */
  pthread_mutex_t compiled_lock;
  LIST_HEAD(, compiled_model) compiled_models;
} runtime_t;

/* Finds or creates the runtime of `device`, a name that device_choose takes. On success the caller
 * releases `*out`. */
pipeline_status_t runtime_get(const char *device, runtime_t **out, pipeline_error_t *error);
/* Calls runtime_get for a user that will run work. On a GPU it is slow the first time,
 * since it page-locks the staging area. */
pipeline_status_t runtime_get_for_work(const char *device, runtime_t **out,
                                       pipeline_error_t *error);
runtime_t *runtime_retain(runtime_t *runtime);
void runtime_release(runtime_t *runtime);

/* Frees the pool's idle memory, the host cache's copies and the spare seats. If the caller is the
 * runtime's only user, frees the staging area too. */
void runtime_trim(runtime_t *runtime);

/* Destroys every runtime. If any has a user, destroys none and fails with PIPELINE_BUSY. */
pipeline_status_t runtime_shutdown(bool reset_devices, pipeline_error_t *error);

#endif
