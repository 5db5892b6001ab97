/* tarn run. Jobs take inputs in order, and each waits for its turn to print. */
#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/cli.h"

typedef struct batch {
  const options_t *options;
  pipeline_t *pipeline;
  const pipeline_value_t *declared;
  operands_t operands;
  char **titles; /* What each request's files are named after. */
  atomic_size_t next;
  atomic_bool failed;
  pthread_mutex_t lock;
  pthread_cond_t turn;
  size_t printed;
} batch_t;

static void print_json_string(const char *text) {
  json_t *string = json_of_bytes(text);
  char *json = json_dumps(string, JSON_ENCODE_ANY);
  print_json_text(json ? json : "null");
  free(json);
  json_decref(string);
}

/* `outputs` is a JSON object, or NULL for a failure. */
static void print_row(const char *path, const char *outputs, const char *failure) {
  fputs("{\"input\": ", stdout);
  print_json_string(path);
  if (outputs) {
    if (outputs[1] != '}') fputs(", ", stdout);
    print_json_line(outputs + 1);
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
                          const pipeline_result_t *result, const char *outputs,
                          const char *failure) {
  const pipeline_value_t *cut = pipeline_result_field(pipeline_result_details(result), "cut_short");
  for (size_t i = 0; i < pipeline_result_count(cut); i++) {
    complain("%s: step '%s' reached its limit, and dropped some items", path,
             pipeline_result_text(pipeline_result_item(cut, i)));
  }
  if (options->text && !outputs) complain("%s: %s", path, failure);
  /* A pipe may end on the same terminal, as in tarn run ... | jq. */
  progress_pause();
  if (!options->text) {
    print_row(path, outputs, failure);
  } else if (outputs) {
    fputs("== ", stdout);
    print_plain(stdout, path, 0);
    putchar('\n');
    print_texts(pipeline_result_outputs(result));
    putchar('\n');
  }
  fflush(stdout);
  progress_resume();
  progress_advance(!outputs);
}

static bool draw(const batch_t *batch, size_t index, const pipeline_input_t *image,
                 const pipeline_result_t *result) {
  const char *folder = batch->options->draw;
  const char *title = batch->titles[index];
  if (!image) {
    complain("cannot draw %s: it has no image", title);
    return false;
  }
  char *path = format_text("%s/%s.svg", folder, title);
  const bool drawn = path && draw_result(path, image, pipeline_result_outputs(result));
  if (!drawn) complain("cannot draw %s in %s: %m", title, folder);
  free(path);
  return drawn;
}

static char *outputs_of(const batch_t *batch, size_t index, const pipeline_result_t *result) {
  if (!batch->options->crops) return outputs_with_crops(result, NULL);
  char *stem = format_text("%s/%s", batch->options->crops, batch->titles[index]);
  char *outputs = stem ? outputs_with_crops(result, stem) : NULL;
  free(stem);
  return outputs;
}

static void process(batch_t *batch, size_t index) {
  const options_t *options = batch->options;
  feed_t feed;
  pipeline_result_t *result = NULL;
  pipeline_error_t error;
  if (!feed_split(&feed, batch->declared, batch->operands.at[index], &error) &&
      !feed_read(&feed, false, &error)) {
    run_feed(options, batch->pipeline, &feed, &result, &error);
  }
  if (result && options->draw && !draw(batch, index, feed_image(&feed), result))
    batch->failed = true;
  char *outputs = result ? outputs_of(batch, index, result) : NULL;
  if (!outputs) batch->failed = true;
  feed_clear(&feed);
  pthread_mutex_lock(&batch->lock);
  while (batch->printed != index) pthread_cond_wait(&batch->turn, &batch->lock);
  print_outcome(options, batch->operands.at[index], result, outputs,
                result ? "cannot write the outputs" : error.message);
  batch->printed++;
  pthread_cond_broadcast(&batch->turn);
  pthread_mutex_unlock(&batch->lock);
  free(outputs);
  pipeline_result_release(result);
}

static void *job(void *context) {
  batch_t *batch = context;
  for (size_t index; !is_interrupted() && (index = batch->next++) < batch->operands.count;) {
    process(batch, index);
  }
  return NULL;
}

/* A title that is taken gets the request's position too, so that nothing is overwritten. */
static bool add_title(batch_t *batch, size_t index, json_t *taken) {
  feed_t feed;
  pipeline_error_t reported_later;
  feed_split(&feed, batch->declared, batch->operands.at[index], &reported_later);
  char *title = strdup(feed_title(&feed));
  feed_clear(&feed);
  while (title && json_object_get(taken, title)) {
    char *longer = format_text("%s.%zu", title, index + 1);
    free(title);
    title = longer;
  }
  batch->titles[index] = title;
  return title && json_object_set_new_nocheck(taken, title, json_true()) == 0;
}

static bool find_titles(batch_t *batch) {
  json_t *taken = json_object();
  batch->titles = calloc(batch->operands.count, sizeof *batch->titles);
  bool found = batch->titles != NULL;
  for (size_t i = 0; found && i < batch->operands.count; i++) found = add_title(batch, i, taken);
  json_decref(taken);
  return found;
}

/* With the folders above it. */
static bool make_folder(const char *path) {
  if (!path) return true;
  char *start = strdup(path);
  for (char *slash = start; slash && *slash && (slash = strchr(slash + 1, '/'));) {
    *slash = '\0';
    mkdir(start, 0777);
    *slash = '/';
  }
  free(start);
  if (mkdir(path, 0777) == 0 || (errno == EEXIST && is_folder(path))) return true;
  complain("cannot create the folder %s: %m", path);
  return false;
}

static int run_batch(batch_t *batch) {
  const options_t *options = batch->options;
  if (!make_folder(options->draw) || !make_folder(options->crops) || !reports_prepare(options)) {
    return EXIT_CANNOT_START;
  }
  if (!operands_expand(&batch->operands, options, batch->declared) || !find_titles(batch)) {
    return complain("out of host memory");
  }
  progress_begin(batch->operands.count);
  run_jobs(options->jobs, job, batch);
  progress_end();
  if (options->text) print_accounts(batch->pipeline);
  if (!reports_write(options, batch->pipeline)) return EXIT_CANNOT_START;
  return batch->failed ? EXIT_INPUT_FAILED : EXIT_SUCCESS;
}

int command_run(const options_t *options) {
  pipeline_result_t *description = NULL;
  batch_t batch = {options, open_pipeline(options, &description), .lock = PTHREAD_MUTEX_INITIALIZER,
                   .turn = PTHREAD_COND_INITIALIZER};
  if (!batch.pipeline) return EXIT_CANNOT_START;
  batch.declared = declared_inputs(description);
  const int status = run_batch(&batch);
  for (size_t i = 0; batch.titles && i < batch.operands.count; i++) free(batch.titles[i]);
  free(batch.titles);
  operands_clear(&batch.operands);
  pipeline_result_release(description);
  pipeline_release(batch.pipeline);
  return status;
}
