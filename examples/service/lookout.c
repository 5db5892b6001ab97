/* Cancels the requests of clients that have left. libmicrohttpd does not watch the socket of a
 * suspended connection, so this thread does. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE /* For POLLRDHUP. */
#endif

#include <err.h>
#include <poll.h>
#include <string.h>
#include <time.h>

#include "service.h"

/* A client that has closed only its sending side cannot be told from one that has left, and
 * libmicrohttpd does not answer it either. */
static void look_at(lookout_t *lookout, client_t *client) {
  struct pollfd state = {.fd = client->socket, .events = POLLRDHUP};
  if (client->has_left || poll(&state, 1, 0) != 1) return;
  client->has_left = true;
  pipeline_cancel(lookout->pipeline, client->request);
}

static void *keep_looking(void *context) {
  const struct timespec tick = {.tv_nsec = 20 * 1000 * 1000};
  lookout_t *lookout = context;
  pthread_mutex_lock(&lookout->lock);
  while (!lookout->is_stopping) {
    if (LIST_EMPTY(&lookout->clients)) pthread_cond_wait(&lookout->changed, &lookout->lock);
    pthread_mutex_unlock(&lookout->lock);
    nanosleep(&tick, NULL);
    pthread_mutex_lock(&lookout->lock);
    client_t *client;
    LIST_FOREACH(client, &lookout->clients, link) look_at(lookout, client);
  }
  pthread_mutex_unlock(&lookout->lock);
  return NULL;
}

void lookout_start(lookout_t *lookout, pipeline_t *pipeline) {
  *lookout = (lookout_t){
      .pipeline = pipeline, .lock = PTHREAD_MUTEX_INITIALIZER, .changed = PTHREAD_COND_INITIALIZER};
  int failure = pthread_create(&lookout->thread, NULL, keep_looking, lookout);
  if (failure) errx(2, "cannot start a thread: %s", strerror(failure));
}

void lookout_stop(lookout_t *lookout) {
  pthread_mutex_lock(&lookout->lock);
  lookout->is_stopping = true;
  pthread_cond_signal(&lookout->changed);
  pthread_mutex_unlock(&lookout->lock);
  pthread_join(lookout->thread, NULL);
}

void lookout_add(lookout_t *lookout, client_t *client) {
  pthread_mutex_lock(&lookout->lock);
  LIST_INSERT_HEAD(&lookout->clients, client, link);
  pthread_cond_signal(&lookout->changed);
  pthread_mutex_unlock(&lookout->lock);
}

void lookout_remove(lookout_t *lookout, client_t *client) {
  pthread_mutex_lock(&lookout->lock);
  LIST_REMOVE(client, link);
  pthread_mutex_unlock(&lookout->lock);
}
