#include "pipeline/api/forecast.h"

#include <math.h>

#include "base/numbers.h"
#include "engine/runtime/lanes.h"

/* Batches end together, so the mean gap must span several of them. */
static const double GAP_MEMORY = 128;
/* `quickest` rises by this much at most with each answer. It falls by as much with each refusal
 * that it alone causes, or a time that has gone stale would refuse requests for ever. */
static const double DRIFT = 1.05;

void forecast_init(forecast_t *forecast) {
  *forecast = (forecast_t){0};
  pthread_mutex_init(&forecast->lock, NULL);
}

void forecast_clear(forecast_t *forecast) {
  pthread_mutex_destroy(&forecast->lock);
}

static size_t unanswered_from(const forecast_t *forecast, priority_t least) {
  size_t count = 0;
  for (int priority = least; priority < PRIORITY_COUNT; priority++) {
    count += forecast->unanswered[priority];
  }
  return count;
}

pipeline_status_t forecast_admit(forecast_t *forecast, const ticket_t *ticket, bool refuses,
                                 pipeline_error_t *error) {
  const double limit = ticket->deadline - ticket->arrived;
  pthread_mutex_lock(&forecast->lock);
  const size_t ahead = unanswered_from(forecast, ticket->priority);
  const double gap = forecast->gap_count ? forecast->gap : forecast->quickest / COMMON_LANES;
  const double queued = (double)ahead * gap;
  const double expected = fmax(forecast->quickest, queued);
  const bool late = refuses && limit > 0 && expected > limit;
  if (late && queued <= limit) forecast->quickest /= DRIFT;
  forecast->unanswered[ticket->priority] += !late;
  pthread_mutex_unlock(&forecast->lock);
  if (!late) return PIPELINE_OK;
  return error_set(error, PIPELINE_TIMED_OUT,
                   "the request was refused: with %zu ahead of it, it would take about %.3g ms, "
                   "and its limit is %.6g ms",
                   ahead, expected * 1e3, limit * 1e3);
}

void forecast_end(forecast_t *forecast, const ticket_t *ticket, bool succeeded) {
  pthread_mutex_lock(&forecast->lock);
  const double now = monotonic_seconds();
  forecast->unanswered[ticket->priority]--;
  const bool backlog = unanswered_from(forecast, PRIORITY_LOW) > COMMON_LANES;
  if (succeeded) {
    const double took = now - ticket->arrived;
    forecast->quickest = forecast->quickest ? fmin(took, forecast->quickest * DRIFT) : took;
  }
  if (succeeded && forecast->backlog_answer) {
    forecast->gap_count = fmin(forecast->gap_count + 1, GAP_MEMORY);
    forecast->gap += (now - forecast->backlog_answer - forecast->gap) / forecast->gap_count;
  }
  if (succeeded || !backlog) forecast->backlog_answer = backlog ? now : 0;
  pthread_mutex_unlock(&forecast->lock);
}
