/* --stats, --metrics and --trace. */
#include <signal.h>
#include <stdatomic.h>
#include <sys/stat.h>

#include "cli/cli.h"

static atomic_int interruption;

static void note_interruption(int number) {
  interruption = number;
}

bool is_interrupted(void) {
  return interruption != 0;
}

void end_if_interrupted(void) {
  if (interruption) raise(interruption);
}

/* With `text` NULL, it only checks that the file can be written, and keeps what the file holds. */
static bool write_file(const char *path, const char *text, const char *ending) {
  FILE *file = fopen(path, text ? "w" : "a");
  bool written = file && (!text || fprintf(file, "%s%s", text, ending) >= 0);
  if (file && fclose(file) != 0) written = false;
  if (!written) complain("cannot write %s: %m", path);
  return written;
}

/* A signal that is ignored, as under nohup, stays so. The second one ends the command at once. */
static void catch_once(int number) {
  struct sigaction before;
  const struct sigaction action = {.sa_handler = note_interruption,
                                   .sa_flags = SA_RESETHAND | SA_RESTART};
  if (sigaction(number, NULL, &before) == 0 && before.sa_handler != SIG_IGN) {
    sigaction(number, &action, NULL);
  }
}

bool reports_prepare(const options_t *options) {
  const char *paths[] = {options->stats, options->metrics, options->trace};
  bool any = false;
  for (size_t i = 0; i < sizeof paths / sizeof *paths; i++) {
    struct stat facts;
    /* Closing a pipe would tell its reader that nothing is coming. */
    const bool is_pipe = paths[i] && stat(paths[i], &facts) == 0 && S_ISFIFO(facts.st_mode);
    if (paths[i] && !is_pipe && !write_file(paths[i], NULL, NULL)) return false;
    any |= paths[i] != NULL;
  }
  if (any) {
    catch_once(SIGINT);
    catch_once(SIGTERM);
  }
  return true;
}

/* Takes over the report, which is NULL if it could not be made. */
static bool write_report(const char *path, pipeline_result_t *report,
                         const pipeline_error_t *error) {
  const char *text = pipeline_result_text(pipeline_result_outputs(report));
  const char *content = text ? text : pipeline_result_json(report);
  const bool written = content && write_file(path, content, text ? "" : "\n");
  if (!content) {
    complain("cannot write %s: %s", path, report ? "out of host memory" : error->message);
  }
  pipeline_result_release(report);
  return written;
}

static bool write_trace(const char *path) {
  pipeline_result_t *trace = NULL;
  pipeline_error_t error;
  pipeline_trace_stop(&trace, &error);
  const double dropped = number_at(
      pipeline_result_field(pipeline_result_outputs(trace), "metadata"), "dropped_events");
  if (dropped > 0) {
    complain("%s has only the end of the run; %.0f events are left out", path, dropped);
  }
  return write_report(path, trace, &error);
}

bool reports_write(const options_t *options, pipeline_t *pipeline) {
  pipeline_result_t *report = NULL;
  pipeline_error_t error;
  bool written = !options->trace || write_trace(options->trace);
  if (options->stats) {
    pipeline_accounts(pipeline, &report, &error);
    written &= write_report(options->stats, report, &error);
  }
  if (options->metrics) {
    pipeline_metrics(&pipeline, 1, &report, &error);
    written &= write_report(options->metrics, report, &error);
  }
  return written;
}
