/* Each operand is opened once, when its turn comes, and closed when its last page is done. So only
 * as many files are open, and as many pages in memory, as there are jobs. */
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"

struct open_operand {
  feed_t feed;         /* First, so that a task's feed leads back here. */
  atomic_size_t users; /* Its tasks, and the list while it has pages left. */
  size_t next_page;
};

static void release(open_operand_t *operand) {
  if (!operand || --operand->users) return;
  feed_clear(&operand->feed);
  free(operand);
}

static void note_no_memory(task_t *task) {
  snprintf(task->error.message, sizeof task->error.message, "out of memory");
}

/* On failure it returns NULL, and `task` has the error. */
static open_operand_t *open_next(tasks_t *tasks, task_t *task) {
  const char *text = tasks->operands.at[tasks->opened++];
  open_operand_t *operand = calloc(1, sizeof *operand);
  if (!operand) {
    note_no_memory(task);
    return NULL;
  }
  operand->users = 1;
  if (feed_open(&operand->feed, tasks->options, tasks->declared, text, &task->error)) {
    release(operand);
    return NULL;
  }
  operand->next_page = next_page(tasks->options->pages, 0, operand->feed.page_count);
  progress_add(operand->feed.chosen_count - 1);
  return operand;
}

/* A title that is taken gets the operand's position too, so that nothing is overwritten. */
static bool add_title(tasks_t *tasks, task_t *task) {
  const char *name = feed_title(task->feed);
  char *title = task->shown_page ? format_text("%s.page-%zu", name, task->page) : strdup(name);
  if (!tasks->titles) tasks->titles = json_object();
  while (title && json_object_get(tasks->titles, title)) {
    char *longer = format_text("%s.%zu", title, tasks->opened);
    free(title);
    title = longer;
  }
  task->title = title;
  return title && json_object_set_new_nocheck(tasks->titles, title, json_true()) == 0;
}

static void take_page(tasks_t *tasks, task_t *task) {
  const options_t *options = tasks->options;
  open_operand_t *operand = tasks->current;
  task->feed = &operand->feed;
  task->page = operand->next_page;
  task->shown_page = operand->feed.page_count > 1 ? task->page : 0;
  if ((options->draw || options->crops) && !add_title(tasks, task)) {
    note_no_memory(task);
    task->feed = NULL;
  } else {
    operand->users++;
  }
  operand->next_page = next_page(options->pages, task->page, operand->feed.page_count);
  if (operand->next_page) return;
  tasks->current = NULL;
  release(operand);
}

bool tasks_take(tasks_t *tasks, task_t *task) {
  pthread_mutex_lock(&tasks->lock);
  const bool any_left = tasks->current || tasks->opened < tasks->operands.count;
  if (any_left) {
    *task = (task_t){.position = tasks->taken++};
    if (!tasks->current) tasks->current = open_next(tasks, task);
    task->operand = tasks->operands.at[tasks->opened - 1];
    if (tasks->current) take_page(tasks, task);
  }
  pthread_mutex_unlock(&tasks->lock);
  return any_left;
}

void task_clear(task_t *task) {
  release((open_operand_t *)task->feed);
  free(task->title);
}

void tasks_clear(tasks_t *tasks) {
  release(tasks->current);
  json_decref(tasks->titles);
  operands_clear(&tasks->operands);
}
