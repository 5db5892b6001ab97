/* A kind of step is a row in a table, with typed ports and parameters. The scheduler knows nothing
 * else about it. */
#ifndef TARN_PIPELINE_STEPS_STEP_H
#define TARN_PIPELINE_STEPS_STEP_H

#include "base/numbers.h"
#include "pipeline/config/loader.h"
#include "pipeline/run/request.h"

enum { STEP_PORTS = 8, SIDE_LIMIT = 1 << 16 };

typedef struct step_port {
  const char *name;
  kind_t kind;   /* KIND_NULL for any. */
  dtype_t dtype; /* Of an output. */
  bool optional; /* Its entry in a step's inputs may be NULL. */
} step_port_t;

typedef enum step_reading {
  READS_PORTS,
  READS_HEADS, /* Any number of values, all for its one port. */
  READS_SET,   /* It runs once for each owner of a set, and sees all that one's items. */
} step_reading_t;

/* One item's turn. */
typedef struct step_call {
  request_t *request;
  const step_t *step;
  const void *settings;
  size_t item;
  item_range_t members;        /* Of the set that it reads... */
  const cell_t *in[MAX_PORTS]; /* ...or else its inputs: NULL if unconnected, never null. */
  cell_t *out;                 /* A cell for each output that is not a new item's. */
  const tensor_cell_t *digest; /* On the host, if its type makes one. */
} step_call_t;

/* The turns of up to CHUNK_ITEMS items. */
typedef struct step_batch {
  request_t *request;
  const step_t *step;
  const void *settings;
  const size_t *items;
  size_t count;
  tensor_cell_t *digests; /* One for each item, or NULL. */
} step_batch_t;

struct step_type {
  const char *name;
  step_reading_t reading;
  step_port_t inputs[STEP_PORTS];
  step_port_t outputs[STEP_PORTS];
  /* Its outputs, after the first `own_outputs`, are those of the items that it adds. If it also
   * reads a set, it makes a subset of that. */
  bool makes_set;
  size_t own_outputs;
  /* If not 0, the items that it adds lie within groups, which it also adds. The groups have this
   * many outputs, which come before the items'. */
  size_t group_outputs;
  bool gives_to_members; /* Its outputs are further values of the items of the set that it reads. */
  bool on_device;        /* Otherwise its tensors are fetched to the host first. */
  bool takes_either;     /* It can run on views that are not yet chosen, and on tensors of them. */

  const param_t *params;
  const void *defaults;
  size_t settings_size;
  /* Optional. Checks what the table cannot and completes the settings, both at load and when a
   * request overrides some. The step's inputs are connected. */
  pipeline_status_t (*configure)(const step_t *step, void *settings, const tree_t *tree,
                                 pipeline_error_t *error);
  /* Optional, and only at load: reads files, and checks and describes shapes. */
  pipeline_status_t (*prepare)(loader_t *loader, step_t *step, const tree_t *tree);
  /* Optional, for a step on the host. Has the device boil the first input down to a tensor that is
   * quicker to search, and that is fetched in the same wait. */
  pipeline_status_t (*digest)(lane_t *lane, const void *settings, const tensor_cell_t *input,
                              tensor_cell_t *out, pipeline_error_t *error);
  /* Optional. Restates a condition on the step's outputs as a test of its first input, where that
   * lies on the device, or returns false. */
  bool (*foresee)(const step_t *step, const condition_t *condition, const tensor_cell_t *input,
                  class_test_t *out);
  /* One of these. It may be called again for the same request, which starts afresh if it is crowded
   * out. */
  pipeline_status_t (*run)(const step_call_t *call, pipeline_error_t *error);
  pipeline_status_t (*run_batch)(const step_batch_t *batch, pipeline_error_t *error);
};

extern const step_type_t match_step;

/* ---- table.c --------------------------------------------------------------------------------- */

/* NULL if there is none, and then every name has been offered to `suggestion`. */
const step_type_t *step_type_find(const char *name, suggestion_t *suggestion);
/* The type must last until the process ends. */
pipeline_status_t step_type_add(const step_type_t *type, pipeline_error_t *error);

/* ---- step.c ---------------------------------------------------------------------------------- */

size_t step_port_count(const step_port_t *ports);
/* True for "from" and the others that every step has. */
bool step_key_is_common(const char *key);
pipeline_status_t step_read_settings(const step_t *step, const tree_t *tree, arena_t *arena,
                                     void **out, pipeline_error_t *error);

/* `classes` is a setting with one label or a list of them. A null label is not listed. */
bool label_is_listed(const tree_t *classes, const cell_t *label);

/* A rule on which settings go together. */
typedef struct step_rule {
  bool forbids;
  const char *keys[5];
  const char *reason; /* Completes "'KEY' applies only". */
} step_rule_t;

pipeline_status_t step_check_rules(const tree_t *tree, const step_rule_t *rules, size_t count,
                                   pipeline_error_t *error);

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
  return call->request->choices->demand.scopes[call->step->makes->index];
}

static inline void step_note_cut_short(const step_call_t *call, bool cut_short) {
  call->request->records[call->step->position].cut_short |= cut_short;
}

#endif
