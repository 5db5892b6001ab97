/* A pipeline's submitted requests, and the threads that answer them.
 *
 * Runners take requests in order of arrival, run each as pipeline_run would, and call its callback.
 * There are more of them than lanes, so that some decode while others keep the device busy. One
 * more thread, the watcher, answers the requests that time out or are cancelled while they wait,
 * which would otherwise hear of it only when a runner came free. It is also the last to end. */
#ifndef TARN_PIPELINE_API_QUEUE_H
#define TARN_PIPELINE_API_QUEUE_H

#include "base/error.h"

typedef struct queue queue_t;

/* It starts no thread until there is a request. */
pipeline_status_t queue_create(pipeline_t *pipeline, const pipeline_options_t *options,
                               queue_t **out, pipeline_error_t *error);
/* It must have no threads. */
void queue_destroy(queue_t *queue);

/* Refuses new requests, and calls handle_destroy once the earlier ones are answered: before it
 * returns, unless it is called from a callback. */
void queue_close(queue_t *queue);
/* Waits for the queues that were closed from callbacks, unless it is called from one. */
void queues_await_closing(void);

typedef struct queue_load {
  size_t waiting;
  size_t running;
} queue_load_t;

queue_load_t queue_load(queue_t *queue);

#endif
