/* tarn run. Jobs take tasks in order, and each waits for its turn to print. */
#include <errno.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "cli/cli.h"

typedef struct batch {
  const options_t *options;
  pipeline_t *pipeline;
  tasks_t tasks;
  /* Held to take a task, and until a frame is submitted, so that each sequence keeps its order. */
  pthread_mutex_t taking;
  atomic_bool failed;
  atomic_bool cannot_write; /* Once this is set, no more tasks are begun. */
  pthread_mutex_t lock;
  pthread_cond_t turn;
  size_t printed;
} batch_t;

/* A task's request, from its inputs to its answer. */
typedef struct work {
  task_t task;
  page_t page;
  pipeline_result_t *result;
  bool is_submitted;
  sem_t answered;
} work_t;

static void print_outcome(batch_t *batch, const task_t *task, const pipeline_result_t *result,
                          const char *outputs) {
  const bool as_text = batch->options->text;
  const char *failure = result ? "cannot write the outputs" : task->error.message;
  const short_text_t place = show_place(task);
  const pipeline_value_t *cut = pipeline_result_field(pipeline_result_details(result), "cut_short");
  for (size_t i = 0; i < pipeline_result_count(cut); i++) {
    complain("%s%s: step '%s' reached its limit, and dropped some items", task->operand, place.text,
             pipeline_result_text(pipeline_result_item(cut, i)));
  }
  if (as_text && !outputs) complain("%s%s: %s", task->operand, place.text, failure);
  /* A pipe may end on the same terminal, as in tarn run ... | jq. */
  progress_pause();
  if (!as_text) print_row(task, outputs, failure);
  if (as_text && outputs) print_texts(task, pipeline_result_outputs(result));
  if (fflush(stdout) != 0 || ferror(stdout)) batch->cannot_write = true;
  progress_resume();
  progress_advance(!outputs);
}

/* Call it right after a picture or a crop could not be written. Only a full disk stops the run,
 * since another error may concern that file alone. */
static void stop_if_disk_is_full(batch_t *batch) {
  if (errno == ENOSPC || errno == EDQUOT) batch->cannot_write = true;
}

static bool draw(batch_t *batch, const char *title, const pipeline_input_t *image,
                 const pipeline_result_t *result) {
  const char *folder = batch->options->draw;
  if (!image) {
    complain("cannot draw %s: it has no image", title);
    return false;
  }
  char *path = format_text("%s/%s.svg", folder, title);
  const bool drawn = path && draw_result(path, image, pipeline_result_outputs(result));
  if (!drawn) {
    stop_if_disk_is_full(batch);
    complain("cannot draw %s in %s: %m", title, folder);
  }
  free(path);
  return drawn;
}

static char *outputs_of(batch_t *batch, const char *title, const pipeline_result_t *result) {
  if (!batch->options->crops) return outputs_with_crops(result, NULL);
  char *stem = format_text("%s/%s", batch->options->crops, title);
  char *outputs = stem ? outputs_with_crops(result, stem) : NULL;
  if (!outputs) stop_if_disk_is_full(batch);
  free(stem);
  return outputs;
}

static void on_answer(pipeline_result_t *result, const pipeline_error_t *error, void *context) {
  work_t *work = context;
  work->result = result;
  if (error) work->task.error = *error;
  sem_post(&work->answered);
}

/* A frame is submitted, and not run, so that the next can follow it before it is answered. */
static void submit_frame(batch_t *batch, work_t *work) {
  task_t *task = &work->task;
  if (feed_read_frame(task->feed, batch->options, task->frame, &work->page, &task->error)) return;
  pipeline_request_t request = page_request(batch->options, &work->page);
  request.sequence = task->sequence;
  request.starts_sequence = task->starts_sequence;
  sem_init(&work->answered, false, 0);
  work->is_submitted = pipeline_submit(batch->pipeline, &request, on_answer, work, NULL,
                                       &task->error) == PIPELINE_OK;
}

static bool take_work(batch_t *batch, work_t *work) {
  *work = (work_t){0};
  pthread_mutex_lock(&batch->taking);
  const bool taken =
      !is_interrupted() && !batch->cannot_write && tasks_take(&batch->tasks, &work->task);
  if (taken && work->task.feed && work->task.frame) submit_frame(batch, work);
  pthread_mutex_unlock(&batch->taking);
  return taken;
}

static void get_answer(batch_t *batch, work_t *work) {
  const options_t *options = batch->options;
  task_t *task = &work->task;
  while (work->is_submitted && sem_wait(&work->answered) != 0) continue; /* A signal came. */
  if (task->feed && !task->frame &&
      !feed_read(task->feed, options, task->page, options->draw != NULL, &work->page,
                 &task->error)) {
    run_page(options, batch->pipeline, &work->page, &work->result, &task->error);
  }
}

static void finish(batch_t *batch, work_t *work) {
  const task_t *task = &work->task;
  pipeline_result_t *result = work->result;
  const pipeline_input_t *image = task->frame ? &task->frame->rgb : page_image(&work->page);
  if (result && batch->options->draw && !draw(batch, task->title, image, result)) {
    batch->failed = true;
  }
  char *outputs = result ? outputs_of(batch, task->title, result) : NULL;
  if (!outputs) batch->failed = true;
  page_clear(&work->page);
  pthread_mutex_lock(&batch->lock);
  while (batch->printed != task->position) pthread_cond_wait(&batch->turn, &batch->lock);
  if (!ferror(stdout)) print_outcome(batch, task, result, outputs);
  batch->printed++;
  pthread_cond_broadcast(&batch->turn);
  pthread_mutex_unlock(&batch->lock);
  free(outputs);
  pipeline_result_release(result);
}

static void *job(void *context) {
  batch_t *batch = context;
  for (work_t work; take_work(batch, &work);) {
    get_answer(batch, &work);
    finish(batch, &work);
    task_clear(&work.task);
  }
  return NULL;
}

/* Creates the folder and any missing folders above it. A NULL path needs none. */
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
  tasks_t *tasks = &batch->tasks;
  if (!make_folder(options->draw) || !make_folder(options->crops) || !reports_prepare(options)) {
    return EXIT_CANNOT_START;
  }
  if (!operands_expand(&tasks->operands, options, tasks->declared)) {
    return complain("out of host memory");
  }
  progress_begin(tasks->operands.count);
  run_jobs(options->jobs, job, batch);
  progress_end();
  if (options->text) print_accounts(batch->pipeline);
  if (!reports_write(options, batch->pipeline) || batch->cannot_write) return EXIT_CANNOT_START;
  return batch->failed ? EXIT_INPUT_FAILED : EXIT_SUCCESS;
}

int command_run(const options_t *options) {
  pipeline_result_t *description = NULL;
  batch_t batch = {options, open_pipeline(options, &description),
                   .taking = PTHREAD_MUTEX_INITIALIZER, .lock = PTHREAD_MUTEX_INITIALIZER,
                   .turn = PTHREAD_COND_INITIALIZER};
  if (!batch.pipeline) return EXIT_CANNOT_START;
  const pipeline_value_t *limits =
      pipeline_result_field(pipeline_result_outputs(description), "sequences");
  batch.tasks = (tasks_t){options, declared_inputs(description), batch.pipeline,
                          limits ? (size_t)number_at(limits, "max") : 0};
  const int status = run_batch(&batch);
  tasks_clear(&batch.tasks);
  pipeline_result_release(description);
  pipeline_release(batch.pipeline);
  return status;
}
