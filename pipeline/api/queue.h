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

/* Creates a queue, which borrows `pipeline`. No thread starts until a request is submitted. */
pipeline_status_t queue_create(pipeline_t *pipeline, const pipeline_options_t *options,
                               queue_t **out, pipeline_error_t *error);
/* Frees a queue, or does nothing for NULL. Its threads must have finished with it. */
void queue_destroy(queue_t *queue);

/* Refuses new requests, and destroys the pipeline with handle_destroy once the earlier ones are
 * answered. It waits for that, except when called from a callback: then the watcher does it
 * later. */
void queue_close(queue_t *queue);
/* Waits until every pipeline that was released from a callback has been destroyed. Called from a
 * callback, it returns at once. */
void queues_await_closing(void);

typedef struct queue_load {
  size_t waiting;
  size_t running;
} queue_load_t;

queue_load_t queue_load(queue_t *queue);

#endif
