/* A service's submitted requests, and the threads that answer them.
 *
 * Runners take requests in the order of ticket_turn, answer each as a direct call would, and call
 * its callback. One more thread, the watcher, answers the requests that time out or are cancelled
 * while they wait, which would otherwise hear of it only when a runner came free. Threads start
 * when there is work for them and end soon after, so an idle pipeline has none.
 *
 * A request of a sequence is *held* until the one before it has started, so runners never all wait
 * for one that has no runner. Its outcome is *parked* until that one's callback has returned, and
 * is then given by the same thread. */
#ifndef TARN_PIPELINE_API_QUEUE_H
#define TARN_PIPELINE_API_QUEUE_H

#include "pipeline/api/service.h"

typedef struct queue queue_t;

/* Creates a queue, which borrows `service`. With `fills_batches` it has more runners by default,
 * since a batch can hold only requests that are running. */
pipeline_status_t queue_create(service_t *service, const service_options_t *options,
                               bool fills_batches, queue_t **out, pipeline_error_t *error);
/* Frees a queue that has no threads, or does nothing for NULL. */
void queue_destroy(queue_t *queue);

/* These do the work of pipeline_submit and pipeline_cancel. */
pipeline_status_t queue_submit(queue_t *queue, const pipeline_request_t *request,
                               pipeline_callback_t *callback, void *context, uint64_t *id,
                               pipeline_error_t *error);
size_t queue_cancel(queue_t *queue, uint64_t id);

/* Refuses new requests, and destroys the service once the earlier ones are answered. It waits for
 * that, except when called from a callback: then the queue's last thread does it later. */
void queue_close(queue_t *queue);
/* Waits until every service that was released from a callback has been destroyed. Called from a
 * callback, it returns at once. */
void queues_await_closing(void);

/* How many requests wait for a runner. */
size_t queue_length(queue_t *queue);

#endif
