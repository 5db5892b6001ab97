#include "pipeline/api/sequences.h"

#include <math.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "pipeline/definition/hash.h"

enum { NAME_LIMIT = 1024, BUCKET_COUNT = 1021 };

typedef struct sequence {
  sequences_t *owner;
  LIST_ENTRY(sequence) bucket_link; /* While it is open. */
  TAILQ_ENTRY(sequence) idle_link;  /* While it is open and has no places. */
  bool is_open;
  uint64_t serial;
  size_t place_count;
  double idle_since;
  struct succession line;
  state_t state; /* It is for the request that has the turn. */
  char name[];
} sequence_t;

/* This lock comes after a queue's and the housekeeper's, and before the seats'. */
struct sequences {
  runtime_t *runtime;
  chore_t expiry;
  pthread_mutex_t lock;
  bool has_state;
  sequence_limits_t limits;
  bool is_watched; /* Whether the housekeeper will come back for `expiry` without being called. */
  sequence_counts_t counts;
  TAILQ_HEAD(, sequence) idle; /* The longest idle first. */
  LIST_HEAD(bucket, sequence) buckets[BUCKET_COUNT];
};

/* ---- The static functions here need the lock. ------------------------------------------------ */

static struct bucket *bucket_of(sequences_t *sequences, const char *name) {
  return &sequences->buckets[hash_text(name) % BUCKET_COUNT];
}

static sequence_t *find_open(sequences_t *sequences, const char *name) {
  sequence_t *sequence = LIST_FIRST(bucket_of(sequences, name));
  while (sequence && strcmp(sequence->name, name) != 0) sequence = LIST_NEXT(sequence, bucket_link);
  return sequence;
}

static void destroy_sequence(sequence_t *sequence) {
  sequence->owner->counts.state_bytes -= sequence->state.bytes;
  state_clear(&sequence->state);
  memory_free(sequence);
}

static void close_sequence(sequence_t *sequence) {
  LIST_REMOVE(sequence, bucket_link);
  sequence->is_open = false;
  sequence->owner->counts.open--;
  if (sequence->place_count) return;
  TAILQ_REMOVE(&sequence->owner->idle, sequence, idle_link);
  destroy_sequence(sequence);
}

static void close_all(sequences_t *sequences) {
  for (size_t i = 0; i < BUCKET_COUNT && sequences->counts.open; i++) {
    for (sequence_t *next, *at = LIST_FIRST(&sequences->buckets[i]); at; at = next) {
      next = LIST_NEXT(at, bucket_link);
      close_sequence(at);
    }
  }
}

static void become_idle(sequence_t *sequence) {
  sequence->idle_since = monotonic_seconds();
  TAILQ_INSERT_TAIL(&sequence->owner->idle, sequence, idle_link);
}

/* Closes the sequences that have been idle too long, and gives the earliest that another can be. */
static double expire(sequences_t *sequences) {
  const double now = monotonic_seconds();
  for (sequence_t *next, *at = TAILQ_FIRST(&sequences->idle); at; at = next) {
    const double due = at->idle_since + sequences->limits.idle_seconds;
    if (due > now) return due;
    next = TAILQ_NEXT(at, idle_link);
    sequences->counts.expired++;
    close_sequence(at);
  }
  return sequences->counts.open ? now + sequences->limits.idle_seconds : INFINITY;
}

/* Opens a sequence in place of `*sequence`, which has the name so far or is NULL. */
static pipeline_status_t start(sequences_t *sequences, const char *name, sequence_t **sequence,
                               pipeline_error_t *error) {
  if (!*sequence && sequences->counts.open >= (uint64_t)sequences->limits.max) {
    return error_set(
        error, PIPELINE_BUSY,
        "sequence '%s' cannot start, since the limit of %d are open; end one, or raise "
        "'max' under 'sequences'",
        name, sequences->limits.max);
  }
  sequence_t *fresh = memory_zeroed(1, sizeof *fresh + strlen(name) + 1);
  if (!fresh) return error_no_memory(error);
  if (*sequence) close_sequence(*sequence);
  *fresh = (sequence_t){sequences, .is_open = true, .serial = ++sequences->counts.started};
  memcpy(fresh->name, name, strlen(name) + 1);
  TAILQ_INIT(&fresh->line);
  LIST_INSERT_HEAD(bucket_of(sequences, name), fresh, bucket_link);
  become_idle(fresh);
  sequences->counts.open++;
  *sequence = fresh;
  return PIPELINE_OK;
}

static pipeline_status_t take_place(sequences_t *sequences, const pipeline_request_t *request,
                                    sequence_place_t *place, pipeline_error_t *error) {
  const char *name = request->sequence;
  if (strnlen(name, NAME_LIMIT + 1) > NAME_LIMIT) {
    return error_set(error, PIPELINE_BAD_INPUT, "a sequence's name may have at most %d bytes",
                     NAME_LIMIT);
  }
  expire(sequences);
  sequence_t *sequence = find_open(sequences, name);
  const pipeline_status_t status =
      request->starts_sequence ? start(sequences, name, &sequence, error) : PIPELINE_OK;
  if (status != PIPELINE_OK) return status;
  if (!sequence) {
    return error_set(
        error, PIPELINE_BAD_INPUT,
        "sequence '%.200s' is not open: it was never started, or has ended, or expired "
        "after %g idle seconds; send a request that starts it",
        name, sequences->limits.idle_seconds);
  }
  if (!sequence->place_count++) TAILQ_REMOVE(&sequences->idle, sequence, idle_link);
  *place = (sequence_place_t){sequence, sequence->serial,
                              .state = {&place->successor, &sequence->state}};
  succession_join(&sequences->runtime->seats, &sequence->line, &place->successor);
  if (request->ends_sequence) close_sequence(sequence);
  return PIPELINE_OK;
}

/* ---- A request ------------------------------------------------------------------------------- */

pipeline_status_t sequence_join(sequences_t *sequences, const pipeline_request_t *request,
                                sequence_place_t *place, pipeline_error_t *error) {
  if (!request->sequence || !*request->sequence) return PIPELINE_OK;
  if (!sequences) {
    return error_set(error, PIPELINE_BAD_INPUT,
                     "a session has no sequences; to carry a model's state over, run it in a "
                     "pipeline with 'feedback'");
  }
  pthread_mutex_lock(&sequences->lock);
  const pipeline_status_t status =
      sequences->has_state ? take_place(sequences, request, place, error) : PIPELINE_OK;
  const bool needs_watch = sequences->counts.open && !sequences->is_watched;
  sequences->is_watched |= needs_watch;
  pthread_mutex_unlock(&sequences->lock);
  /* Without the housekeeper, idle sequences still expire when the next request comes. */
  if (needs_watch) (void)housekeeper_call(&sequences->runtime->housekeeper);
  return status;
}

void sequence_leave(sequence_place_t *place, bool succeeded) {
  sequence_t *sequence = place->sequence;
  if (sequence) {
    sequences_t *sequences = sequence->owner;
    pthread_mutex_lock(&sequences->lock);
    sequences->counts.state_bytes -= sequence->state.bytes;
    if (succeeded) state_commit(&place->state);
    sequences->counts.state_bytes += sequence->state.bytes;
    succession_leave(&place->successor);
    if (!--sequence->place_count) (sequence->is_open ? become_idle : destroy_sequence)(sequence);
    pthread_mutex_unlock(&sequences->lock);
  }
  state_clear(&place->state.written);
  place->sequence = NULL;
}

/* ---- All the sequences ----------------------------------------------------------------------- */

static double do_expiry(void *context) {
  sequences_t *sequences = context;
  pthread_mutex_lock(&sequences->lock);
  const double due = expire(sequences);
  sequences->is_watched = due < INFINITY;
  pthread_mutex_unlock(&sequences->lock);
  return due;
}

pipeline_status_t sequences_create(runtime_t *runtime, sequences_t **out, pipeline_error_t *error) {
  sequences_t *sequences = *out = memory_zeroed(1, sizeof *sequences);
  if (!sequences) return error_no_memory(error);
  sequences->runtime = runtime;
  sequences->expiry = (chore_t){do_expiry, sequences};
  pthread_mutex_init(&sequences->lock, NULL);
  TAILQ_INIT(&sequences->idle);
  housekeeper_add(&runtime->housekeeper, &sequences->expiry);
  return PIPELINE_OK;
}

void sequences_destroy(sequences_t *sequences) {
  if (!sequences) return;
  housekeeper_remove(&sequences->runtime->housekeeper, &sequences->expiry);
  close_all(sequences);
  pthread_mutex_destroy(&sequences->lock);
  memory_free(sequences);
}

void sequences_follow(sequences_t *sequences, const definition_t *definition) {
  pthread_mutex_lock(&sequences->lock);
  sequences->has_state = definition->has_state;
  sequences->limits = definition->sequences;
  if (!definition->has_state) close_all(sequences);
  const bool is_watched = sequences->is_watched;
  pthread_mutex_unlock(&sequences->lock);
  if (is_watched) (void)housekeeper_call(&sequences->runtime->housekeeper);
}

bool sequences_close(sequences_t *sequences, const char *name) {
  pthread_mutex_lock(&sequences->lock);
  expire(sequences);
  sequence_t *sequence = find_open(sequences, name);
  const bool was_open = sequence != NULL;
  if (was_open) close_sequence(sequence);
  pthread_mutex_unlock(&sequences->lock);
  return was_open;
}

sequence_counts_t sequences_count(sequences_t *sequences) {
  if (!sequences) return (sequence_counts_t){0};
  pthread_mutex_lock(&sequences->lock);
  const sequence_counts_t counts = sequences->counts;
  pthread_mutex_unlock(&sequences->lock);
  return counts;
}
