/* Callers in closed loops, who send the same work to the library, over HTTP or over gRPC. It prints
 * their rate and latencies as JSON.
 *
 *   clients library CONFIG DEVICE CALLERS SECONDS LIST
 *   clients http|grpc ADDRESS PORT CALLERS SECONDS LIST
 *
 * Each line of the standard input starts a measurement, and gives the seconds of calls that do not
 * count before it. The callers rest between measurements.
 *
 * Each line of LIST is a file, and the callers take them in turn: an image for the library, a whole
 * request for HTTP, and a message with its prefix for gRPC. Each caller has its own connection. */
#include <arpa/inet.h>
#include <err.h>
#include <fcntl.h>
#include <netinet/tcp.h>
#include <nghttp2/nghttp2.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/uio.h>
#include <tarn/pipeline.h>
#include <time.h>
#include <unistd.h>

enum { MOST_FILES = 1 << 14, MOST_CALLERS = 256, MOST_TIMES = 1 << 22, READ_BYTES = 64 << 10 };

typedef struct file {
  const char *data;
  size_t bytes;
} file_t;

typedef struct caller {
  int socket;
  nghttp2_session *session;
  file_t unsent;              /* Of the gRPC message. */
  char small_frames[4 << 10]; /* They wait to be sent with what follows. */
  size_t small_bytes;
  bool is_answered;
  bool has_succeeded;
  char received[READ_BYTES + 1];
} caller_t;

static struct {
  bool (*call)(caller_t *caller, file_t file);
  pipeline_t *pipeline;
  struct sockaddr_in address;
  file_t files[MOST_FILES];
  size_t file_count;
  double start; /* Of the time that counts. */
  double end;
  atomic_size_t next;
  atomic_size_t failures;
  atomic_size_t timed;
  float milliseconds[MOST_TIMES];
} load;

static double now(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec + 1e-9 * (double)time.tv_nsec;
}

static bool call_library(caller_t *caller, file_t file) {
  (void)caller;
  const pipeline_input_t image = {.size = sizeof image, .data = file.data, .bytes = file.bytes};
  const pipeline_request_t request = {.size = sizeof request, .inputs = &image, .input_count = 1};
  pipeline_result_t *result = NULL;
  const pipeline_status_t status = pipeline_run(load.pipeline, &request, &result, NULL);
  pipeline_result_release(result);
  return status == PIPELINE_OK;
}

static void dial(caller_t *caller) {
  caller->socket = socket(AF_INET, SOCK_STREAM, 0);
  setsockopt(caller->socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
  if (connect(caller->socket, (struct sockaddr *)&load.address, sizeof load.address)) {
    err(1, "connect");
  }
}

static void send_all(caller_t *caller, const char *data, size_t bytes) {
  const struct iovec parts[] = {{caller->small_frames, caller->small_bytes}, {(char *)data, bytes}};
  if (writev(caller->socket, parts, 2) != (ssize_t)(caller->small_bytes + bytes)) err(1, "send");
  caller->small_bytes = 0;
}

static size_t receive(caller_t *caller, size_t offset) {
  const ssize_t bytes = recv(caller->socket, caller->received + offset, READ_BYTES - offset, 0);
  if (bytes <= 0) errx(1, "the server closed a connection");
  caller->received[offset + bytes] = '\0';
  return bytes;
}

static bool call_http(caller_t *caller, file_t file) {
  if (!caller->socket) dial(caller);
  send_all(caller, file.data, file.bytes);
  size_t bytes = 0;
  const char *blank_line = NULL;
  for (; !blank_line; blank_line = strstr(caller->received, "\r\n\r\n")) {
    bytes += receive(caller, bytes);
  }
  const char *length = strstr(caller->received, "\nContent-Length:");
  if (!length) errx(1, "a reply has no length");
  const size_t whole =
      blank_line + 4 - caller->received + strtoul(strchr(length, ':') + 1, NULL, 10);
  const bool succeeded = strncmp(caller->received, "HTTP/1.1 200", strlen("HTTP/1.1 200")) == 0;
  while (bytes < whole) bytes += receive(caller, 0);
  return succeeded;
}

static ssize_t size_message(nghttp2_session *session, int32_t stream, uint8_t *to, size_t room,
                            uint32_t *flags, nghttp2_data_source *source, void *context) {
  (void)session, (void)stream, (void)to, (void)source;
  const size_t left = ((caller_t *)context)->unsent.bytes;
  *flags |= NGHTTP2_DATA_FLAG_NO_COPY | (left <= room ? NGHTTP2_DATA_FLAG_EOF : 0);
  return (ssize_t)MIN(room, left);
}

static ssize_t keep_frame(nghttp2_session *session, const uint8_t *frame, size_t bytes, int flags,
                          void *context) {
  (void)session, (void)flags;
  caller_t *caller = context;
  if (bytes > sizeof caller->small_frames - caller->small_bytes) errx(1, "too many small frames");
  memcpy(caller->small_frames + caller->small_bytes, frame, bytes);
  caller->small_bytes += bytes;
  return (ssize_t)bytes;
}

/* As in gRPC's own clients, headers and message leave in one write, and the message is not copied.
 */
static int send_message(nghttp2_session *session, nghttp2_frame *frame, const uint8_t *head,
                        size_t bytes, nghttp2_data_source *source, void *context) {
  enum { HEAD_BYTES = 9 };
  (void)frame, (void)source;
  caller_t *caller = context;
  keep_frame(session, head, HEAD_BYTES, 0, caller);
  send_all(caller, caller->unsent.data, bytes);
  caller->unsent = (file_t){caller->unsent.data + bytes, caller->unsent.bytes - bytes};
  return 0;
}

/* Frames are as large as the server allows, as gRPC's own clients make them. */
static ssize_t choose_frame(nghttp2_session *session, uint8_t type, int32_t stream,
                            int32_t connection_window, int32_t stream_window, uint32_t largest,
                            void *context) {
  (void)session, (void)type, (void)stream, (void)context;
  return MIN(MIN(connection_window, stream_window), (ssize_t)largest);
}

static int on_header(nghttp2_session *session, const nghttp2_frame *frame, const uint8_t *name,
                     size_t name_bytes, const uint8_t *value, size_t bytes, uint8_t flags,
                     void *context) {
  (void)session, (void)frame, (void)name_bytes, (void)flags;
  if (strcmp((const char *)name, "grpc-status") == 0) {
    ((caller_t *)context)->has_succeeded = bytes == 1 && *value == '0';
  }
  return 0;
}

static int on_close(nghttp2_session *session, int32_t stream, uint32_t code, void *context) {
  (void)session, (void)stream, (void)code;
  ((caller_t *)context)->is_answered = true;
  return 0;
}

static void open_session(caller_t *caller) {
  nghttp2_session_callbacks *callbacks;
  if (nghttp2_session_callbacks_new(&callbacks)) errx(1, "out of memory");
  nghttp2_session_callbacks_set_send_callback(callbacks, keep_frame);
  nghttp2_session_callbacks_set_send_data_callback(callbacks, send_message);
  nghttp2_session_callbacks_set_on_header_callback(callbacks, on_header);
  nghttp2_session_callbacks_set_on_stream_close_callback(callbacks, on_close);
  nghttp2_session_callbacks_set_data_source_read_length_callback(callbacks, choose_frame);
  if (nghttp2_session_client_new(&caller->session, callbacks, caller)) errx(1, "out of memory");
  nghttp2_session_callbacks_del(callbacks);
  nghttp2_submit_settings(caller->session, NGHTTP2_FLAG_NONE, NULL, 0);
  dial(caller);
}

#define HEADER(name, value) \
  { (uint8_t *)(name), (uint8_t *)(value), sizeof(name) - 1, sizeof(value) - 1 }

static bool call_grpc(caller_t *caller, file_t file) {
  static const nghttp2_nv headers[] = {
      HEADER(":method", "POST"), HEADER(":scheme", "http"), HEADER(":authority", "127.0.0.1"),
      HEADER(":path", "/inference.GRPCInferenceService/ModelInfer"),
      HEADER("content-type", "application/grpc")};
  if (!caller->session) open_session(caller);
  caller->unsent = file;
  caller->is_answered = caller->has_succeeded = false;
  nghttp2_submit_request(caller->session, NULL, headers, sizeof headers / sizeof *headers,
                         &(nghttp2_data_provider){.read_callback = size_message}, NULL);
  while (!caller->is_answered) {
    if (nghttp2_session_send(caller->session)) errx(1, "cannot send HTTP/2");
    if (caller->small_bytes) send_all(caller, NULL, 0);
    const size_t bytes = receive(caller, 0);
    if (nghttp2_session_mem_recv(caller->session, (uint8_t *)caller->received, bytes) < 0) {
      errx(1, "bad HTTP/2");
    }
  }
  return caller->has_succeeded;
}

static void *keep_calling(void *caller) {
  for (double began; (began = now()) < load.end;) {
    const bool succeeded = load.call(caller, load.files[load.next++ % load.file_count]);
    const double ended = now();
    load.failures += !succeeded;
    if (!succeeded || ended < load.start || ended > load.end) continue;
    load.milliseconds[load.timed++ % MOST_TIMES] = (float)((ended - began) * 1e3);
  }
  return NULL;
}

static void map_files(const char *list_path) {
  FILE *list = fopen(list_path, "r");
  if (!list) err(1, "%s", list_path);
  for (char path[PATH_MAX]; load.file_count < MOST_FILES && fgets(path, sizeof path, list);) {
    path[strcspn(path, "\n")] = '\0';
    const int file = open(path, O_RDONLY);
    const off_t bytes = file < 0 ? 0 : lseek(file, 0, SEEK_END);
    const char *data = mmap(NULL, bytes, PROT_READ, MAP_SHARED | MAP_POPULATE, file, 0);
    if (data == MAP_FAILED) err(1, "%s", path);
    load.files[load.file_count++] = (file_t){data, bytes};
    close(file);
  }
  fclose(list);
  if (!load.file_count) errx(1, "%s lists nothing", list_path);
}

static int ascending(const void *left, const void *right) {
  return (*(const float *)left > *(const float *)right) -
         (*(const float *)left < *(const float *)right);
}

static void measure(int caller_count, double warm_seconds, double seconds) {
  static caller_t callers[MOST_CALLERS];
  pthread_t threads[MOST_CALLERS];
  load.timed = load.failures = 0;
  load.start = now() + warm_seconds;
  load.end = load.start + seconds;
  for (int i = 0; i < caller_count; i++) {
    if (pthread_create(&threads[i], NULL, keep_calling, &callers[i])) {
      errx(1, "cannot start a thread");
    }
  }
  for (int i = 0; i < caller_count; i++) pthread_join(threads[i], NULL);
  const size_t kept = MIN(load.timed, MOST_TIMES);
  qsort(load.milliseconds, kept, sizeof(float), ascending);
  double total = 0;
  for (size_t i = 0; i < kept; i++) total += load.milliseconds[i];
  printf(
      "{\"per_second\": %.2f, \"mean_ms\": %.4f, \"p50_ms\": %.4f, \"p99_ms\": %.4f, \"failures\": "
      "%zu}\n",
      (double)load.timed / (load.end - load.start), total / (double)MAX(kept, 1),
      load.milliseconds[kept / 2], load.milliseconds[kept * 99 / 100], (size_t)load.failures);
  fflush(stdout);
}

int main(int count, char **arguments) {
  enum { WAY = 1, PLACE, DEVICE, PORT = DEVICE, CALLERS, SECONDS, LIST, ARGUMENTS };
  if (count != ARGUMENTS) errx(2, "bench/serving/clients.c says how to call this");
  map_files(arguments[LIST]);
  if (strcmp(arguments[WAY], "library") == 0) {
    const pipeline_options_t options = {sizeof options, arguments[DEVICE]};
    pipeline_error_t error;
    if (pipeline_load(arguments[PLACE], &options, &load.pipeline, &error)) {
      errx(1, "%s", error.message);
    }
    load.call = call_library;
  } else {
    load.address =
        (struct sockaddr_in){AF_INET, htons(atoi(arguments[PORT])), {inet_addr(arguments[PLACE])}};
    load.call = strcmp(arguments[WAY], "http") == 0 ? call_http : call_grpc;
  }
  const int caller_count = MIN(atoi(arguments[CALLERS]), MOST_CALLERS);
  for (char line[32]; fgets(line, sizeof line, stdin);) {
    measure(caller_count, atof(line), atof(arguments[SECONDS]));
  }
  pipeline_release(load.pipeline);
  return 0;
}
