#include <arpa/inet.h>
#include <err.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>

#include "service.h"

static const char usage[] =
    "Usage: service CONFIG [OPTION...]\n"
    "Answers POST /run with the outputs for an image. It also serves /metrics and /healthz.\n"
    "SIGHUP reloads the config. SIGTERM finishes the open requests, and exits.\n"
    "\n"
    "  --address IPV4      Where to listen (default: 127.0.0.1)\n"
    "  --port N            0 picks a free one (default: 8080)\n"
    "  --device NAME       auto, cpu or cuda:N (default: auto)\n"
    "  --jobs N            Requests that run at once (default: one a core, from 8 to 32)\n"
    "  --queue N           Requests that may wait; more are answered 503 (default: 64)\n"
    "  --connections N     Connections that may be open (default: 256)\n"
    "  --max-body SIZE     The largest image file (default: 32MiB)\n"
    "  --timeout SECONDS   For an upload, for an answer, and for silence (default: 30)\n"
    "\n"
    "TARN_BUDGET limits the memory pool, and TARN_MODELS names the model folder.\n";

static const struct option options[] = {
    {"address", required_argument, NULL, 'a'},  {"port", required_argument, NULL, 'p'},
    {"device", required_argument, NULL, 'd'},   {"jobs", required_argument, NULL, 'j'},
    {"queue", required_argument, NULL, 'q'},    {"connections", required_argument, NULL, 'c'},
    {"max-body", required_argument, NULL, 'b'}, {"timeout", required_argument, NULL, 't'},
    {"help", no_argument, NULL, 'h'},           {0},
};

enum { EXIT_USAGE = 2 };

static unsigned number(const char *option, long least, long most) {
  char *end = NULL;
  long value = strtol(optarg, &end, 10);
  if (end == optarg || *end || value < least || value > most) {
    errx(EXIT_USAGE, "%s takes a number from %ld to %ld, not '%s'", option, least, most, optarg);
  }
  return (unsigned)value;
}

static void apply(int code, settings_t *settings) {
  pipeline_error_t error;
  if (code == '?') exit(EXIT_USAGE);
  if (code == 'h') exit(fputs(usage, stdout) < 0);
  if (code == 'p') settings->address.sin_port = htons(number("--port", 0, 65535));
  if (code == 'd') settings->pipeline.device = optarg;
  if (code == 'j') settings->pipeline.threads = number("--jobs", 1, 256);
  if (code == 'q') settings->pipeline.queue_size = number("--queue", 1, 65536);
  if (code == 'c') settings->connection_limit = number("--connections", 1, 65536);
  if (code == 't') settings->timeout_seconds = number("--timeout", 1, 3600);
  if (code == 'a' && inet_pton(AF_INET, optarg, &settings->address.sin_addr) != 1) {
    errx(EXIT_USAGE, "--address takes an IPv4 address such as 127.0.0.1, not '%s'", optarg);
  }
  if (code == 'b' && pipeline_parse_size(optarg, &settings->body_limit, &error) != PIPELINE_OK) {
    errx(EXIT_USAGE, "--max-body: %s", error.message);
  }
}

settings_t settings_read(int argc, char **argv) {
  settings_t settings = {
      .pipeline = {.size = sizeof settings.pipeline, .queue_size = 64},
      .address = {.sin_family = AF_INET,
                  .sin_port = htons(8080),
                  .sin_addr = {htonl(INADDR_LOOPBACK)}},
      .body_limit = 32 << 20,
      .connection_limit = 256,
      .timeout_seconds = 30,
  };
  for (int code; (code = getopt_long(argc, argv, "h", options, NULL)) != -1;) {
    apply(code, &settings);
  }
  if (optind != argc - 1) errx(EXIT_USAGE, "give one config; see --help");
  settings.config = argv[optind];
  return settings;
}
