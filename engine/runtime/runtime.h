/* All that a process has of one device. It is created at first use, and lasts until shutdown. */
#ifndef TARN_ENGINE_RUNTIME_RUNTIME_H
#define TARN_ENGINE_RUNTIME_RUNTIME_H

#include <stdatomic.h>

#include "engine/runtime/housekeeper.h"
#include "engine/runtime/lanes.h"

typedef struct runtime {
  LIST_ENTRY(runtime) link;
  atomic_size_t users;
  device_t *device;
  backend_t *backend;
  pool_t *pool;
  lanes_t lanes;
  bool staged;                /* Its lanes have been given staging areas. */
  device_stream_t *transfers; /* For weights, so that they move while lanes compute. */
  host_cache_t host_cache;
  housekeeper_t housekeeper;

  pthread_mutex_t load_lock;     /* Held while a model is compiled, so that it is compiled once. */
  pthread_mutex_t compiled_lock; /* For the list, and each compiled model's references and users. */
  LIST_HEAD(, compiled_model) compiled_models;
} runtime_t;

/* `device` is a name that device_choose takes. The caller releases `*out`. */
pipeline_status_t runtime_get(const char *device, runtime_t **out, pipeline_error_t *error);
/* The same, for a user that will run work on the lanes. It is slow the first time, since it
 * page-locks their staging areas. */
pipeline_status_t runtime_get_for_work(const char *device, runtime_t **out,
                                       pipeline_error_t *error);
runtime_t *runtime_retain(runtime_t *runtime);
void runtime_release(runtime_t *runtime);

/* Gives back idle memory and the host cache; the staging areas too if it has no other user. */
void runtime_trim(runtime_t *runtime);

/* Destroys every runtime, or none if one is in use. */
pipeline_status_t runtime_shutdown(bool reset_devices, pipeline_error_t *error);

#endif
