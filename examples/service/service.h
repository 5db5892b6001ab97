/* An HTTP service around one pipeline; docs/service.md describes it.
 *
 * One thread, libmicrohttpd's, moves all the bytes. When an image has arrived it suspends that
 * connection and submits the request, and Tarn's callback resumes it. A second thread watches for
 * clients that leave meanwhile. The main thread takes signals.
 */
#ifndef TARN_EXAMPLES_SERVICE_H
#define TARN_EXAMPLES_SERVICE_H

#include <microhttpd.h>
#include <netinet/in.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/queue.h>
#include <tarn/pipeline.h>

typedef struct settings {
  const char *config;
  pipeline_options_t pipeline;
  struct sockaddr_in address;
  uint64_t body_limit;
  unsigned connection_limit;
  unsigned timeout_seconds;
} settings_t;

/* A client that is waiting for the answer to a submitted request. */
typedef struct client {
  int socket;
  uint64_t request;
  bool has_left;
  LIST_ENTRY(client) link;
} client_t;

typedef struct lookout {
  pipeline_t *pipeline;
  pthread_t thread;
  pthread_mutex_t lock; /* For what follows, and for the clients in the list. */
  pthread_cond_t changed;
  LIST_HEAD(, client) clients;
  bool is_stopping;
} lookout_t;

enum { HTTP_CODE_LIMIT = 600 };

typedef struct service {
  settings_t settings;
  pipeline_t *pipeline;
  lookout_t lookout;
  atomic_bool has_unfit_config; /* A reload brought inputs that a request cannot give. */
  atomic_bool is_draining;
  atomic_bool is_closed; /* The drain is over, and nothing more is submitted. */
  atomic_bool has_lost_device;
  atomic_uint open_requests; /* From a request's headers until its answer has been sent. */
  atomic_uint suspended;
  atomic_ulong responses[HTTP_CODE_LIMIT];
} service_t;

/* Exits after --help, and after saying what is wrong. */
settings_t settings_read(int argc, char **argv);

/* The lookout cancels the requests of clients that have left. Starting exits if it fails. */
void lookout_start(lookout_t *lookout, pipeline_t *pipeline);
void lookout_stop(lookout_t *lookout);
/* Between these two calls the lookout uses `client` and its socket, and nothing else may. */
void lookout_add(lookout_t *lookout, client_t *client);
void lookout_remove(lookout_t *lookout, client_t *client);

/* Gives NULL after saying why. */
struct MHD_Daemon *http_start(service_t *service);

/* Each queues an answer and counts it. MHD_NO, for want of memory, closes the connection. */
enum MHD_Result reply(service_t *service, struct MHD_Connection *connection, unsigned code,
                      const char *json);
enum MHD_Result reply_error(service_t *service, struct MHD_Connection *connection, unsigned code,
                            const char *message);
enum MHD_Result reply_failure(service_t *service, struct MHD_Connection *connection,
                              const pipeline_error_t *error);
enum MHD_Result reply_wrong_method(service_t *service, struct MHD_Connection *connection,
                                   const char *allowed);
enum MHD_Result reply_metrics(service_t *service, struct MHD_Connection *connection);

#endif
