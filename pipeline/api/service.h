/* What pipelines and sessions have alike: a way in for direct and for submitted requests, a
 * standing on the device, and counters. Every request passes through visit_begin and visit_end, so
 * each is ordered, refused and reported in the same way. */
#ifndef TARN_PIPELINE_API_SERVICE_H
#define TARN_PIPELINE_API_SERVICE_H

#include "base/trace.h"
#include "pipeline/api/counters.h"
#include "pipeline/api/forecast.h"
#include "pipeline/api/sequences.h"

typedef struct service service_t;

/* Answers a request on the calling thread. `error` is never NULL. */
typedef pipeline_status_t service_answer_t(service_t *service, const pipeline_request_t *request,
                                           const ticket_t *ticket, sequence_place_t *place,
                                           pipeline_result_t **out, pipeline_error_t *error);

/* It is the first member of a pipeline or a session. */
struct service {
  service_answer_t *answer;
  void (*destroy)(
      service_t *service); /* Frees the pipeline or the session, which may be half built. */
  atomic_size_t references;
  seats_t *seats;
  struct queue *queue;
  sequences_t *sequences; /* NULL for a session. */
  share_t share;
  char share_name[sizeof(counters_t){0}.name + sizeof " on the device"];
  _Atomic(priority_t) priority; /* For requests that give none. */
  atomic_bool refuse_late;
  forecast_t forecast;
  counters_t counters;
};

/* What the options of a pipeline and of a session both say. */
typedef struct service_options {
  size_t queue_size;
  size_t threads;
  pipeline_priority_t priority;
  bool refuse_late;
} service_options_t;

/* For a zeroed service. From then on `destroy` must call service_clear. */
void service_init(service_t *service, service_answer_t *answer,
                  void (*destroy)(service_t *service));
/* Makes the service ready for requests. `batches` says whether any of its models has `batching`. */
pipeline_status_t service_start(service_t *service, const char *name, runtime_t *runtime,
                                const service_options_t *options, bool batches,
                                pipeline_error_t *error);
void service_clear(service_t *service);
/* Drops a reference. The last refuses new submissions, and destroys the service once the earlier
 * ones are answered. */
void service_release(service_t *service);

/* A request from its admission to its end. */
typedef struct visit {
  service_t *service;
  pipeline_request_t request;
  ticket_t ticket;
  sequence_place_t place;
  uint64_t queue_nanoseconds;
  bool forecast; /* Whether the forecast counts it. */
  bool queued;
  bool started;
  uint64_t outer_request; /* What the thread was serving before, which is restored at the end. */
  trace_span_t whole_span;
  trace_span_t queue_span;
} visit_t;

/* Copies the caller's struct, and starts the request's time. If that succeeds, the request counts
 * as in flight until visit_end. */
pipeline_status_t visit_begin(service_t *service, const pipeline_request_t *given, visit_t *out,
                              pipeline_error_t *error);
/* Gives the request its place in its sequence, if it has one. The visit must not move after that.
 */
pipeline_status_t visit_join_sequence(visit_t *visit, pipeline_error_t *error);
/* Fails if the request is to be refused as late. */
pipeline_status_t visit_check_time(visit_t *visit, pipeline_error_t *error);
/* Marks the request as waiting for another thread to start it. The caller may hold a lock. */
void visit_queue(visit_t *visit);
/* Answers the request on this thread, which must also be the one to call visit_end. */
pipeline_status_t visit_answer(visit_t *visit, pipeline_result_t **out, pipeline_error_t *error);
/* Leaves the request's sequence, counts its outcome, and logs a failure, for which `error` must not
 * be NULL. This calls the program's log function, so the caller must hold no lock, seat or version.
 */
void visit_end(visit_t *visit, pipeline_status_t status, const pipeline_error_t *error);

/* Admits, answers and ends a request on this thread. */
pipeline_status_t service_run(service_t *service, const pipeline_request_t *given,
                              pipeline_result_t **out, pipeline_error_t *error);

#endif
