#include <jansson.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "service.h"

static unsigned code_of(pipeline_status_t status) {
  switch (status) {
    case PIPELINE_BAD_INPUT:
      return MHD_HTTP_BAD_REQUEST;
    case PIPELINE_OVER_QUOTA:
    case PIPELINE_OVER_BUDGET:
    case PIPELINE_UNSUPPORTED:
      return MHD_HTTP_UNPROCESSABLE_CONTENT;
    case PIPELINE_BUSY:
    case PIPELINE_OUT_OF_MEMORY:
    case PIPELINE_CANCELLED:
    case PIPELINE_DEVICE_LOST:
      return MHD_HTTP_SERVICE_UNAVAILABLE;
    case PIPELINE_TIMED_OUT:
      return MHD_HTTP_GATEWAY_TIMEOUT;
    default:
      return MHD_HTTP_INTERNAL_SERVER_ERROR;
  }
}

static struct MHD_Response *response_of(const char *text, const char *type) {
  if (!text) return NULL;
  struct MHD_Response *response =
      MHD_create_response_from_buffer(strlen(text), (void *)text, MHD_RESPMEM_MUST_COPY);
  if (response) MHD_add_response_header(response, "Content-Type", type);
  return response;
}

static struct MHD_Response *error_response(const char *message) {
  json_t *object = json_pack("{s:s}", "error", message);
  char *text = json_dumps(object, 0);
  struct MHD_Response *response = response_of(text, "application/json");
  free(text);
  json_decref(object);
  return response;
}

static enum MHD_Result send_response(service_t *service, struct MHD_Connection *connection,
                                     unsigned code, struct MHD_Response *response) {
  if (!response) return MHD_NO;
  if (code == MHD_HTTP_SERVICE_UNAVAILABLE) MHD_add_response_header(response, "Retry-After", "1");
  if (service->is_draining) MHD_add_response_header(response, "Connection", "close");
  enum MHD_Result queued = MHD_queue_response(connection, code, response);
  MHD_destroy_response(response);
  service->responses[code]++;
  return queued;
}

enum MHD_Result reply(service_t *service, struct MHD_Connection *connection, unsigned code,
                      const char *json) {
  return send_response(service, connection, code, response_of(json, "application/json"));
}

enum MHD_Result reply_error(service_t *service, struct MHD_Connection *connection, unsigned code,
                            const char *message) {
  return send_response(service, connection, code, error_response(message));
}

enum MHD_Result reply_failure(service_t *service, struct MHD_Connection *connection,
                              const pipeline_error_t *error) {
  return reply_error(service, connection, code_of(error->status), error->message);
}

enum MHD_Result reply_wrong_method(service_t *service, struct MHD_Connection *connection,
                                   const char *allowed) {
  struct MHD_Response *response = error_response("this path does not take that method");
  if (response) MHD_add_response_header(response, "Allow", allowed);
  return send_response(service, connection, MHD_HTTP_METHOD_NOT_ALLOWED, response);
}

static void write_own_metrics(service_t *service, FILE *out) {
  fprintf(out,
          "# HELP service_open_requests Requests being received, run or answered.\n"
          "# TYPE service_open_requests gauge\n"
          "service_open_requests %u\n"
          "# HELP service_responses_total Answers, by HTTP status.\n"
          "# TYPE service_responses_total counter\n",
          service->open_requests);
  for (int code = 0; code < HTTP_CODE_LIMIT; code++) {
    unsigned long count = service->responses[code];
    if (count) fprintf(out, "service_responses_total{code=\"%d\"} %lu\n", code, count);
  }
}

enum MHD_Result reply_metrics(service_t *service, struct MHD_Connection *connection) {
  pipeline_result_t *report = NULL;
  pipeline_error_t error;
  if (pipeline_metrics(&service->pipeline, 1, &report, &error) != PIPELINE_OK) {
    return reply_failure(service, connection, &error);
  }
  char *text = NULL;
  size_t length = 0;
  struct MHD_Response *response = NULL;
  FILE *out = open_memstream(&text, &length);
  if (out) {
    fputs(pipeline_result_text(pipeline_result_outputs(report)), out);
    write_own_metrics(service, out);
    if (fclose(out) == 0) response = response_of(text, "text/plain; version=0.0.4; charset=utf-8");
  }
  free(text);
  pipeline_result_release(report);
  return send_response(service, connection, MHD_HTTP_OK, response);
}
