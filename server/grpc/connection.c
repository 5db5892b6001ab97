/* A unary call is a stream of one message. Replies go in the order of their requests. */
#include "server/grpc/connection.h"

#include <arpa/inet.h>
#include <inttypes.h>
#include <math.h>
#include <nghttp2/nghttp2.h>
#include <stdio.h>
#include <stdlib.h>

#include "server/common/access.h"
#include "server/common/settings.h"

enum {
  /* Windows only set the pace: what has arrived is taken at once, or refused. */
  STREAM_WINDOW = 16 << 20,
  CONNECTION_WINDOW = 64 << 20,
  LARGEST_FRAME = 256 << 10,
  HEADER_BYTES = 16 << 10,
  JOBS_IN_A_STREAM = 1024,
};

typedef struct stream {
  LIST_ENTRY(stream) link;
  connection_t *connection;
  int32_t id;
  allowance_t memory; /* For the stream itself, and for its headers. */
  failure_t failure;  /* It ends the stream, after the replies that come before it. */
  const char *path;
  const char *authorization;
  const char *encoding;
  const method_t *method;

  uint8_t prefix[PREFIX_BYTES]; /* Of the message that is arriving. */
  size_t prefix_bytes;
  job_t *arriving;
  bool takes_no_more;

  STAILQ_HEAD(, job) jobs; /* Those that have started, until their replies are sent. */
  size_t job_count;
  bool has_responded;
  double upload_deadline;
  double download_deadline;
} stream_t;

struct connection {
  nghttp2_session *session;
  const job_hooks_t *hooks;
  void *owner;
  void *context;
  LIST_HEAD(, stream) streams;
  double idle_since;
  bool has_said_goodbye;
};

static double after_timeout(void) {
  return clock_now() + (double)settings.timeout;
}

static void free_job(job_t *job) {
  if (!job) return;
  call_clear(&job->rpc.call);
  free(job);
}

/* Drops the stream's jobs, and cancels those that are running. */
static void abandon_jobs(stream_t *stream) {
  free_job(stream->arriving);
  stream->arriving = NULL;
  for (job_t *job; (job = STAILQ_FIRST(&stream->jobs));) {
    STAILQ_REMOVE_HEAD(&stream->jobs, in_stream);
    job->stream = NULL;
    if (!job->is_done) call_cancel(&job->rpc.call);
    if (job->is_done) free_job(job);
  }
}

static void destroy_stream(stream_t *stream) {
  abandon_jobs(stream);
  stream->connection->idle_since = clock_now();
  LIST_REMOVE(stream, link);
  allowance_clear(&stream->memory);
  free(stream);
}

/* ---- Replies --------------------------------------------------------------------------------- */

static nghttp2_nv field(const char *name, const char *value) {
  return (nghttp2_nv){(uint8_t *)name, (uint8_t *)value, strlen(name), strlen(value)};
}

static int submit_status(const stream_t *stream) {
  char code[8];
  char message[3 * sizeof stream->failure.message] = "";
  snprintf(code, sizeof code, "%u", outcome_grpc_code(stream->failure.outcome));
  char *end = message;
  for (const char *at = stream->failure.message; *at; at++) {
    const bool is_plain = *at >= ' ' && *at <= '~' && *at != '%' && (*at != ' ' || at[1]);
    end += sprintf(end, is_plain ? "%c" : "%%%02X", (unsigned char)*at);
  }
  const nghttp2_nv trailers[] = {field("grpc-status", code), field("grpc-message", message)};
  return nghttp2_submit_trailer(stream->connection->session, stream->id, trailers,
                                *message ? 2 : 1);
}

/* nghttp2 calls this for the next bytes of a stream's replies. */
static ssize_t read_replies(nghttp2_session *session, int32_t id, uint8_t *to, size_t room,
                            uint32_t *flags, nghttp2_data_source *source, void *unused) {
  (void)session, (void)id, (void)unused;
  stream_t *stream = source->ptr;
  size_t filled = 0;
  job_t *job;
  while ((job = STAILQ_FIRST(&stream->jobs)) && job->is_done && filled < room) {
    const call_t *call = &job->rpc.call;
    if (call->failure.outcome) {
      stream->failure = call->failure;
      stream->takes_no_more = true;
      abandon_jobs(stream);
      continue;
    }
    const size_t bytes = MIN(call->reply.bytes - job->sent, room - filled);
    memcpy(to + filled, call->reply.data + job->sent, bytes);
    filled += bytes;
    job->sent += bytes;
    if (job->sent < call->reply.bytes) break;
    STAILQ_REMOVE_HEAD(&stream->jobs, in_stream);
    stream->job_count--;
    free_job(job);
    const job_t *next = STAILQ_FIRST(&stream->jobs);
    stream->download_deadline = next && next->is_done ? after_timeout() : INFINITY;
  }
  if (job || !stream->takes_no_more) return filled ? (ssize_t)filled : NGHTTP2_ERR_DEFERRED;
  *flags |= NGHTTP2_DATA_FLAG_EOF | NGHTTP2_DATA_FLAG_NO_END_STREAM;
  return submit_status(stream) ? NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE : (ssize_t)filled;
}

static void submit_headers(stream_t *stream) {
  const nghttp2_nv headers[] = {field(":status", "200"), field("content-type", "application/grpc"),
                                field("grpc-accept-encoding", "identity,deflate,gzip")};
  const nghttp2_data_provider replies = {{.ptr = stream}, read_replies};
  stream->has_responded = !nghttp2_submit_response(stream->connection->session, stream->id, headers,
                                                   COUNT_OF(headers), &replies);
}

/* Has nghttp2 come for whatever the stream now has to send, if that is anything. */
static void respond(stream_t *stream) {
  const job_t *first = STAILQ_FIRST(&stream->jobs);
  if (first ? !first->is_done : !stream->takes_no_more) return;
  stream->download_deadline = fmin(stream->download_deadline, after_timeout());
  if (stream->has_responded) {
    nghttp2_session_resume_data(stream->connection->session, stream->id);
  } else {
    submit_headers(stream);
  }
}

/* Takes no more requests. The stream ends with its `failure`, once its jobs are answered. */
static void close_input(stream_t *stream) {
  free_job(stream->arriving);
  stream->arriving = NULL;
  stream->takes_no_more = true;
  stream->upload_deadline = INFINITY;
  respond(stream);
}

void *job_announce(job_t *job) {
  stream_t *stream = job->stream;
  if (!stream) return NULL;
  if (!stream->has_responded) submit_headers(stream);
  return stream->connection->context;
}

void *job_deliver(job_t *job) {
  stream_t *stream = job->stream;
  if (!stream) {
    free_job(job);
    return NULL;
  }
  job->is_done = true;
  respond(stream);
  return stream->connection->context;
}

static void on_writing(call_t *call) {
  job_t *job = (job_t *)call;
  job->hooks->foretell(job);
}

static void on_finished(call_t *call) {
  job_t *job = (job_t *)call;
  rpc_write(&job->rpc);
  job->hooks->hand_back(job);
}

/* ---- Requests -------------------------------------------------------------------------------- */

static size_t message_bytes(const stream_t *stream) {
  uint32_t length;
  memcpy(&length, stream->prefix + 1, sizeof length);
  return ntohl(length);
}

static bool begin_message(stream_t *stream) {
  if (message_bytes(stream) > settings.max_body) {
    return fail(&stream->failure, OUTCOME_TOO_LARGE,
                "the message is over the %" PRIu64 " bytes of --max-body", settings.max_body);
  }
  if (stream->job_count == JOBS_IN_A_STREAM) {
    return fail(&stream->failure, OUTCOME_TOO_LARGE,
                "a stream may have at most %d requests unanswered", JOBS_IN_A_STREAM);
  }
  job_t *job = stream->arriving = calloc(1, sizeof *job);
  if (!job) return fail_no_memory(&stream->failure);
  call_init(&job->rpc.call, on_finished);
  job->rpc.method = stream->method;
  job->rpc.writing = on_writing;
  job->owner = stream->connection->owner;
  job->hooks = stream->connection->hooks;
  job->stream = stream;
  buffer_expect(&job->rpc.call.body, message_bytes(stream));
  return true;
}

static void end_message(stream_t *stream) {
  job_t *job = stream->arriving;
  call_t *call = &job->rpc.call;
  stream->arriving = NULL;
  stream->prefix_bytes = 0;
  stream->upload_deadline = INFINITY;
  stream->takes_no_more = !method_streams(stream->method);
  STAILQ_INSERT_TAIL(&stream->jobs, job, in_stream);
  stream->job_count++;
  if (!stream->prefix[0] || buffer_inflate(&call->body, settings.max_body)) rpc_read(&job->rpc);
  if (call_admit(call)) {
    call_start(call, stream->method->operation);
  } else {
    job_deliver(job);
  }
}

/* Takes as much as belongs to one message, and says how much that is. */
static size_t take_bytes(stream_t *stream, const uint8_t *data, size_t bytes) {
  const size_t of_prefix = MIN(PREFIX_BYTES - stream->prefix_bytes, bytes);
  if (!stream->prefix_bytes) {
    stream->upload_deadline = fmin(stream->upload_deadline, after_timeout());
  }
  memcpy(stream->prefix + stream->prefix_bytes, data, of_prefix);
  stream->prefix_bytes += of_prefix;
  if (stream->prefix_bytes < PREFIX_BYTES || (!stream->arriving && !begin_message(stream))) {
    return bytes;
  }
  call_t *call = &stream->arriving->rpc.call;
  const size_t of_body = MIN(message_bytes(stream) - call->body.bytes, bytes - of_prefix);
  if (!buffer_add(&call->body, data + of_prefix, of_body)) {
    stream->failure = call->failure;
  } else if (call->body.bytes == message_bytes(stream)) {
    end_message(stream);
  }
  return of_prefix + of_body;
}

static int on_data(nghttp2_session *session, uint8_t flags, int32_t id, const uint8_t *data,
                   size_t bytes, void *unused) {
  (void)flags, (void)unused;
  stream_t *stream = nghttp2_session_get_stream_user_data(session, id);
  for (size_t taken = 0; stream && !stream->takes_no_more && taken < bytes;) {
    taken += take_bytes(stream, data + taken, bytes - taken);
    if (stream->failure.outcome) close_input(stream);
  }
  return 0;
}

static bool admit_headers(stream_t *stream) {
  static const char *const encodings[] = {"identity", "gzip", "deflate", NULL};
  failure_t *failure = &stream->failure;
  const method_t *method = stream->method = method_find(stream->path);
  if (failure->outcome || (!(method && method->needs_no_token) &&
                           !access_check_token(stream->authorization, failure))) {
    return false;
  }
  if (!method) {
    return fail(failure, OUTCOME_UNSUPPORTED, "this server has no method %.300s",
                stream->path ? stream->path : "");
  }
  if (method_streams(method)) {
    stream->upload_deadline = INFINITY; /* It may wait for its first request. */
  }
  return !stream->encoding || text_position(stream->encoding, encodings) >= 0 ||
         fail(failure, OUTCOME_UNSUPPORTED,
              "a message may be compressed with gzip or deflate, not '%.40s'", stream->encoding);
}

static bool opens_request(const nghttp2_frame *frame) {
  return frame->hd.type == NGHTTP2_HEADERS && frame->headers.cat == NGHTTP2_HCAT_REQUEST;
}

static bool ends_stream(const nghttp2_frame *frame) {
  return (frame->hd.type == NGHTTP2_HEADERS || frame->hd.type == NGHTTP2_DATA) &&
         frame->hd.flags & NGHTTP2_FLAG_END_STREAM;
}

static int on_frame(nghttp2_session *session, const nghttp2_frame *frame, void *unused) {
  (void)unused;
  stream_t *stream = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
  if (!stream) return 0;
  if (opens_request(frame) && !admit_headers(stream)) close_input(stream);
  if (!ends_stream(frame) || stream->takes_no_more) return 0;
  if (stream->prefix_bytes || !method_streams(stream->method)) {
    failure_note(&stream->failure, OUTCOME_INVALID,
                 "the request ended before its message was whole");
  }
  close_input(stream);
  return 0;
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_bytes, const uint8_t *value, size_t bytes, uint8_t flags,
                     void *unused) {
  (void)name_bytes, (void)flags, (void)unused;
  static const char *const names[] = {":path", "authorization", "grpc-encoding", NULL};
  stream_t *stream = nghttp2_session_get_stream_user_data(session, frame->hd.stream_id);
  const int position = text_position((const char *)name, names);
  if (!stream || !opens_request(frame) || position < 0) return 0;
  const char **kept =
      (const char **[]){&stream->path, &stream->authorization, &stream->encoding}[position];
  if (!*kept) {
    *kept = allowance_text(&stream->memory, (const char *)value, MIN(bytes, HEADER_BYTES));
  }
  return 0;
}

static int on_begin_headers(nghttp2_session *session, const nghttp2_frame *frame, void *context) {
  if (!opens_request(frame)) return 0;
  connection_t *connection = context;
  stream_t *stream = malloc(sizeof *stream);
  if (!stream) return NGHTTP2_ERR_TEMPORAL_CALLBACK_FAILURE;
  *stream = (stream_t){.connection = connection,
                       frame->hd.stream_id,
                       {&stream->failure},
                       .upload_deadline = after_timeout(),
                       .download_deadline = INFINITY};
  STAILQ_INIT(&stream->jobs);
  allowance_charge(&stream->memory, sizeof *stream);
  LIST_INSERT_HEAD(&connection->streams, stream, link);
  return nghttp2_session_set_stream_user_data(session, stream->id, stream);
}

/* A client that is still sending when its status has gone out is told to stop. */
static int on_frame_sent(nghttp2_session *session, const nghttp2_frame *frame, void *unused) {
  (void)unused;
  const int32_t id = frame->hd.stream_id;
  if (!ends_stream(frame) || nghttp2_session_get_stream_remote_close(session, id)) return 0;
  return nghttp2_submit_rst_stream(session, NGHTTP2_FLAG_NONE, id, NGHTTP2_NO_ERROR);
}

static int on_stream_closed(nghttp2_session *session, int32_t id, uint32_t code, void *unused) {
  (void)code, (void)unused;
  stream_t *stream = nghttp2_session_get_stream_user_data(session, id);
  nghttp2_session_set_stream_user_data(session, id, NULL);
  if (stream) destroy_stream(stream);
  return 0;
}

/* ---- The connection -------------------------------------------------------------------------- */

static bool open_session(connection_t *connection) {
  const nghttp2_settings_entry limits[] = {
      {NGHTTP2_SETTINGS_MAX_CONCURRENT_STREAMS, (uint32_t)settings.streams},
      {NGHTTP2_SETTINGS_INITIAL_WINDOW_SIZE, STREAM_WINDOW},
      {NGHTTP2_SETTINGS_MAX_FRAME_SIZE, LARGEST_FRAME},
      {NGHTTP2_SETTINGS_MAX_HEADER_LIST_SIZE, HEADER_BYTES},
  };
  nghttp2_session_callbacks *callbacks;
  if (nghttp2_session_callbacks_new(&callbacks)) return false;
  nghttp2_session_callbacks_set_on_begin_headers_callback(callbacks, on_begin_headers);
  nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
  nghttp2_session_callbacks_set_on_data_chunk_recv_callback(callbacks, on_data);
  nghttp2_session_callbacks_set_on_frame_recv_callback(callbacks, on_frame);
  nghttp2_session_callbacks_set_on_frame_send_callback(callbacks, on_frame_sent);
  nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_stream_closed);
  nghttp2_session *session = NULL;
  if (!nghttp2_session_server_new(&session, callbacks, connection)) connection->session = session;
  nghttp2_session_callbacks_del(callbacks);
  return connection->session &&
         !nghttp2_submit_settings(session, NGHTTP2_FLAG_NONE, limits, COUNT_OF(limits)) &&
         !nghttp2_session_set_local_window_size(session, NGHTTP2_FLAG_NONE, 0, CONNECTION_WINDOW);
}

connection_t *connection_create(const job_hooks_t *hooks, void *owner, void *context) {
  connection_t *connection = malloc(sizeof *connection);
  if (!connection) return NULL;
  *connection = (connection_t){NULL, hooks, owner, context, .idle_since = clock_now()};
  if (open_session(connection)) return connection;
  connection_destroy(connection);
  return NULL;
}

void connection_destroy(connection_t *connection) {
  nghttp2_session_del(connection->session);
  for (stream_t *next, *stream = LIST_FIRST(&connection->streams); stream; stream = next) {
    next = LIST_NEXT(stream, link);
    destroy_stream(stream);
  }
  free(connection);
}

bool connection_receive(connection_t *connection, const void *data, size_t bytes) {
  return nghttp2_session_mem_recv(connection->session, data, bytes) >= 0;
}

ssize_t connection_output(connection_t *connection, const uint8_t **data) {
  const ssize_t bytes = nghttp2_session_mem_send(connection->session, data);
  return bytes < 0 ? -1 : bytes;
}

bool connection_is_over(connection_t *connection) {
  return !nghttp2_session_want_read(connection->session) &&
         !nghttp2_session_want_write(connection->session);
}

static void tend_stream(stream_t *stream, double now) {
  if (now >= stream->download_deadline || (now >= stream->upload_deadline && !stream->method)) {
    nghttp2_submit_rst_stream(stream->connection->session, NGHTTP2_FLAG_NONE, stream->id,
                              NGHTTP2_CANCEL);
    stream->upload_deadline = stream->download_deadline = INFINITY;
  } else if (now >= stream->upload_deadline) {
    failure_note(&stream->failure, OUTCOME_UNAVAILABLE,
                 "the message took longer than --timeout to arrive");
    close_input(stream);
  } else if (calls_are_draining() && !stream->takes_no_more && isinf(stream->upload_deadline)) {
    failure_note(&stream->failure, OUTCOME_UNAVAILABLE, "the server is stopping");
    close_input(stream);
  }
}

bool connection_tend(connection_t *connection, double now) {
  nghttp2_session *session = connection->session;
  stream_t *stream;
  LIST_FOREACH(stream, &connection->streams, link) tend_stream(stream, now);
  const double idle_seconds = LIST_EMPTY(&connection->streams) ? now - connection->idle_since : 0;
  if (!connection->has_said_goodbye &&
      (calls_are_draining() || idle_seconds >= (double)settings.timeout)) {
    connection->has_said_goodbye = true;
    nghttp2_submit_goaway(session, NGHTTP2_FLAG_NONE,
                          nghttp2_session_get_last_proc_stream_id(session), NGHTTP2_NO_ERROR, NULL,
                          0);
  }
  return idle_seconds < 2.0 * (double)settings.timeout;
}
