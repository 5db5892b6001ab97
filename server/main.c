/* The server's life: read the repository, listen, read it again on SIGHUP, and drain on SIGTERM. */
#include <err.h>
#include <malloc.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "server/calls/operations.h"
#include "server/common/access.h"
#include "server/common/listener.h"
#include "server/common/settings.h"
#include "server/grpc/grpc.h"
#include "server/http/http.h"

static void on_log(pipeline_log_level_t level, const char *message, void *context) {
  (void)level, (void)context;
  log_line("%s", message);
}

/* Each open model keeps a descriptor, as each connection does. */
static void allow_many_files(void) {
  struct rlimit files;
  if (getrlimit(RLIMIT_NOFILE, &files) != 0) return;
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
}

static void prepare_library(void) {
  const pipeline_pool_options_t options = {sizeof options, settings.budget, settings.host_budget};
  pipeline_error_t error;
  pipeline_set_log(settings.verbose ? PIPELINE_LOG_INFO : PIPELINE_LOG_WARNING, on_log, NULL);
  for (const char *const *path = settings.plugins.at; *path; path++) {
    if (pipeline_load_plugin(*path, &error)) errx(EXIT_CANNOT_START, "%s", error.message);
  }
  if (pipeline_pool_configure(settings.device, &options, &error)) {
    errx(EXIT_CANNOT_START, "%s", error.message);
  }
}

static void *read_repository(void *unused) {
  failure_t failure = {0};
  prepare_library();
  if (!repository_read(&failure)) errx(EXIT_CANNOT_START, "%s", failure.message);
  return unused;
}

/* A large repository takes long, and meanwhile there is nothing to drain. SIGHUP stays pending. */
static void load_unless_stopped(sigset_t signals) {
  sigdelset(&signals, SIGHUP);
  const pthread_t reader = start_thread("first reading", read_repository, NULL);
  while (pthread_tryjoin_np(reader, NULL) != 0) {
    if (sigtimedwait(&signals, NULL, &(struct timespec){0, 5 * 1000 * 1000}) > 0) {
      _exit(EXIT_SUCCESS);
    }
  }
}

/* malloc_trim cannot give back the free end of a thread's arena, which is as large as a few of the
 * requests that passed through it. glibc would make eight arenas for each core. */
static void limit_arenas(void) {
  enum { CORES_TO_AN_ARENA = 2, FEWEST_ARENAS = 2, MOST_ARENAS = 16 };
  if (getenv("MALLOC_ARENA_MAX")) return;
  mallopt(M_ARENA_MAX, (int)threads_for_cores(CORES_TO_AN_ARENA, FEWEST_ARENAS, MOST_ARENAS));
}

/* Requests' bodies are large and pass between threads, so malloc is left holding many megabytes. It
 * holds up other threads while it gives those back, so that waits for a quiet moment. */
static void return_free_memory(void) {
  enum { SECONDS_BETWEEN = 4 };
  static double last;
  if (calls_open_count() || clock_now() < last + SECONDS_BETWEEN) return;
  malloc_trim(0);
  last = clock_now();
}

/* Returns when the server is told to stop. */
static void serve(const sigset_t *signals) {
  for (double next_sample = clock_now();;) {
    if (clock_now() >= next_sample) {
      status_take_sample();
      return_free_memory();
      next_sample = MAX(next_sample + 1, clock_now());
    }
    const double seconds = MIN(MAX(next_sample - clock_now(), 0), 0.999);
    const int received = sigtimedwait(signals, NULL, &(struct timespec){0, (long)(seconds * 1e9)});
    if (received == SIGHUP) calls_reread_repository();
    if (received == SIGTERM || received == SIGINT) return;
  }
}

/* A request has one time-out for its upload and one for its answer, so only a client that will not
 * take its answer outlasts this. A second signal cuts it short. */
static void drain(const listener_t *http, const listener_t *grpc, const sigset_t *signals) {
  calls_begin_draining();
  http_quiesce();
  grpc_quiesce();
  shutdown(http->socket, SHUT_RDWR); /* They refuse at once, though they cannot be closed yet. */
  shutdown(grpc->socket, SHUT_RDWR);
  log_line("draining");
  const double deadline = clock_now() + 2.0 * (double)settings.timeout;
  int received;
  do {
    received = sigtimedwait(signals, NULL, &(struct timespec){0, 20 * 1000 * 1000});
  } while (calls_open_count() && clock_now() < deadline && received != SIGTERM &&
           received != SIGINT);
  if (calls_open_count()) log_line("giving up on %zu open requests", calls_open_count());
  calls_stop();
  http_stop();
  grpc_stop();
}

int main(int count, char **arguments) {
  limit_arenas();
  settings_read(count, arguments);
  access_init();
  allowances_limit(settings.max_memory);
  allow_many_files();
  const listener_t http = listener_bind(settings.port);
  const listener_t grpc = listener_bind(settings.grpc_port);

  /* Blocked before any thread starts, so that all inherit that and only this one takes them. */
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGHUP);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals, NULL);
  signal(SIGPIPE, SIG_IGN);

  load_unless_stopped(signals);
  listener_open(&http);
  listener_open(&grpc);
  calls_start_threads();
  http_start(http.socket);
  grpc_start(grpc.socket);
  log_line("listening on http://%s, and for gRPC on %s", http.name, grpc.name);
  serve(&signals);
  drain(&http, &grpc, &signals);
  close(http.socket);
  close(grpc.socket);
  repository_close();
  if (calls_lost_device()) log_line("the device was lost, and only a new process recovers it");
  return calls_lost_device() ? EXIT_FAILURE : EXIT_SUCCESS;
}
