/* The state of one run of a pipeline: a table of cells for each scope, with a row for each item and
 * a column for each slot. Whatever changes in a run lies here, so requests can share a definition.
 * Only one thread uses a request. */
#ifndef TARN_PIPELINE_RUN_REQUEST_H
#define TARN_PIPELINE_RUN_REQUEST_H

#include "pipeline/run/request_options.h"
#include "pipeline/run/state.h"

enum { ITEM_LIMIT = 100000, CHUNK_ITEMS = 64 };

/* The items of a scope, in the order of their parents. Each has a row of cells. */
typedef struct set {
  size_t count;
  size_t *parents;
  size_t parent_capacity;
  cell_t *cells;
  size_t row_capacity;
} set_t;

typedef struct step_record {
  double seconds;
  /* Whether the step dropped items at a limit, such as `max_boxes`. */
  bool cut_short;
  lane_set_t lanes;       /* The lanes that the step's model ran on. */
  struct answer *answers; /* Those that a step with `per_track` has newly given. */
} step_record_t;

typedef struct kept_tensor {
  const char *name;
  const tensor_cell_t *tensor;
} kept_tensor_t;

typedef struct request {
  const definition_t *definition;
  const request_options_t *options;
  seat_t *seat;
  state_change_t *state;
  bool outputs_on_device;
  /* Whether tensors on the host are kept too, and not made into lists. */
  bool tensors_by_reference;
  size_t chunk_items; /* How many items go through a stage together; at most CHUNK_ITEMS. */
  /* Whether the request was short of memory where a smaller chunk would need less. */
  bool chunk_too_large;
  arena_t arena;
  set_t *sets;            /* Indexed by a scope's `index`. */
  step_record_t *records; /* Indexed by a step's `position`. */

  /* The outputs that are given by reference, in the order of the result. */
  kept_tensor_t *kept;
  size_t kept_count;
  size_t kept_capacity;
} request_t;

/* Starts a request, which borrows the definition, the options and the seat. The caller calls
 * request_clear, even on failure. */
pipeline_status_t request_init(request_t *request, const definition_t *definition,
                               const request_options_t *options, seat_t *seat,
                               pipeline_error_t *error);
void request_clear(request_t *request);

/* Adds an item to `scope`, within item `parent` of the parent scope. Items must be added in the
 * order of their parents. `*row` is the item's cells, all null, and is valid only until the scope's
 * next item is added. Fails past ITEM_LIMIT. */
pipeline_status_t request_add_item(request_t *request, const scope_t *scope, size_t parent,
                                   cell_t **row, pipeline_error_t *error);

/* The item of `outer` that an item of `scope` lies within. */
size_t request_ancestor(const request_t *request, const scope_t *scope, size_t item,
                        const scope_t *outer);
typedef struct item_range {
  size_t first;
  size_t end;
} item_range_t;

/* The items of `inner` that lie within an item of `outer`. */
item_range_t request_items_within(const request_t *request, const scope_t *inner,
                                  const scope_t *outer, size_t item);
/* A slot's value, as an item of `scope` sees it. */
cell_t *request_cell(const request_t *request, const slot_t *slot, const scope_t *scope,
                     size_t item);
bool test_passes(const test_t *test, const cell_t *cell);
/* Whether every test of the condition passes for an item of `scope`. */
bool request_holds(const request_t *request, const condition_t *condition, const scope_t *scope,
                   size_t item);

/* Whether any output that the request asks for depends on the step at `position`. */
static inline bool request_needs_step(const request_t *request, size_t position) {
  return request->options->demand.steps[position];
}

/* Whether the step runs only for tracks that are due; see kept_answers.h. */
static inline bool request_spares_step(const request_t *request, const step_t *step) {
  return request->options->demand.step_keepers[step->position] != NEEDED_ALWAYS;
}

static inline const slot_use_t *request_use(const request_t *request, const slot_t *slot) {
  return &request->options->demand.slots[slot->index];
}

/* Whether an output reads the slot, and the request wants its outputs on the host. */
static inline bool request_gives_on_host(const request_t *request, const slot_t *slot) {
  return request_use(request, slot)->last_reader == SIZE_MAX && !request->outputs_on_device;
}

/* Runs the steps that are needed, and fetches the outputs. The inputs' cells must be filled. */
pipeline_status_t request_run_steps(request_t *request, pipeline_error_t *error);

#endif
