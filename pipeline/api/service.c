#include "pipeline/api/service.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/log.h"
#include "base/numbers.h"
#include "base/process.h"
#include "base/text.h"
#include "pipeline/api/arguments.h"
#include "pipeline/api/queue.h"
#include "pipeline/api/result.h"

void service_init(service_t *service, service_answer_t *answer,
                  void (*destroy)(service_t *service)) {
  service->answer = answer;
  service->destroy = destroy;
  service->references = 1;
  service->priority = PRIORITY_NORMAL;
  forecast_init(&service->forecast);
  counters_init(&service->counters);
}

/* Leaves `*out` as it is for PIPELINE_PRIORITY_DEFAULT. */
static bool read_priority(pipeline_priority_t given, priority_t *out) {
  if ((unsigned)given > PIPELINE_PRIORITY_HIGH) return false;
  if (given) *out = given - PIPELINE_PRIORITY_LOW;
  return true;
}

pipeline_status_t service_start(service_t *service, const char *name, runtime_t *runtime,
                                const service_options_t *options, bool batches,
                                pipeline_error_t *error) {
  priority_t priority = service->priority;
  if (!read_priority(options->priority, &priority)) {
    return error_set(error, PIPELINE_BAD_CONFIG, "the options have an unknown 'priority'");
  }
  service->priority = priority;
  service->refuse_late |= options->refuse_late;
  service->seats = &runtime->seats;
  service->counters.runtime = runtime;
  text_append_line(service->counters.name, sizeof service->counters.name, name);
  snprintf(service->share_name, sizeof service->share_name, "%s on the device",
           service->counters.name);
  service->share.name = service->share_name;
  return queue_create(service, options, batches && runtime->device->id.kind != DEVICE_HOST,
                      &service->queue, error);
}

void service_clear(service_t *service) {
  queue_destroy(service->queue);
  sequences_destroy(service->sequences);
  counters_clear(&service->counters);
  forecast_clear(&service->forecast);
}

void service_release(service_t *service) {
  if (!process_is_inherited() && !--service->references) queue_close(service->queue);
}

/* ---- One request ----------------------------------------------------------------------------- */

pipeline_status_t visit_begin(service_t *service, const pipeline_request_t *given, visit_t *out,
                              pipeline_error_t *error) {
  *out = (visit_t){service};
  const pipeline_status_t status = admit_request(given, &out->request, &out->ticket, error);
  if (status != PIPELINE_OK) return status;
  out->ticket.share = &service->share;
  out->ticket.priority = service->priority;
  if (!read_priority(out->request.priority, &out->ticket.priority)) {
    return error_set(error, PIPELINE_BAD_INPUT, "the request has an unknown 'priority'");
  }
  service->counters.in_flight++;
  return PIPELINE_OK;
}

pipeline_status_t visit_join_sequence(visit_t *visit, pipeline_error_t *error) {
  return sequence_join(visit->service->sequences, &visit->request, &visit->place, error);
}

pipeline_status_t visit_check_time(visit_t *visit, pipeline_error_t *error) {
  service_t *service = visit->service;
  const pipeline_status_t status =
      forecast_admit(&service->forecast, &visit->ticket, service->refuse_late, error);
  visit->forecast = status == PIPELINE_OK;
  return status;
}

void visit_queue(visit_t *visit) {
  visit->queued = true;
  visit->whole_span =
      trace_span_start(TRACE_REQUEST, visit->service->counters.name, visit->ticket.id);
  visit->queue_span = trace_span_start(TRACE_WAIT, "queued", visit->ticket.id);
}

/* Adds to a result's details what is known of any request. On failure it releases the result. */
static pipeline_status_t add_details(const visit_t *visit, pipeline_result_t **result,
                                     pipeline_error_t *error) {
  json_t **details = &(*result)->details;
  if (!*details) *details = json_object();
  json_put(details, "request", json_integer((json_int_t)visit->ticket.id));
  json_put(details, "queue_milliseconds",
           json_real((double)share_read(&visit->queue_nanoseconds) / 1e3));
  if (*details) return PIPELINE_OK;
  pipeline_result_release(*result);
  *result = NULL;
  return error_no_memory(error);
}

pipeline_status_t visit_answer(visit_t *visit, pipeline_result_t **out, pipeline_error_t *error) {
  service_t *service = visit->service;
  visit->ticket.queue_nanoseconds = &visit->queue_nanoseconds;
  if (visit->queued) {
    ticket_note_queued(&visit->ticket, monotonic_seconds() - visit->ticket.arrived);
  }
  trace_span_end(&visit->queue_span);
  visit->started = true;
  visit->outer_request = trace_serve(visit->ticket.id);
  trace_begin(TRACE_REQUEST, service->counters.name);
  pipeline_status_t status =
      seats_check(service->seats, &visit->ticket, "before it started", error);
  if (!status && visit->place.sequence) {
    status = succession_await_start(&visit->place.successor, &visit->ticket, error);
  }
  if (!status) {
    status = service->answer(service, &visit->request, &visit->ticket, &visit->place, out, error);
  }
  return status ? status : add_details(visit, out, error);
}

/* What a client causes by itself is routine for a service. */
static pipeline_log_level_t level_of(pipeline_status_t status) {
  if (status == PIPELINE_DEVICE_LOST) return PIPELINE_LOG_ERROR;
  const bool routine = status == PIPELINE_BAD_INPUT || status == PIPELINE_CANCELLED;
  return routine ? PIPELINE_LOG_INFO : PIPELINE_LOG_WARNING;
}

void visit_end(visit_t *visit, pipeline_status_t status, const pipeline_error_t *error) {
  service_t *service = visit->service;
  sequence_leave(&visit->place, status == PIPELINE_OK);
  trace_span_end(&visit->queue_span);
  if (visit->started) {
    trace_end();
    trace_serve(visit->outer_request);
  }
  trace_span_end(&visit->whole_span);
  if (visit->forecast) forecast_end(&service->forecast, &visit->ticket, status == PIPELINE_OK);
  counters_note_request(&service->counters, status, monotonic_seconds() - visit->ticket.arrived);
  if (status != PIPELINE_OK) {
    log_note(level_of(status), "%s: request %" PRIu64 " failed (%s): %s", service->counters.name,
             visit->ticket.id, pipeline_status_name(status), error->message);
  }
  log_deliver();
}

pipeline_status_t service_run(service_t *service, const pipeline_request_t *given,
                              pipeline_result_t **out, pipeline_error_t *error) {
  visit_t visit;
  pipeline_status_t status = visit_begin(service, given, &visit, error);
  if (status != PIPELINE_OK) return status;
  pipeline_error_t cause;
  if (!error) error = &cause; /* For the log. */
  status = visit_join_sequence(&visit, error);
  if (!status) status = visit_check_time(&visit, error);
  if (!status) status = visit_answer(&visit, out, error);
  visit_end(&visit, status, error);
  return status;
}
