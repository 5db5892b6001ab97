/* What the commands share: loading, and running requests and jobs. */
#include <pthread.h>
#include <stdarg.h>
#include <string.h>

#include "cli/cli.h"

enum { JOB_LIMIT = 256 };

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

static pipeline_status_t set_budget(const options_t *options, pipeline_error_t *error) {
  if (!options->budget) return PIPELINE_OK;
  pipeline_pool_options_t pool = {.size = sizeof pool};
  pipeline_status_t status = pipeline_parse_size(options->budget, &pool.budget_bytes, error);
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

pipeline_t *open_pipeline(const options_t *options, pipeline_result_t **description) {
  const pipeline_options_t load = {sizeof load, options->device, options->models};
  pipeline_t *pipeline = NULL;
  pipeline_error_t error;
  if ((options->trace && pipeline_trace_start(&error)) || set_budget(options, &error) ||
      pipeline_load(options->subject, &load, &pipeline, &error) ||
      set_galleries(options, pipeline, &error) ||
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

pipeline_status_t run_feed(const options_t *options, pipeline_t *pipeline, const feed_t *feed,
                           pipeline_result_t **out, pipeline_error_t *error) {
  const pipeline_request_t request = {.size = sizeof request,
                                      .inputs = feed->inputs,
                                      .input_count = feed->count,
                                      .overrides = options->overrides.items,
                                      .override_count = options->overrides.count,
                                      .outputs = options->outputs,
                                      .output_count = options->output_count};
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
