/* What the commands share: loading, reading files and running jobs. */
#include <pthread.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"

enum { FILE_LIMIT = 1 << 30, JOB_LIMIT = 256 };

int complain(const char *format, ...) {
  char message[2048];
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(message, sizeof message, format, arguments);
  va_end(arguments);
  fputs("tarn: ", stderr);
  print_plain(stderr, message, 0);
  fputc('\n', stderr);
  return EXIT_CANNOT_START;
}

static pipeline_status_t set_budget(const options_t *options, pipeline_error_t *error) {
  if (!options->budget) return PIPELINE_OK;
  pipeline_pool_options_t pool = {.size = sizeof pool};
  pipeline_status_t status = pipeline_parse_size(options->budget, &pool.budget_bytes, error);
  return status ? status : pipeline_pool_configure(options->device, &pool, error);
}

pipeline_t *open_pipeline(const options_t *options, pipeline_result_t **description) {
  const pipeline_options_t load = {sizeof load, options->device, options->models};
  pipeline_t *pipeline = NULL;
  pipeline_error_t error;
  if (set_budget(options, &error) || pipeline_load(options->subject, &load, &pipeline, &error) ||
      pipeline_describe(pipeline, description, &error)) {
    complain("%s", error.message);
    pipeline_release(pipeline);
    return NULL;
  }
  const pipeline_value_t *facts = pipeline_result_outputs(*description);
  const pipeline_value_t *inputs = pipeline_result_field(facts, "inputs");
  const pipeline_value_t *first = child_of(inputs, 0);
  if (options->input_count &&
      (pipeline_result_count(inputs) != 1 || strcmp(text_at(first, "type"), "image") != 0)) {
    complain("%s: the command line can feed only a pipeline whose one input is an image",
             options->subject);
    pipeline_result_release(*description);
    pipeline_release(pipeline);
    return NULL;
  }
  if (!options->device || strcmp(options->device, "auto") == 0) {
    complain("running on %s (%s)", text_at(facts, "device"), text_at(facts, "product"));
  }
  return pipeline;
}

bool write_stats(const options_t *options, pipeline_t *pipeline) {
  if (!options->stats) return true;
  pipeline_result_t *accounts = NULL;
  pipeline_accounts(pipeline, &accounts, NULL);
  const char *json = pipeline_result_json(accounts);
  FILE *file = json ? fopen(options->stats, "w") : NULL;
  bool written = file && fprintf(file, "%s\n", json) > 0;
  if (file && fclose(file) != 0) written = false;
  if (!written) complain("cannot write %s: %m", options->stats);
  pipeline_result_release(accounts);
  return written;
}

/* Reads to the end, or just past the limit. The path may be a pipe, so its size is not asked. */
static bool read_all(FILE *file, char **data, size_t *bytes) {
  for (size_t capacity = 1 << 18; !feof(file) && *bytes <= FILE_LIMIT; capacity *= 4) {
    if (capacity > FILE_LIMIT) capacity = (size_t)FILE_LIMIT + 1;
    char *grown = realloc(*data, capacity);
    if (!grown) return false;
    *data = grown;
    *bytes += fread(grown + *bytes, 1, capacity - *bytes, file);
    if (ferror(file)) return false;
  }
  return true;
}

pipeline_status_t decode_file(const char *path, pipeline_input_t **out, pipeline_error_t *error) {
  char *data = NULL;
  size_t bytes = 0;
  pipeline_status_t status = PIPELINE_BAD_INPUT;
  FILE *file = fopen(path, "rb");
  if (!file || !read_all(file, &data, &bytes)) {
    snprintf(error->message, sizeof error->message, "cannot read the file: %m");
  } else if (bytes > FILE_LIMIT) {
    snprintf(error->message, sizeof error->message, "the file is over the limit of 1 GiB");
  } else {
    status = pipeline_image_decode(data, bytes, out, error);
  }
  if (file) fclose(file);
  free(data);
  return status;
}

pipeline_status_t run_image(pipeline_t *pipeline, const pipeline_input_t *image,
                            pipeline_result_t **out, pipeline_error_t *error) {
  const pipeline_request_t request = {.size = sizeof request, .inputs = image, .input_count = 1};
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
