/* A `when` with an `else` that chooses between two views of one size need not wait for the step
 * that it tests. Each image holds both views until the host next waits, and the kernel that samples
 * it makes the test itself. */
#ifndef TARN_PIPELINE_RUN_SELECT_H
#define TARN_PIPELINE_RUN_SELECT_H

#include "pipeline/run/request.h"

/* Stands in for running `chooser`, and puts off `decider`, the step before it. If that cannot be
 * done for every item, it changes nothing and returns false. */
bool select_begin(request_t *request, const step_t *decider, const step_t *chooser,
                  item_range_t items);

/* Whether the step can run before select_end. */
bool select_allows(const step_t *step);

/* Once the decider has run, leaves one view wherever there are two. */
void select_end(request_t *request, const step_t *chooser, item_range_t items);

#endif
