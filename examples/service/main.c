/* The service's life: load, listen, reload on SIGHUP, and drain on SIGTERM. */
#include <arpa/inet.h>
#include <err.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "service.h"

static void on_log(pipeline_log_level_t level, const char *message, void *context) {
  (void)level, (void)context;
  fprintf(stderr, "tarn: %s\n", message);
}

/* A request is one image, so that must be the config's only input. */
static bool can_serve(pipeline_t *pipeline, const char *config, pipeline_error_t *error) {
  pipeline_result_t *description = NULL;
  if (pipeline_describe(pipeline, &description, error) != PIPELINE_OK) return false;
  const pipeline_value_t *inputs =
      pipeline_result_field(pipeline_result_outputs(description), "inputs");
  const size_t count = pipeline_result_count(inputs);
  const char *name = pipeline_result_field_name(inputs, 0);
  const char *type =
      pipeline_result_text(pipeline_result_field(pipeline_result_field(inputs, name), "type"));
  const bool is_fit = count == 1 && strcmp(type, "image") == 0;
  if (count != 1) {
    snprintf(error->message, sizeof error->message,
             "%s has %zu inputs, but this service gives it one image", config, count);
  } else if (!is_fit) {
    snprintf(error->message, sizeof error->message,
             "%s takes '%s' as %s, but this service gives it one image", config, name, type);
  }
  pipeline_result_release(description);
  return is_fit;
}

/* Requests go on meanwhile, and each is answered wholly by one version.
 *
 * A reload cannot be undone, so the config is first tried as a pipeline of its own, whose models
 * the reload then shares. If the trial fails to load, the reload still decides: it needs less room,
 * and counts its failures in the metrics. */
static void reload(service_t *service) {
  const settings_t *settings = &service->settings;
  pipeline_t *trial = NULL;
  pipeline_error_t error;
  pipeline_load(settings->config, &settings->pipeline, &trial, NULL);
  const bool is_reloaded = (!trial || can_serve(trial, settings->config, &error)) &&
                           pipeline_reload(service->pipeline, NULL, &error) == PIPELINE_OK;
  pipeline_release(trial);
  if (!is_reloaded) {
    fprintf(stderr, "service: kept the old config: %s\n", error.message);
    return;
  }
  service->has_unfit_config = !can_serve(service->pipeline, settings->config, &error);
  if (service->has_unfit_config) warnx("%s", error.message);
  fprintf(stderr, "service: reloaded %s\n", settings->config);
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
  int status = 2;
  if (can_serve(service.pipeline, settings->config, &error)) {
    lookout_start(&service.lookout, service.pipeline);
    status = serve(&service, &signals);
    lookout_stop(&service.lookout);
  } else {
    warnx("%s", error.message);
  }
  pipeline_release(service.pipeline);
  return status;
}
