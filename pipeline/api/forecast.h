/* Estimates how long a new request would take, so that one that cannot meet its time limit is
 * refused before it costs anything. A wrong refusal is worse than a wasted run, so the estimate
 * errs low. */
#ifndef TARN_PIPELINE_API_FORECAST_H
#define TARN_PIPELINE_API_FORECAST_H

#include <pthread.h>

#include "engine/runtime/ticket.h"

typedef struct forecast {
  pthread_mutex_t lock;
  size_t unanswered[PRIORITY_COUNT];
  double quickest;       /* About the least that recent requests took; 0 until one has ended. */
  double gap;            /* The mean time between answers while there is a backlog. */
  double gap_count;      /* How many gaps that mean stands for. */
  double backlog_answer; /* When the last answer came, if it left a backlog; else 0. */
} forecast_t;

void forecast_init(forecast_t *forecast);
void forecast_clear(forecast_t *forecast);

/* Counts the request as unanswered. With `refuses`, it instead fails with PIPELINE_TIMED_OUT if the
 * request is expected to miss its deadline. */
pipeline_status_t forecast_admit(forecast_t *forecast, const ticket_t *ticket, bool refuses,
                                 pipeline_error_t *error);
/* Ends a request that was admitted. Only a success teaches anything of times. */
void forecast_end(forecast_t *forecast, const ticket_t *ticket, bool succeeded);

#endif
