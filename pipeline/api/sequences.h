/* A pipeline's open sequences, by name. They belong to the handle and not to a definition, so that
 * they outlast swaps and reloads.
 *
 * A request is given its place when it is called for, and it is then that a name is opened or
 * closed. A sequence whose name is closed lasts until its requests have ended. */
#ifndef TARN_PIPELINE_API_SEQUENCES_H
#define TARN_PIPELINE_API_SEQUENCES_H

#include "pipeline/run/state.h"

typedef struct sequences sequences_t;

/* On success the caller frees `*out`, which borrows the runtime, once every place is given up. */
pipeline_status_t sequences_create(runtime_t *runtime, sequences_t **out, pipeline_error_t *error);
void sequences_destroy(sequences_t *sequences);
/* Takes a definition's limits. If it has no state, all sequences close and names are ignored. */
void sequences_follow(sequences_t *sequences, const definition_t *definition);
/* Does the work of pipeline_close_sequence. */
bool sequences_close(sequences_t *sequences, const char *name);

/* A request's place in its sequence. Zeroed, it is that of a request with none. */
typedef struct sequence_place {
  struct sequence *sequence;
  uint64_t serial; /* Tells the sequence from all others of its pipeline, and stays set. */
  successor_t successor;
  state_change_t state;
} sequence_place_t;

/* Puts the request last in the sequence that it names, if it names one. `sequences` is NULL for a
 * session. On failure nothing has changed. The place must not move until it is given up. */
pipeline_status_t sequence_join(sequences_t *sequences, const pipeline_request_t *request,
                                sequence_place_t *place, pipeline_error_t *error);
/* Gives up a place. What the request wrote becomes the sequence's state only if it `succeeded`. */
void sequence_leave(sequence_place_t *place, bool succeeded);

typedef struct sequence_counts {
  uint64_t open;
  uint64_t state_bytes;
  uint64_t started;
  uint64_t expired;
} sequence_counts_t;

/* Gives zeros for NULL. */
sequence_counts_t sequences_count(sequences_t *sequences);

#endif
