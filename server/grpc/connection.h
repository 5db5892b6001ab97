/* One client's HTTP/2 session, and the calls on its streams. It takes bytes and gives bytes, and
 * knows nothing of sockets. One thread uses it. */
#ifndef TARN_SERVER_GRPC_CONNECTION_H
#define TARN_SERVER_GRPC_CONNECTION_H

#include "server/grpc/messages.h"

typedef struct connection connection_t;

/* An rpc on its way through a stream. */
typedef struct job {
  rpc_t rpc;   /* First, so that a call can be cast to its job. */
  void *owner; /* The connection's. It must outlast the connection's jobs. */
  const struct job_hooks *hooks;
  struct stream *stream; /* NULL once the client has left. */
  STAILQ_ENTRY(job) in_stream;
  STAILQ_ENTRY(job) in_owner; /* For `hand_back` to use. */
  bool is_done;
  size_t sent;
} job_t;

/* How jobs get back to their connection's thread. Both are called on any thread. */
typedef struct job_hooks {
  /* The job's reply is being written. The owner may call job_announce until it delivers the job. */
  void (*foretell)(job_t *job);
  /* The job's call has finished. The owner must call job_deliver later. */
  void (*hand_back)(job_t *job);
} job_hooks_t;

/* It borrows `hooks`, which must outlast its jobs. NULL when out of memory. */
connection_t *connection_create(const job_hooks_t *hooks, void *owner, void *context);
/* Cancels its calls. Their jobs are still handed back. */
void connection_destroy(connection_t *connection);

/* Takes the client's bytes. False if the connection must be closed. */
bool connection_receive(connection_t *connection, const void *data, size_t bytes);
/* Gives the next bytes to send, which last until the next call: their count, 0 if there are none
 * for now, or -1 if the connection must be closed. */
ssize_t connection_output(connection_t *connection, const uint8_t **data);
/* Whether all is said, so that it can be closed. */
bool connection_is_over(connection_t *connection);

/* Ends what has outlasted the time-out, and says goodbye if the server is draining. Call it often.
 * An idle connection is told goodbye too, and this is false if it has still not gone. */
bool connection_tend(connection_t *connection, double now);

/* Queues the headers of an unfinished job's stream, which say nothing of its outcome, so that the
 * client wakes while the reply is written. Gives the connection's `context`, or NULL if the client
 * has left. */
void *job_announce(job_t *job);
/* Queues a finished job's reply, and gives its connection's `context`. If the client has left it
 * frees the job, and gives NULL. */
void *job_deliver(job_t *job);

#endif
