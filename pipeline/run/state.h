/* What a sequence remembers between its requests. Each step that has state has a *part* of it,
 * which is bytes on the host with no pointers in them.
 *
 * A request never changes a part. It writes new ones, which replace the old only once it has
 * succeeded, so it can start again or fail and leave the state as it was. */
#ifndef TARN_PIPELINE_RUN_STATE_H
#define TARN_PIPELINE_RUN_STATE_H

#include "engine/runtime/succession.h"
#include "pipeline/definition/definition.h"

/* A zeroed state is an empty one. */
typedef struct state {
  struct state_part *parts;
  size_t bytes;
} state_t;

void state_clear(state_t *state);

/* One request's dealings with state. Zeroed, it is that of a request with no sequence, which reads
 * nothing and whose writing is dropped. */
typedef struct state_change {
  successor_t *successor; /* The request's place in its sequence, or NULL. */
  state_t *old;           /* The sequence's state, or NULL. */
  bool has_turn;          /* Whether the request may read `old`. */
  state_t written;
} state_change_t;

/* Waits until the sequence's earlier requests have ended, as succession_await_turn does. It must
 * succeed before anything is read or written. */
pipeline_status_t state_await_turn(state_change_t *change, const definition_t *definition,
                                   seat_t *seat, pipeline_error_t *error);
/* The step's part as the earlier requests left it, or NULL. It lasts until state_commit. */
const void *state_read(const state_change_t *change, const step_t *step);
/* Gives the memory of the step's new part, aligned to 16 bytes, for the step to fill. A step may do
 * this once in a run. Fails if the sequence would pass the definition's `max_state`. */
pipeline_status_t state_write(state_change_t *change, const definition_t *definition,
                              const step_t *step, size_t bytes, void **out,
                              pipeline_error_t *error);
/* The part that the step has written in this run, or NULL. */
const void *state_written(const state_change_t *change, const step_t *step);

/* Makes what was written the sequence's state, and drops the parts that the request's version has
 * no step for. It does nothing for a request that never had its turn, and cannot fail. */
void state_commit(state_change_t *change);

#endif
