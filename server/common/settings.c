#include "server/common/settings.h"

#include <err.h>
#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <tarn/pipeline.h>

settings_t settings = {
    .address = "127.0.0.1",
    .port = 8000,
    .grpc_port = 8001,
    .max_body = 64 << 20,
    .max_memory = 1 << 30,
    .connections = 1024,
    .streams = 256,
    .queue = 256,
    .timeout = 60,
};

typedef enum option_kind { FLAG, TEXT, TEXTS, COUNT, SIZE } option_kind_t;

typedef struct option_row {
  const char *name;
  option_kind_t kind;
  void *value;
  const char *operand;
  const char *help;
  uint64_t least; /* The range of a count or a size. */
  uint64_t most;
} option_row_t;

static bool wants_help;
static bool wants_version;

static const option_row_t rows[] = {
    {"address", TEXT, &settings.address, "ADDRESS", "Where to listen (default: 127.0.0.1)"},
    {"port", COUNT, &settings.port, "N", "For HTTP; 0 picks a free one (default: 8000)", 0, 65535},
    {"grpc-port", COUNT, &settings.grpc_port, "N", "For gRPC, likewise (default: 8001)", 0, 65535},
    {"device", TEXT, &settings.device, "NAME", "auto, cpu or cuda:N (default: auto)"},
    {"budget", SIZE, &settings.budget, "SIZE", "The most that the pool may hold, such as 4GiB", 1,
     UINT64_MAX},
    {"host-budget", SIZE, &settings.host_budget, "SIZE", "For host copies of evicted weights", 1,
     UINT64_MAX},
    {"models", TEXT, &settings.model_folder, "DIR", "The model folder, for pipelines' files"},
    {"precision", TEXT, &settings.precision, "NAME", "fp32, tf32 or fp16, for each model.onnx"},
    {"plugin", TEXTS, &settings.plugins, "FILE", "A shared library of steps; it may be repeated"},
    {"allow-control", FLAG, &settings.allow_control, "", "Let clients load and unload models"},
    {"allow-pdf", FLAG, &settings.allow_pdf, "", "Take a PDF as an image; only for trusted files"},
    {"token-file", TEXT, &settings.token_file, "FILE", "Require the bearer token that it holds"},
    {"origin", TEXTS, &settings.origins, "URL", "A name under which browsers reach this server"},
    {"max-body", SIZE, &settings.max_body, "SIZE", "The largest request (default: 64MiB)", 1,
     INT32_MAX},
    {"max-memory", SIZE, &settings.max_memory, "SIZE",
     "For all open requests and replies (default: 1GiB)", 1 << 20, UINT64_MAX / 4},
    {"connections", COUNT, &settings.connections, "N", "For each protocol (default: 1024)", 1,
     65536},
    {"streams", COUNT, &settings.streams, "N", "Calls at once on a gRPC connection (default: 256)",
     1, 65536},
    {"queue", COUNT, &settings.queue, "N", "Requests that may wait for a model (default: 256)", 1,
     1 << 20},
    {"timeout", COUNT, &settings.timeout, "SECONDS",
     "For an upload, an answer, a download or silence (default: 60)", 1, 86400},
    {"poll", COUNT, &settings.poll, "MICROSECONDS",
     "Stay awake for a lone caller (default: 5000, or 0 under 8 cores)", 0, 100000},
    {"verbose", FLAG, &settings.verbose, "", "Log loads and refused requests too"},
    {"version", FLAG, &wants_version, "", "Print the version"},
    {"help", FLAG, &wants_help, "", "Print this"},
};

static void print_help(void) {
  enum { HELP_COLUMN = 24 };
  puts(
      "Usage: tarn-server REPOSITORY [OPTION...]\n"
      "Serves each folder of REPOSITORY as a model, by KServe v2 over HTTP and gRPC.\n"
      "A folder holds pipeline.yaml, model.onnx or VERSION/model.onnx.\n"
      "SIGHUP reads the repository again. SIGTERM finishes the open requests, and exits.\n");
  for (const option_row_t *row = rows; row < rows + COUNT_OF(rows); row++) {
    const int used = printf("  --%s %s", row->name, row->operand);
    printf("%*s%s\n", HELP_COLUMN - used, "", row->help);
  }
}

static uint64_t read_number(const option_row_t *row, const char *text) {
  uint64_t number = 0;
  pipeline_error_t error;
  if (row->kind == SIZE && pipeline_parse_size(text, &number, &error) != PIPELINE_OK) {
    errx(EXIT_CANNOT_START, "--%s: %s", row->name, error.message);
  }
  if ((row->kind == COUNT && !parse_count(text, (int64_t *)&number)) || number < row->least ||
      number > row->most) {
    errx(EXIT_CANNOT_START, "--%s takes %s from %" PRIu64 " to %" PRIu64 ", not '%s'", row->name,
         row->kind == SIZE ? "bytes" : "a number", row->least, row->most, text);
  }
  return number;
}

static void add_repeat(const option_row_t *row, const char *text) {
  repeated_t *values = row->value;
  size_t count = 0;
  while (values->at[count]) count++;
  if (count == MOST_REPEATS) {
    errx(EXIT_CANNOT_START, "--%s may be given at most %d times", row->name, MOST_REPEATS);
  }
  values->at[count] = text;
}

static void apply(const option_row_t *row, const char *text) {
  if (row->kind == FLAG) *(bool *)row->value = true;
  if (row->kind == TEXT) *(const char **)row->value = text;
  if (row->kind == TEXTS) add_repeat(row, text);
  if (row->kind == COUNT || row->kind == SIZE) *(uint64_t *)row->value = read_number(row, text);
}

void settings_read(int count, char **arguments) {
  enum { CORES_TO_SPARE_ONE = 8, USUAL_POLL = 5000 };
  struct option options[COUNT_OF(rows) + 1] = {0};
  settings.poll = threads_for_cores(CORES_TO_SPARE_ONE, 0, 1) ? USUAL_POLL : 0;
  for (size_t i = 0; i < COUNT_OF(rows); i++) {
    options[i] = (struct option){rows[i].name, rows[i].kind != FLAG, NULL, (int)i};
  }
  for (int code; (code = getopt_long(count, arguments, "h", options, NULL)) != -1;) {
    if (code == '?') exit(EXIT_CANNOT_START);
    wants_help |= code == 'h';
    if (code != 'h') apply(&rows[code], optarg);
  }
  if (wants_help) print_help();
  if (wants_version) printf("tarn-server %s\n", pipeline_version());
  if (wants_help || wants_version) exit(EXIT_SUCCESS);
  if (optind != count - 1) errx(EXIT_CANNOT_START, "give one repository; see --help");
  settings.repository = arguments[optind];
  if (settings.precision &&
      text_position(settings.precision, (const char *[]){"fp32", "tf32", "fp16", NULL}) < 0) {
    errx(EXIT_CANNOT_START, "--precision takes fp32, tf32 or fp16, not '%s'", settings.precision);
  }
}
