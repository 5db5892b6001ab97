/* A request that waits in a queue. It outlasts the call of pipeline_submit, so it keeps copies of
 * the request's lists, names and shapes. The inputs' data is not copied, and stays the caller's. */
#ifndef TARN_PIPELINE_API_SUBMISSION_H
#define TARN_PIPELINE_API_SUBMISSION_H

#include <sys/queue.h>

#include "base/arena.h"
#include "pipeline/api/service.h"

typedef struct submission {
  TAILQ_ENTRY(submission) link;
  struct submission_list *list; /* The queue's list that it is in. */
  LIST_ENTRY(submission) bucket_link;
  visit_t visit; /* Its request's lists and names lie in `arena`. */
  arena_t arena;
  pipeline_callback_t *callback;
  void *context;

  /* A sequence's submissions are linked in order, until their callbacks have returned. */
  struct submission *earlier;
  struct submission *later;
  LIST_ENTRY(submission) latest_link; /* While it is the last of them. */
  bool has_started;                   /* Whether a runner has taken it in its turn. */
  /* Its outcome. If `is_parked`, that waits for the earlier one's callback. */
  bool is_parked;
  pipeline_result_t *result;
  pipeline_error_t error;
} submission_t;

/* Copies the lists and names of a request that has been admitted, checking only what copying needs;
 * the rest is checked when it runs. On failure `*out` is NULL. */
pipeline_status_t submission_create(const visit_t *visit, submission_t **out,
                                    pipeline_error_t *error);
void submission_destroy(submission_t *submission);

#endif
