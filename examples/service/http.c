/* A request's way from its headers to its answer. */
#include <ctype.h>
#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <time.h>
#include <unistd.h>

#include "service.h"

typedef struct exchange {
  service_t *service;
  struct MHD_Connection *connection;
  double upload_deadline;
  char *body;
  size_t capacity;
  size_t received; /* Past the limit, bytes are counted and not kept. */
  client_t client;
  bool is_watched; /* The lookout has `client`. */
  /* The callback sets one of these while the connection is suspended. */
  pipeline_result_t *result;
  pipeline_error_t error;
} exchange_t;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static const char *header(const exchange_t *exchange, const char *name) {
  const char *value = MHD_lookup_connection_value(exchange->connection, MHD_HEADER_KIND, name);
  return value ? value : "";
}

static enum MHD_Result refuse_body(const exchange_t *exchange) {
  char message[80];
  snprintf(message, sizeof message, "the body is over the limit of %llu bytes",
           (unsigned long long)exchange->service->settings.body_limit);
  return reply_error(exchange->service, exchange->connection, MHD_HTTP_CONTENT_TOO_LARGE, message);
}

/* Memory follows what has arrived, not what was announced. libmicrohttpd cannot answer in the
 * middle of a body, so an upload that outlasts its time is cut off. */
static enum MHD_Result receive(exchange_t *exchange, const char *data, size_t bytes) {
  size_t limit = exchange->service->settings.body_limit, start = exchange->received;
  if (now() > exchange->upload_deadline) return MHD_NO;
  exchange->received += bytes;
  if (exchange->received > limit) return MHD_YES;
  if (exchange->received > exchange->capacity) {
    exchange->capacity = exchange->received < limit / 2 ? 2 * exchange->received : limit;
    char *grown = realloc(exchange->body, exchange->capacity);
    if (!grown) return MHD_NO;
    exchange->body = grown;
  }
  memcpy(exchange->body + start, data, bytes);
  return MHD_YES;
}

static void on_outcome(pipeline_result_t *result, const pipeline_error_t *error, void *context) {
  exchange_t *exchange = context;
  service_t *service = exchange->service;
  exchange->result = result;
  if (error) exchange->error = *error;
  /* Only a new process recovers, so this one makes way for it. */
  if (error && error->status == PIPELINE_DEVICE_LOST) {
    service->has_lost_device = true;
    kill(getpid(), SIGTERM);
  }
  MHD_resume_connection(exchange->connection);
  service->suspended--;
}

/* It suspends first, because the callback may run before pipeline_submit returns. */
static void submit(exchange_t *exchange) {
  service_t *service = exchange->service;
  const pipeline_input_t image = {
      .size = sizeof image, .data = exchange->body, .bytes = exchange->received};
  const pipeline_request_t request = {.size = sizeof request,
                                      .inputs = &image,
                                      .input_count = 1,
                                      .timeout_seconds = service->settings.timeout_seconds};
  pipeline_error_t error;
  client_t *client = &exchange->client;
  client->socket =
      MHD_get_connection_info(exchange->connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
  MHD_suspend_connection(exchange->connection);
  if (pipeline_submit(service->pipeline, &request, on_outcome, exchange, &client->request,
                      &error)) {
    on_outcome(NULL, &error, exchange);
    return;
  }
  /* The callback may have run by now, but only this thread ends an exchange. */
  exchange->is_watched = true;
  lookout_add(&service->lookout, client);
}

static void stop_watching(exchange_t *exchange) {
  if (exchange->is_watched) lookout_remove(&exchange->service->lookout, &exchange->client);
  exchange->is_watched = false;
}

/* Stops at the first query parameter that is shaped like STEP.SETTING, and gives its name. */
static enum MHD_Result find_setting(void *found, enum MHD_ValueKind kind, const char *name,
                                    const char *value) {
  (void)kind, (void)value;
  const char *dot = strchr(name, '.');
  if (!dot || dot == name || !isalpha((unsigned char)dot[1]) || strchr(dot + 1, '.')) {
    return MHD_YES;
  }
  *(const char **)found = name;
  return MHD_NO;
}

/* A client that sends a setting would take an answer for one that was computed with it. */
static enum MHD_Result refuse_setting(const exchange_t *exchange, const char *name) {
  char message[200];
  snprintf(message, sizeof message,
           "the query parameter '%.80s' looks like STEP.SETTING, but this service takes settings "
           "only from its config",
           name);
  for (char *c = message; *c; c++) {
    if (!isprint((unsigned char)*c)) *c = '?'; /* JSON has no way to give bytes. */
  }
  return reply_error(exchange->service, exchange->connection, MHD_HTTP_BAD_REQUEST, message);
}

/* Called when the body is whole, and again when the connection has been resumed. */
static enum MHD_Result answer_run(exchange_t *exchange) {
  service_t *service = exchange->service;
  struct MHD_Connection *connection = exchange->connection;
  stop_watching(exchange);
  if (exchange->client.has_left) return MHD_NO;
  if (exchange->result) {
    return reply(service, connection, MHD_HTTP_OK, pipeline_result_json(exchange->result));
  }
  if (exchange->error.status) return reply_failure(service, connection, &exchange->error);
  if (strncasecmp(header(exchange, "Content-Type"), "multipart/", strlen("multipart/")) == 0) {
    return reply_error(service, connection, MHD_HTTP_UNSUPPORTED_MEDIA_TYPE,
                       "send the image as the body, not in a form: curl --data-binary @FILE");
  }
  const char *setting = NULL;
  MHD_get_connection_values(connection, MHD_GET_ARGUMENT_KIND, find_setting, &setting);
  if (setting) return refuse_setting(exchange, setting);
  /* Counted before the flag is read, so a drain either sees this request or turns it away. */
  service->suspended++;
  if (service->is_closed) {
    service->suspended--;
    return reply_error(service, connection, MHD_HTTP_SERVICE_UNAVAILABLE, "draining");
  }
  submit(exchange);
  return MHD_YES;
}

static enum MHD_Result route(exchange_t *exchange, const char *path, const char *method) {
  service_t *service = exchange->service;
  struct MHD_Connection *connection = exchange->connection;
  bool is_run = strcmp(path, "/run") == 0, is_metrics = strcmp(path, "/metrics") == 0;
  if (exchange->received > service->settings.body_limit) return refuse_body(exchange);
  if (is_run && strcmp(method, "POST") == 0) return answer_run(exchange);
  if (is_run) return reply_wrong_method(service, connection, "POST");
  if (!is_metrics && strcmp(path, "/healthz") != 0) {
    return reply_error(service, connection, MHD_HTTP_NOT_FOUND,
                       "the paths are /run, /metrics and /healthz");
  }
  if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0) {
    return reply_wrong_method(service, connection, "GET, HEAD");
  }
  if (is_metrics) return reply_metrics(service, connection);
  if (service->is_draining) {
    return reply_error(service, connection, MHD_HTTP_SERVICE_UNAVAILABLE, "draining");
  }
  if (service->has_unfit_config) {
    return reply_error(service, connection, MHD_HTTP_SERVICE_UNAVAILABLE,
                       "the config's inputs are not one image");
  }
  return reply(service, connection, MHD_HTTP_OK, "{\"status\": \"ok\"}");
}

static enum MHD_Result begin(service_t *service, struct MHD_Connection *connection, void **state) {
  exchange_t *exchange = *state = calloc(1, sizeof *exchange);
  if (!exchange) return MHD_NO;
  exchange->service = service;
  exchange->connection = connection;
  exchange->upload_deadline = now() + service->settings.timeout_seconds;
  service->open_requests++;
  uint64_t announced = strtoull(header(exchange, "Content-Length"), NULL, 10);
  return announced > service->settings.body_limit ? refuse_body(exchange) : MHD_YES;
}

static enum MHD_Result on_request(void *service, struct MHD_Connection *connection,
                                  const char *path, const char *method, const char *version,
                                  const char *data, size_t *unread, void **state) {
  (void)version;
  if (!*state) return begin(service, connection, state);
  size_t bytes = *unread;
  *unread = 0;
  return bytes ? receive(*state, data, bytes) : route(*state, path, method);
}

/* Never called for a suspended connection, so the body outlives Tarn's use of it. */
static void on_end(void *context, struct MHD_Connection *connection, void **state,
                   enum MHD_RequestTerminationCode reason) {
  (void)connection, (void)reason;
  service_t *service = context;
  exchange_t *exchange = *state;
  if (!exchange) return;
  stop_watching(exchange);
  pipeline_result_release(exchange->result);
  free(exchange->body);
  free(exchange);
  service->open_requests--;
}

struct MHD_Daemon *http_start(service_t *service) {
  const settings_t *settings = &service->settings;
  unsigned flags = MHD_USE_POLL_INTERNAL_THREAD | MHD_ALLOW_SUSPEND_RESUME;
  struct MHD_OptionItem options[] = {
      {MHD_OPTION_SOCK_ADDR, 0, (void *)&settings->address},
      {MHD_OPTION_CONNECTION_LIMIT, settings->connection_limit, NULL},
      {MHD_OPTION_CONNECTION_TIMEOUT, settings->timeout_seconds, NULL},
      {MHD_OPTION_NOTIFY_COMPLETED, (intptr_t)on_end, service},
      {MHD_OPTION_END, 0, NULL},
  };
  uint16_t port = ntohs(settings->address.sin_port);
  struct MHD_Daemon *daemon = MHD_start_daemon(flags, port, NULL, NULL, on_request, service,
                                               MHD_OPTION_ARRAY, options, MHD_OPTION_END);
  if (!daemon) warn("cannot listen on port %u", port);
  return daemon;
}
