/* Each operand is opened once, when its turn comes, and closed when its last request is done. So
 * only as many files are open, and as many pages in memory, as there are jobs. Videos that follow
 * one another are open together, and give a frame each by turns. */
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"

/* So many videos are read at once, or one for each job if that is more. */
enum { VIDEOS_SIDE_BY_SIDE = 8 };

struct open_operand {
  feed_t feed;              /* First, so that a task's feed leads back here. */
  atomic_size_t users;      /* Its tasks, and the list while it has requests left. */
  size_t position;          /* Among the operands, from 1. */
  pipeline_status_t status; /* Of opening it. */
  pipeline_error_t error;
  size_t next_page;

  video_t *video;
  char sequence[24];
  char *title;
  size_t frames_given;
  size_t frames_promised; /* What it has added to the total of the progress. */
};

static void release(open_operand_t *operand) {
  if (!operand || --operand->users) return;
  video_close(operand->video);
  feed_clear(&operand->feed);
  free(operand->title);
  free(operand);
}

static bool wants_titles(const tasks_t *tasks) {
  return tasks->options->draw || tasks->options->crops;
}

/* A title that is taken gets the operand's position too, so that nothing is overwritten. The caller
 * frees it. NULL when out of memory. */
static char *new_title(tasks_t *tasks, const open_operand_t *operand, size_t shown_page) {
  const char *name = feed_title(&operand->feed);
  char *title = shown_page ? format_text("%s.page-%zu", name, shown_page) : strdup(name);
  if (!tasks->titles) tasks->titles = json_object();
  while (title && json_object_get(tasks->titles, title)) {
    char *longer = format_text("%s.%zu", title, operand->position);
    free(title);
    title = longer;
  }
  if (title && json_object_set_new_nocheck(tasks->titles, title, json_true()) == 0) return title;
  free(title);
  return NULL;
}

static pipeline_status_t start_video(tasks_t *tasks, open_operand_t *operand) {
  const options_t *options = tasks->options;
  const feed_t *feed = &operand->feed;
  const video_options_t settings = {options->every, options->max_pixels, options->draw != NULL};
  snprintf(operand->sequence, sizeof operand->sequence, "%zu", operand->position);
  operand->frames_promised = 1;
  if (wants_titles(tasks)) operand->title = new_title(tasks, operand, 0);
  if (operand->title || !wants_titles(tasks)) {
    operand->video = video_start(feed->video_path, feed->container, &settings);
  }
  return operand->video ? PIPELINE_OK : error_no_memory(&operand->error);
}

/* Opens the next operand, as one of the `videos` or else as `current`, which may have failed. False
 * when out of memory. */
static bool open_next(tasks_t *tasks) {
  const options_t *options = tasks->options;
  const char *text = tasks->operands.at[tasks->opened++];
  open_operand_t *operand = calloc(1, sizeof *operand);
  if (!operand) return false;
  feed_t *feed = &operand->feed;
  operand->users = 1;
  operand->position = tasks->opened;
  operand->status = feed_open(feed, options, tasks->declared, text, &operand->error);
  if (!operand->status && feed->video_path) operand->status = start_video(tasks, operand);
  if (operand->video) {
    tasks->videos[tasks->video_count++] = operand;
    return true;
  }
  tasks->current = operand;
  operand->next_page = next_page(options->pages, 0, feed->page_count);
  if (!operand->status) progress_add((ptrdiff_t)feed->chosen_count - 1);
  return true;
}

/* Gives the task its feed, unless its title was wanted and could not be made. */
static void share_feed(const tasks_t *tasks, open_operand_t *operand, task_t *task) {
  if (wants_titles(tasks) && !task->title) {
    (void)error_no_memory(&task->error);
    return;
  }
  task->feed = &operand->feed;
  operand->users++;
}

static void take_page(tasks_t *tasks, task_t *task) {
  open_operand_t *operand = tasks->current;
  const size_t page_count = operand->feed.page_count;
  task->operand = tasks->operands.at[operand->position - 1];
  task->error = operand->error;
  if (operand->status == PIPELINE_OK) {
    task->page = operand->next_page;
    task->shown_page = page_count > 1 ? task->page : 0;
    if (wants_titles(tasks)) task->title = new_title(tasks, operand, task->shown_page);
    share_feed(tasks, operand, task);
    operand->next_page = next_page(tasks->options->pages, task->page, page_count);
    if (operand->next_page) return;
  }
  tasks->current = NULL;
  release(operand);
}

static void promise_frames(open_operand_t *operand, size_t count) {
  if (count < operand->frames_given) count = operand->frames_given;
  progress_add((ptrdiff_t)(count - operand->frames_promised));
  operand->frames_promised = count;
}

/* Gives the video whose turn it is a task: its next frame, or the error that it ends with. False if
 * it has ended well. */
static bool take_frame(tasks_t *tasks, task_t *task) {
  open_operand_t *operand = tasks->videos[0];
  memmove(tasks->videos, tasks->videos + 1, --tasks->video_count * sizeof(open_operand_t *));
  task->operand = tasks->operands.at[operand->position - 1];
  const pipeline_status_t status = video_take(operand->video, &task->frame, &task->error);
  operand->frames_given += task->frame || status;
  promise_frames(operand, task->frame ? task->frame->expected_count : 0);
  if (!task->frame) {
    pipeline_close_sequence(tasks->pipeline, operand->sequence);
    release(operand);
    return status != PIPELINE_OK;
  }
  tasks->videos[tasks->video_count++] = operand;
  task->page = 1;
  task->sequence = operand->sequence;
  task->starts_sequence = operand->frames_given == 1;
  if (operand->title) {
    task->title = format_text("%s.frame-%06zu", operand->title, task->frame->number);
  }
  share_feed(tasks, operand, task);
  return true;
}

static bool may_open(const tasks_t *tasks) {
  const size_t videos = tasks->video_count;
  const bool has_no_sequence_left = videos && videos == tasks->sequence_limit;
  return !tasks->current && tasks->opened < tasks->operands.count && !has_no_sequence_left &&
         (videos < VIDEOS_SIDE_BY_SIDE || videos < (size_t)tasks->options->jobs);
}

bool tasks_take(tasks_t *tasks, task_t *task) {
  *task = (task_t){.position = tasks->taken};
  for (bool found = false; !found;) {
    if (may_open(tasks)) {
      found = !open_next(tasks);
      task->operand = tasks->operands.at[tasks->opened - 1];
      if (found) (void)error_no_memory(&task->error);
    } else if (tasks->video_count) {
      found = take_frame(tasks, task);
    } else if (tasks->current) {
      take_page(tasks, task);
      found = true;
    } else {
      return false;
    }
  }
  tasks->taken++;
  return true;
}

void task_clear(task_t *task) {
  frame_free(task->frame);
  release((open_operand_t *)task->feed);
  free(task->title);
}

void tasks_clear(tasks_t *tasks) {
  while (tasks->video_count) release(tasks->videos[--tasks->video_count]);
  release(tasks->current);
  json_decref(tasks->titles);
  operands_clear(&tasks->operands);
}
