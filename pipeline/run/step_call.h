/* How the scheduler calls a step, and how the step reaches its inputs and outputs in the request.
 * Steps keep nothing between calls, so one definition can serve many requests at once. */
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
  /* For a step that reads a set, the items of that set that lie within `item`. */
  item_range_t members;
  /* The inputs of a step that reads no set. An unconnected one is NULL; none is of KIND_NULL. */
  const cell_t *in[STEP_INPUT_LIMIT];
  cell_t *out; /* A cell for each output that is not a new item's. */
  /* The first input's digest, on the host; NULL unless the step's type makes one. */
  const tensor_cell_t *digest;
};

/* What a step's `run_batch` is given: up to CHUNK_ITEMS items at once. */
struct step_batch {
  request_t *request;
  const step_t *step;
  const void *settings;
  const size_t *items;
  size_t count;
  tensor_cell_t *digests; /* A digest for each item, or NULL. */
};

/* Finds how many items of the batch, from `first` on, have first inputs of one shape that lie side
 * by side on the device, so that one launch can take them all. `*count` is at least 1, and `view`
 * is the first one's tensor. */
pipeline_status_t step_batch_stack(const step_batch_t *batch, size_t first, size_t *count,
                                   view_t *view, pipeline_error_t *error);

static inline const cell_t *step_batch_input(const step_batch_t *batch, size_t input, size_t k) {
  return request_cell(batch->request, batch->step->inputs[input], batch->step->scope,
                      batch->items[k]);
}

static inline cell_t *step_batch_outputs(const step_batch_t *batch, size_t k) {
  return request_cell(batch->request, batch->step->outputs, batch->step->scope, batch->items[k]);
}

/* The value of an input for one item of the set that the step reads. It is of KIND_NULL if the port
 * is not connected. */
static inline const cell_t *step_member_input(const step_call_t *call, size_t input,
                                              size_t member) {
  static const cell_t none = {KIND_NULL};
  const slot_t *slot = call->step->inputs[input];
  return slot ? request_cell(call->request, slot, call->step->reads, member) : &none;
}

/* The cells that a step whose type has `gives_to_members` fills for one item of the set that it
 * reads. */
static inline cell_t *step_member_outputs(const step_call_t *call, size_t member) {
  return request_cell(call->request, call->step->outputs, call->step->reads, member);
}

/* Adds an item to the set that the step makes. `*out` is its cells, which are valid until the next
 * item is added. */
static inline pipeline_status_t step_add_item(const step_call_t *call, cell_t **out,
                                              pipeline_error_t *error) {
  return request_add_item(call->request, call->step->makes, call->item, out, error);
}

/* Whether the request needs the set that the step makes. If not, the step may leave it empty. */
static inline bool step_items_are_needed(const step_call_t *call) {
  return call->request->options->demand.scopes[call->step->makes->index];
}

/* If `cut_short`, has the result's details say that the step dropped items at a limit. */
static inline void step_note_cut_short(const step_call_t *call, bool cut_short) {
  call->request->records[call->step->position].cut_short |= cut_short;
}

#endif
