/* How the scheduler calls a step, and how the step reaches its inputs and outputs in the request.
 */
#ifndef TARN_PIPELINE_RUN_STEP_CALL_H
#define TARN_PIPELINE_RUN_STEP_CALL_H

#include "pipeline/definition/step_type.h"
#include "pipeline/run/request.h"

/* What a step's `run` is given, once for each item. */
struct step_call {
  request_t *request;
  const step_t *step;
  const void *settings;
  size_t item;
  item_range_t members;        /* Of the set that it reads... */
  const cell_t *in[MAX_PORTS]; /* ...or else its inputs: NULL if unconnected, never null. */
  cell_t *out;                 /* A cell for each output that is not a new item's. */
  const tensor_cell_t *digest; /* On the host, if its type makes one. */
};

/* What a step's `run_batch` is given: up to CHUNK_ITEMS items at once. */
struct step_batch {
  request_t *request;
  const step_t *step;
  const void *settings;
  const size_t *items;
  size_t count;
  tensor_cell_t *digests; /* One for each item, or NULL. */
};

/* The items of the batch from `first` on whose first inputs have one shape and lie side by side:
 * how many they are, and the first one's tensor. */
pipeline_status_t step_batch_stack(const step_batch_t *batch, size_t first, size_t *count,
                                   view_t *view, pipeline_error_t *error);

static inline const cell_t *step_batch_input(const step_batch_t *batch, size_t input, size_t k) {
  return request_cell(batch->request, batch->step->inputs[input], batch->step->scope,
                      batch->items[k]);
}

static inline cell_t *step_batch_outputs(const step_batch_t *batch, size_t k) {
  return request_cell(batch->request, batch->step->outputs, batch->step->scope, batch->items[k]);
}

/* An input as a member of the set has it. It is null if the port is not connected. */
static inline const cell_t *step_member_input(const step_call_t *call, size_t input,
                                              size_t member) {
  static const cell_t none = {KIND_NULL};
  const slot_t *slot = call->step->inputs[input];
  return slot ? request_cell(call->request, slot, call->step->reads, member) : &none;
}

/* For a type that `gives_to_members`. */
static inline cell_t *step_member_outputs(const step_call_t *call, size_t member) {
  return request_cell(call->request, call->step->outputs, call->step->reads, member);
}

/* `*out` is the new item's cells. */
static inline pipeline_status_t step_add_item(const step_call_t *call, cell_t **out,
                                              pipeline_error_t *error) {
  return request_add_item(call->request, call->step->makes, call->item, out, error);
}

static inline bool step_items_are_needed(const step_call_t *call) {
  return call->request->options->demand.scopes[call->step->makes->index];
}

static inline void step_note_cut_short(const step_call_t *call, bool cut_short) {
  call->request->records[call->step->position].cut_short |= cut_short;
}

#endif
