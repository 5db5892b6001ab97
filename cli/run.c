/* tarn run. Jobs take inputs in order, and each waits for its turn to print. */
#include <errno.h>
#include <jansson.h>
#include <limits.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/cli.h"

typedef struct batch {
  const options_t *options;
  pipeline_t *pipeline;
  atomic_size_t next;
  atomic_bool failed;
  pthread_mutex_t lock;
  pthread_cond_t turn;
  size_t printed;
} batch_t;

/* JSON is UTF-8, but a path is any bytes. In one that is not, those outside ASCII become \xNN. */
static void print_json_string(const char *text) {
  json_t *string = json_string(text);
  if (!string) {
    char escaped[4 * PATH_MAX + 1] = "";
    char *end = escaped;
    for (size_t i = 0; i < PATH_MAX && text[i]; i++) {
      end += sprintf(end, text[i] & 0x80 ? "\\x%02x" : "%c", (unsigned char)text[i]);
    }
    string = json_string(escaped);
  }
  json_dumpf(string, stdout, JSON_ENCODE_ANY);
  json_decref(string);
}

/* `outputs` is a JSON object, or NULL for a failure. */
static void print_json_line(const char *path, const char *outputs, const char *failure) {
  fputs("{\"input\": ", stdout);
  print_json_string(path);
  if (outputs) {
    printf("%s%s\n", outputs[1] == '}' ? "" : ", ", outputs + 1);
    return;
  }
  fputs(", \"error\": ", stdout);
  print_json_string(failure);
  puts("}");
}

static void print_texts(const pipeline_value_t *value) {
  const char *text = pipeline_result_text(value);
  if (text) {
    print_plain(stdout, text, 0);
    putchar('\n');
  }
  for (size_t i = 0; i < pipeline_result_count(value); i++) print_texts(child_of(value, i));
}

static void print_outcome(const options_t *options, const char *path,
                          const pipeline_result_t *result, const char *failure) {
  const pipeline_value_t *cut = pipeline_result_field(pipeline_result_details(result), "cut_short");
  for (size_t i = 0; i < pipeline_result_count(cut); i++) {
    complain("%s: step '%s' reached its limit, and dropped some items", path,
             pipeline_result_text(pipeline_result_item(cut, i)));
  }
  if (!options->text) {
    print_json_line(path, pipeline_result_json(result), failure);
  } else if (result) {
    fputs("== ", stdout);
    print_plain(stdout, path, 0);
    putchar('\n');
    print_texts(pipeline_result_outputs(result));
    putchar('\n');
  } else {
    complain("%s: %s", path, failure);
  }
  fflush(stdout);
}

/* An input whose name an earlier one has gets its position too, so that no picture is overwritten.
 */
static bool draw(const options_t *options, size_t index, const pipeline_input_t *image,
                 const pipeline_result_t *result) {
  const char *name = basename(options->inputs[index]);
  size_t twin = 0;
  while (strcmp(basename(options->inputs[twin]), name) != 0) twin++;
  char *path = NULL;
  int length = twin == index ? asprintf(&path, "%s/%s.svg", options->draw, name)
                             : asprintf(&path, "%s/%s.%zu.svg", options->draw, name, index + 1);
  bool drawn = length > 0 && draw_result(path, image, pipeline_result_outputs(result));
  if (!drawn) complain("cannot draw %s in %s: %m", name, options->draw);
  if (length > 0) free(path);
  return drawn;
}

static void process(batch_t *batch, size_t index) {
  const options_t *options = batch->options;
  pipeline_input_t *image = NULL;
  pipeline_result_t *result = NULL;
  pipeline_error_t error;
  if (decode_file(options->inputs[index], &image, &error) == PIPELINE_OK)
    run_image(batch->pipeline, image, &result, &error);
  if (result && options->draw && !draw(options, index, image, result)) batch->failed = true;
  if (!pipeline_result_json(result)) batch->failed = true;
  pipeline_image_free(image);
  pthread_mutex_lock(&batch->lock);
  while (batch->printed != index) pthread_cond_wait(&batch->turn, &batch->lock);
  print_outcome(options, options->inputs[index], result,
                result ? "out of host memory" : error.message);
  batch->printed++;
  pthread_cond_broadcast(&batch->turn);
  pthread_mutex_unlock(&batch->lock);
  pipeline_result_release(result);
}

static void *job(void *context) {
  batch_t *batch = context;
  for (size_t index; (index = batch->next++) < batch->options->input_count;) process(batch, index);
  return NULL;
}

int command_run(const options_t *options) {
  if (options->draw && mkdir(options->draw, 0777) != 0 && errno != EEXIST) {
    return complain("cannot create %s: %m", options->draw);
  }
  pipeline_result_t *description = NULL;
  batch_t batch = {options, open_pipeline(options, &description), .lock = PTHREAD_MUTEX_INITIALIZER,
                   .turn = PTHREAD_COND_INITIALIZER};
  if (!batch.pipeline) return EXIT_CANNOT_START;
  run_jobs(options->jobs, job, &batch);
  if (options->text) print_accounts(batch.pipeline);
  int status = batch.failed ? EXIT_INPUT_FAILED : EXIT_SUCCESS;
  if (!write_stats(options, batch.pipeline)) status = EXIT_CANNOT_START;
  pipeline_result_release(description);
  pipeline_release(batch.pipeline);
  return status;
}
