#include "pipeline/run/state.h"

#include "base/memory.h"
#include "base/numbers.h"

typedef struct state_part {
  struct state_part *next;
  uint64_t key;
  size_t bytes;
  bool is_orphan; /* Whether the version of the request that has the turn has no step for it. */
  _Alignas(16) char data[];
} state_part_t;

static state_part_t *find_part(const state_t *state, uint64_t key) {
  state_part_t *part = state ? state->parts : NULL;
  while (part && part->key != key) part = part->next;
  return part;
}

static void add_part(state_t *state, state_part_t *part) {
  part->next = state->parts;
  state->parts = part;
  state->bytes += part->bytes;
}

void state_clear(state_t *state) {
  for (state_part_t *next, *part = state->parts; part; part = next) {
    next = part->next;
    memory_free(part);
  }
  *state = (state_t){0};
}

pipeline_status_t state_await_turn(state_change_t *change, const definition_t *definition,
                                   seat_t *seat, pipeline_error_t *error) {
  if (!change->successor || change->has_turn) return PIPELINE_OK;
  const pipeline_status_t status = succession_await_turn(change->successor, seat, error);
  if (status != PIPELINE_OK) return status;
  change->has_turn = true;
  for (state_part_t *part = change->old->parts; part; part = part->next) {
    part->is_orphan = true;
    for (size_t i = 0; i < definition->step_count; i++) {
      part->is_orphan &= definition->steps[i]->state_key != part->key;
    }
  }
  return PIPELINE_OK;
}

const void *state_read(const state_change_t *change, const step_t *step) {
  const state_part_t *part = find_part(change->old, step->state_key);
  return part ? part->data : NULL;
}

const void *state_written(const state_change_t *change, const step_t *step) {
  const state_part_t *part = find_part(&change->written, step->state_key);
  return part ? part->data : NULL;
}

static bool outlasts(const state_change_t *change, const state_part_t *old) {
  return !old->is_orphan && !find_part(&change->written, old->key);
}

pipeline_status_t state_write(state_change_t *change, const definition_t *definition,
                              const step_t *step, size_t bytes, void **out,
                              pipeline_error_t *error) {
  size_t total = change->written.bytes + bytes;
  for (const state_part_t *old = change->old ? change->old->parts : NULL; old; old = old->next) {
    if (old->key != step->state_key && outlasts(change, old)) total += old->bytes;
  }
  if (change->old && total > definition->sequences.max_state) {
    return error_set(error, PIPELINE_BAD_INPUT,
                     "the sequence's state would be %s, past the limit of %s; start the sequence "
                     "afresh, or raise 'max_state' under 'sequences'",
                     size_text(total).text, size_text(definition->sequences.max_state).text);
  }
  state_part_t *part = memory_take(sizeof *part + bytes);
  if (!part) return error_no_memory(error);
  *part = (state_part_t){.key = step->state_key, .bytes = bytes};
  add_part(&change->written, part);
  *out = part->data;
  return PIPELINE_OK;
}

void state_commit(state_change_t *change) {
  if (!change->has_turn) return;
  for (state_part_t *next, *old = change->old->parts; old; old = next) {
    next = old->next;
    if (outlasts(change, old)) {
      add_part(&change->written, old);
    } else {
      memory_free(old);
    }
  }
  *change->old = change->written;
  change->written = (state_t){0};
}
