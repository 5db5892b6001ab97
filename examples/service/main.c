/* The service's life: load, listen, reload on SIGHUP, and drain on SIGTERM. */
#include <arpa/inet.h>
#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "service.h"

static void on_log(pipeline_log_level_t level, const char *message, void *context) {
  (void)level, (void)context;
  fprintf(stderr, "tarn: %s\n", message);
}

/* Requests go on meanwhile, and each is answered wholly by one version. */
static void reload(service_t *service) {
  pipeline_error_t error;
  if (pipeline_reload(service->pipeline, NULL, &error) == PIPELINE_OK) {
    fprintf(stderr, "service: reloaded %s\n", service->settings.config);
  } else {
    fprintf(stderr, "service: kept the old config: %s\n", error.message);
  }
}

/* A request has one timeout for its upload and one for its answer, so only a client that will not
 * take its answer outlasts this. */
static void drain(service_t *service, struct MHD_Daemon *daemon) {
  enum { TICKS_A_SECOND = 100 };
  const struct timespec tick = {.tv_nsec = 1000000000 / TICKS_A_SECOND};
  service->is_draining = true;
  MHD_socket listener = MHD_quiesce_daemon(daemon);
  shutdown(listener, SHUT_RDWR); /* It refuses at once, though it cannot be closed yet. */
  fprintf(stderr, "service: draining\n");
  unsigned ticks = 2 * service->settings.timeout_seconds * TICKS_A_SECOND;
  do {
    nanosleep(&tick, NULL);
  } while (service->open_requests && --ticks);

  /* libmicrohttpd cannot stop while a connection is suspended. */
  service->is_closed = true;
  if (service->open_requests) fprintf(stderr, "service: giving up on the open requests\n");
  pipeline_cancel(service->pipeline, PIPELINE_ALL_REQUESTS);
  while (service->suspended) nanosleep(&tick, NULL);
  MHD_stop_daemon(daemon);
  close(listener);
}

static int serve(service_t *service, const sigset_t *signals) {
  struct MHD_Daemon *daemon = http_start(service);
  if (!daemon) return 2;
  fprintf(stderr, "service: listening on http://%s:%u\n",
          inet_ntoa(service->settings.address.sin_addr),
          MHD_get_daemon_info(daemon, MHD_DAEMON_INFO_BIND_PORT)->port);
  for (int signal = 0; sigwait(signals, &signal) == 0 && signal == SIGHUP;) reload(service);
  drain(service, daemon);
  if (service->has_lost_device) warnx("the device was lost");
  return service->has_lost_device ? 1 : 0;
}

int main(int argc, char **argv) {
  static service_t service;
  service.settings = settings_read(argc, argv);

  /* Blocked before any thread starts, so that all inherit that and only sigwait takes them. */
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGHUP);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals, NULL);
  signal(SIGPIPE, SIG_IGN);

  pipeline_error_t error;
  pipeline_set_log(PIPELINE_LOG_WARNING, on_log, NULL);
  const settings_t *settings = &service.settings;
  if (pipeline_load(settings->config, &settings->pipeline, &service.pipeline, &error)) {
    errx(2, "%s", error.message);
  }
  int status = serve(&service, &signals);
  pipeline_release(service.pipeline);
  return status;
}
