/* A request's way from its headers to its reply. When its body is whole, the connection is
 * suspended and the call started, and the call's end resumes it. */
#include "server/http/visit.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <strings.h>
#include <sys/eventfd.h>

#include "server/common/access.h"
#include "server/common/listener.h"
#include "server/common/settings.h"
#include "server/http/exchange.h"
#include "server/http/lookout.h"

enum {
  CONNECTION_BYTES = 128 << 10, /* For a request's headers, and for each read of its body. */
  FORM_BUFFER_BYTES = 16 << 10,
};

typedef struct visit {
  exchange_t exchange; /* First, so that a call can be cast to its visit. */
  struct MHD_Connection *connection;
  int bell;
  peer_t *peer;
  struct MHD_PostProcessor *form;
  bool is_compressed;
  size_t received;
  bool has_started;
} visit_t;

static const char *header(const visit_t *visit, const char *name) {
  return MHD_lookup_connection_value(visit->connection, MHD_HEADER_KIND, name);
}

static int socket_of(struct MHD_Connection *connection) {
  return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
}

/* ---- The reply ------------------------------------------------------------------------------- */

/* The caller frees the text. It takes no memory of the call's, which may have failed for want of
 * that.
 */
static char *failure_text(const failure_t *failure) {
  json_t *object = json_pack("{ss}", "error", failure->message);
  char *text = json_dumps(object, JSON_COMPACT);
  json_decref(object);
  return text;
}

static struct MHD_Response *failure_response(const visit_t *visit) {
  const failure_t *failure = &visit->exchange.call.failure;
  char *text = failure_text(failure);
  struct MHD_Response *response =
      text ? MHD_create_response_from_buffer(strlen(text), text, MHD_RESPMEM_MUST_COPY) : NULL;
  free(text);
  if (!response) return NULL;
  MHD_add_response_header(response, "Content-Type", "application/json");
  if (failure->outcome == OUTCOME_UNAVAILABLE) {
    MHD_add_response_header(response, "Retry-After", "1");
  }
  if (failure->outcome == OUTCOME_NO_TOKEN) {
    MHD_add_response_header(response, "WWW-Authenticate", "Bearer");
  }
  if (failure->outcome == OUTCOME_WRONG_METHOD) {
    MHD_add_response_header(response, "Allow", visit->exchange.route->method);
  }
  return response;
}

static struct MHD_Response *answer_response(const exchange_t *exchange) {
  const route_t *route = exchange->route;
  const buffer_t *reply = &exchange->call.reply;
  struct MHD_Response *response = MHD_create_response_from_buffer(
      route->file ? strlen(route->file) : reply->bytes,
      route->file ? (void *)route->file : reply->data, MHD_RESPMEM_PERSISTENT);
  if (!response) return NULL;
  const char *type = route->content_type ? route->content_type : "application/json";
  if (exchange->reply_json_bytes) {
    char length[24];
    snprintf(length, sizeof length, "%zu", exchange->reply_json_bytes);
    MHD_add_response_header(response, JSON_LENGTH_HEADER, length);
    type = "application/octet-stream";
  }
  MHD_add_response_header(response, "Content-Type", type);
  if (route->file) {
    MHD_add_response_header(
        response, "Content-Security-Policy",
        "default-src 'self'; img-src 'self' blob: data:; frame-ancestors 'none'");
  }
  return response;
}

static enum MHD_Result respond(visit_t *visit) {
  const outcome_t outcome = visit->exchange.call.failure.outcome;
  lookout_watch(visit->peer, NULL);
  struct MHD_Response *response =
      outcome ? failure_response(visit) : answer_response(&visit->exchange);
  if (!response) return MHD_NO;
  MHD_add_response_header(response, "X-Content-Type-Options", "nosniff");
  if (calls_are_draining()) MHD_add_response_header(response, "Connection", "close");
  const enum MHD_Result queued =
      MHD_queue_response(visit->connection, outcome_http_code(outcome), response);
  MHD_destroy_response(response);
  return queued;
}

/* libmicrohttpd cannot reply in the middle of a body, which might never end. So this writes the
 * failure to the socket, on which nothing else is being sent, and has the connection closed. */
static enum MHD_Result interrupt(const visit_t *visit) {
  const failure_t *failure = &visit->exchange.call.failure;
  const unsigned code = outcome_http_code(failure->outcome);
  char *text = failure_text(failure);
  if (text) {
    dprintf(socket_of(visit->connection),
            "HTTP/1.1 %u %s\r\nConnection: close\r\nContent-Type: application/json\r\n"
            "Content-Length: %zu\r\n\r\n%s",
            code, MHD_get_reason_phrase_for(code), strlen(text), text);
  }
  free(text);
  lookout_linger(visit->peer);
  return MHD_NO;
}

static void on_finished(call_t *call) {
  if (json_is_string(call->answer)) {
    buffer_add_text(&call->reply, json_string_value(call->answer));
  } else if (call->answer) {
    json_write_tree(&call->reply, call->answer);
  }
  const visit_t *visit = (visit_t *)call;
  const int bell = visit->bell; /* Once it is resumed, the visit may be freed. */
  MHD_resume_connection(visit->connection);
  eventfd_write(bell, 1);
}

/* ---- The request ----------------------------------------------------------------------------- */

static bool check_size(visit_t *visit, uint64_t bytes) {
  return bytes <= settings.max_body ||
         fail(&visit->exchange.call.failure, OUTCOME_TOO_LARGE,
              "the body is over the %" PRIu64 " bytes of --max-body", settings.max_body);
}

static enum MHD_Result on_form_data(void *context, enum MHD_ValueKind kind, const char *name,
                                    const char *file_name, const char *type, const char *encoding,
                                    const char *data, uint64_t offset, size_t bytes) {
  (void)kind, (void)type, (void)encoding;
  exchange_t *exchange = context;
  form_field_t *field = exchange->fields;
  if (!name) name = "";
  /* A part may begin with a call that brings no bytes. */
  const bool goes_on = field && text_is(field->name, name) && field->content.bytes == offset;
  if (!goes_on) field = form_add_field(exchange, name, file_name != NULL);
  return field && buffer_add(&field->content, data, bytes) ? MHD_YES : MHD_NO;
}

static enum MHD_Result on_query_value(void *context, enum MHD_ValueKind kind, const char *name,
                                      size_t name_bytes, const char *value, size_t bytes) {
  (void)kind;
  if (!name_bytes && !bytes) return MHD_YES;
  form_field_t *field = form_add_field(context, name, false);
  return field && buffer_add(&field->content, value, bytes) ? MHD_YES : MHD_NO;
}

static bool refuse_form(visit_t *visit) {
  return fail_invalid(
      &visit->exchange.call.failure,
      "the form is damaged or compressed, or is not multipart/form-data with a boundary");
}

static bool prepare_for_body(visit_t *visit) {
  static const char *const encodings[] = {"identity", "gzip", "deflate", NULL};
  exchange_t *exchange = &visit->exchange;
  const char *type = header(visit, "Content-Type");
  const char *encoding = header(visit, "Content-Encoding");
  const char *length = header(visit, "Content-Length");
  const uint64_t announced = length ? strtoull(length, NULL, 10) : 0;
  if (!check_size(visit, announced)) return false;
  if (encoding && text_position(encoding, encodings) < 0) {
    return fail_invalid(&exchange->call.failure,
                        "a body may be compressed with gzip or deflate, not '%.40s'", encoding);
  }
  visit->is_compressed = text_position(encoding, encodings) > 0;
  exchange->json_length = header(visit, JSON_LENGTH_HEADER);
  exchange->is_form = exchange->call.dialect == &run_dialect && type &&
                      strncasecmp(type, "multipart/", strlen("multipart/")) == 0;
  if (!exchange->is_form) {
    if (announced) buffer_expect(&exchange->call.body, announced);
    return true;
  }
  visit->form =
      MHD_create_post_processor(visit->connection, FORM_BUFFER_BYTES, on_form_data, exchange);
  return (visit->form && !visit->is_compressed) || refuse_form(visit);
}

/* The token is checked before the path, so that a stranger learns nothing of the paths. */
static bool admit_headers(visit_t *visit, const char *method, const char *path) {
  exchange_t *exchange = &visit->exchange;
  failure_t *failure = &exchange->call.failure;
  const provenance_t provenance = {header(visit, "Host"), header(visit, "Origin"),
                                   header(visit, "Sec-Fetch-Site"), header(visit, "Sec-Fetch-Mode"),
                                   header(visit, "User-Agent")};
  failure_t denial = {0};
  route_find(exchange, method, path);
  const bool is_open = exchange->route && exchange->route->needs_no_token;
  if (!access_check_origin(&provenance, &denial) ||
      (!is_open && !access_check_token(header(visit, "Authorization"), &denial))) {
    *failure = denial;
  }
  return !failure->outcome && prepare_for_body(visit);
}

static bool receive(visit_t *visit, const char *data, size_t bytes) {
  visit->received += bytes;
  if (!check_size(visit, visit->received)) return false;
  if (!visit->form) return buffer_add(&visit->exchange.call.body, data, bytes);
  return MHD_post_process(visit->form, data, bytes) == MHD_YES || refuse_form(visit);
}

static bool finish_body(visit_t *visit) {
  exchange_t *exchange = &visit->exchange;
  call_t *call = &exchange->call;
  if (call->failure.outcome) return false;
  const bool form_is_whole = !visit->form || MHD_destroy_post_processor(visit->form) == MHD_YES;
  visit->form = NULL;
  if (!form_is_whole) return refuse_form(visit);
  if (visit->is_compressed && !buffer_inflate(&call->body, settings.max_body)) return false;
  if (call->dialect == &run_dialect) {
    MHD_get_connection_values_n(visit->connection, MHD_GET_ARGUMENT_KIND, on_query_value, exchange);
  }
  return !call->failure.outcome && (call->dialect || read_repository_request(call));
}

static enum MHD_Result start(visit_t *visit) {
  call_t *call = &visit->exchange.call;
  visit->has_started = true;
  if (!finish_body(visit) || !visit->exchange.route->operation || !call_admit(call)) {
    return respond(visit);
  }
  MHD_suspend_connection(visit->connection);
  call_start(call, visit->exchange.route->operation);
  lookout_watch(visit->peer, call); /* It may have finished, but only this thread frees it. */
  return MHD_YES;
}

static enum MHD_Result begin(struct MHD_Connection *connection, int bell, const char *method,
                             const char *path, void **state) {
  peer_t *peer =
      MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)->socket_context;
  visit_t *visit = *state = peer ? calloc(1, sizeof *visit) : NULL;
  if (!visit) return MHD_NO;
  call_init(&visit->exchange.call, on_finished);
  visit->connection = connection;
  visit->bell = bell;
  visit->peer = peer;
  lookout_watch(peer, NULL);
  if (admit_headers(visit, method, path)) return MHD_YES;
  /* A reply at this point closes the connection. That is worth it only to be spared a body. */
  const char *length = header(visit, "Content-Length");
  if (!header(visit, "Transfer-Encoding") && (!length || text_is(length, "0"))) return MHD_YES;
  lookout_linger(peer);
  return respond(visit);
}

static enum MHD_Result on_request(void *bell, struct MHD_Connection *connection, const char *path,
                                  const char *method, const char *version, const char *data,
                                  size_t *unread, void **state) {
  (void)version;
  visit_t *visit = *state;
  if (!visit) return begin(connection, *(const int *)bell, method, path, state);
  if (!*unread) return visit->has_started ? respond(visit) : start(visit);
  if (!receive(visit, data, *unread)) return interrupt(visit);
  *unread = 0;
  return MHD_YES;
}

/* It is never called for a suspended connection, so a call outlives the library's use of it. */
static void on_end(void *context, struct MHD_Connection *connection, void **state,
                   enum MHD_RequestTerminationCode reason) {
  (void)context, (void)connection, (void)reason;
  visit_t *visit = *state;
  if (!visit) return;
  lookout_watch(visit->peer, NULL);
  if (visit->form) MHD_destroy_post_processor(visit->form);
  call_clear(&visit->exchange.call);
  free(visit);
}

static void on_connection(void *context, struct MHD_Connection *connection, void **peer,
                          enum MHD_ConnectionNotificationCode event) {
  (void)context;
  if (event == MHD_CONNECTION_NOTIFY_CLOSED) {
    lookout_remove(*peer);
    return;
  }
  connection_tune(socket_of(connection));
  *peer = lookout_add(socket_of(connection));
}

struct MHD_Daemon *visits_open(int listener, size_t connections, const int *bell) {
  struct MHD_OptionItem options[] = {
      {MHD_OPTION_LISTEN_SOCKET, listener, NULL},
      {MHD_OPTION_CONNECTION_LIMIT, (intptr_t)connections, NULL},
      {MHD_OPTION_CONNECTION_MEMORY_LIMIT, CONNECTION_BYTES, NULL},
      {MHD_OPTION_NOTIFY_COMPLETED, (intptr_t)on_end, NULL},
      {MHD_OPTION_NOTIFY_CONNECTION, (intptr_t)on_connection, NULL},
      {MHD_OPTION_END, 0, NULL},
  };
  return MHD_start_daemon(MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME, 0, NULL, NULL, on_request,
                          (void *)bell, MHD_OPTION_ARRAY, options, MHD_OPTION_END);
}
