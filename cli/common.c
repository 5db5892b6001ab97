/* What the commands share: loading, and running requests and jobs. */
#include <pthread.h>
#include <stdarg.h>
#include <string.h>

#include "cli/cli.h"

int complain(const char *format, ...) {
  char message[2048];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  progress_pause();
  fputs("tarn: ", stderr);
  print_plain(stderr, message, 0);
  fputc('\n', stderr);
  progress_resume();
  return EXIT_CANNOT_START;
}

static const char *const level_names[] = {"debug", "info", "warning", "error"};

static void print_log(pipeline_log_level_t level, const char *message, void *context) {
  (void)context;
  complain("%s: %s", level_names[level], message);
}

bool start_log(const char *level) {
  for (pipeline_log_level_t least = PIPELINE_LOG_DEBUG; least <= PIPELINE_LOG_ERROR; least++) {
    if (strcmp(level, level_names[least]) != 0) continue;
    pipeline_set_log(least, print_log, NULL);
    return true;
  }
  complain("--log takes debug, info, warning or error, not '%s'", level);
  return false;
}

/* An error in the log is the load's own failure, which is printed anyway. */
static void print_warning(pipeline_log_level_t level, const char *message, void *context) {
  if (level == PIPELINE_LOG_WARNING) print_log(level, message, context);
}

static pipeline_status_t load(const options_t *options, pipeline_t **out, pipeline_error_t *error) {
  const pipeline_options_t settings = {sizeof settings,   options->device,
                                       options->models,   .threads = options->jobs,
                                       .allow_pdf = true, .precision = options->precision};
  if (!options->logs) pipeline_set_log(PIPELINE_LOG_WARNING, print_warning, NULL);
  const pipeline_status_t status = pipeline_load(options->subject, &settings, out, error);
  if (!options->logs) pipeline_set_log(PIPELINE_LOG_WARNING, NULL, NULL);
  return status;
}

static pipeline_status_t set_limits(const options_t *options, pipeline_error_t *error) {
  if (!options->budget && !options->decode_budget && !options->max_pixels) return PIPELINE_OK;
  pipeline_pool_options_t pool = {.size = sizeof pool, .max_image_pixels = options->max_pixels};
  pipeline_status_t status = options->budget
                                 ? pipeline_parse_size(options->budget, &pool.budget_bytes, error)
                                 : PIPELINE_OK;
  if (!status && options->decode_budget) {
    status = pipeline_parse_size(options->decode_budget, &pool.decode_budget_bytes, error);
  }
  return status ? status : pipeline_pool_configure(options->device, &pool, error);
}

static pipeline_status_t set_galleries(const options_t *options, pipeline_t *pipeline,
                                       pipeline_error_t *error) {
  pipeline_status_t status = PIPELINE_OK;
  for (size_t i = 0; i < options->galleries.count && !status; i++) {
    const pipeline_override_t *gallery = &options->galleries.items[i];
    status = pipeline_swap_gallery(pipeline, gallery->name, gallery->value, NULL, error);
  }
  return status;
}

bool load_plugins(const options_t *options) {
  for (size_t i = 0; i < options->plugin_count; i++) {
    pipeline_error_t error;
    if (pipeline_load_plugin(options->plugins[i], &error) == PIPELINE_OK) continue;
    complain("%s", error.message);
    return false;
  }
  return true;
}

pipeline_t *open_pipeline(const options_t *options, pipeline_result_t **description) {
  pipeline_t *pipeline = NULL;
  pipeline_error_t error;
  if ((options->trace && pipeline_trace_start(&error)) || set_limits(options, &error) ||
      load(options, &pipeline, &error) || set_galleries(options, pipeline, &error) ||
      pipeline_describe(pipeline, description, &error)) {
    complain("%s", error.message);
    pipeline_release(pipeline);
    return NULL;
  }
  const pipeline_value_t *facts = pipeline_result_outputs(*description);
  if (!options->device || strcmp(options->device, "auto") == 0) {
    complain("running on %s (%s)", text_at(facts, "device"), text_at(facts, "product"));
  }
  return pipeline;
}

const pipeline_value_t *declared_inputs(const pipeline_result_t *description) {
  return pipeline_result_field(pipeline_result_outputs(description), "inputs");
}

pipeline_request_t page_request(const options_t *options, const page_t *page) {
  return (pipeline_request_t){.size = sizeof(pipeline_request_t),
                              .inputs = page->inputs,
                              .input_count = page->count,
                              .overrides = options->overrides.items,
                              .override_count = options->overrides.count,
                              .outputs = options->outputs,
                              .output_count = options->output_count};
}

pipeline_status_t run_page(const options_t *options, pipeline_t *pipeline, const page_t *page,
                           pipeline_result_t **out, pipeline_error_t *error) {
  const pipeline_request_t request = page_request(options, page);
  return pipeline_run(pipeline, &request, out, error);
}

void run_jobs(int count, void *(*work)(void *), void *context) {
  pthread_t threads[JOB_LIMIT];
  int started = 0;
  while (started < count && pthread_create(&threads[started], NULL, work, context) == 0) {
    char name[24];
    snprintf(name, sizeof name, "tarn job %d", started);
    pthread_setname_np(threads[started++], name);
  }
  if (!started) work(context);
  while (started) pthread_join(threads[--started], NULL);
}
