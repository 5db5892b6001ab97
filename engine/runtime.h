/* All that a process has of one device. It is created at first use, and lasts until exit. */
#ifndef TARN_ENGINE_RUNTIME_H
#define TARN_ENGINE_RUNTIME_H

#include <sys/queue.h>

#include "engine/lanes.h"

typedef struct runtime {
  LIST_ENTRY(runtime) link;
  device_t *device;
  backend_t *backend;
  pool_t *pool;
  lanes_t lanes;

  pthread_mutex_t load_lock;    /* Held while a model is compiled, so that it is compiled once. */
  pthread_mutex_t session_lock; /* For the list and the sessions' reference counts. */
  LIST_HEAD(, session) sessions;
} runtime_t;

/* `device` is a name that device_choose takes. */
pipeline_status_t runtime_get(const char *device, runtime_t **out, pipeline_error_t *error);

#endif
