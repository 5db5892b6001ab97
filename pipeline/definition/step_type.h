/* What a kind of step is: a row of typed ports, parameters and functions. The loader checks configs
 * against the row, and the scheduler knows nothing else about the step. */
#ifndef TARN_PIPELINE_DEFINITION_STEP_TYPE_H
#define TARN_PIPELINE_DEFINITION_STEP_TYPE_H

#include "pipeline/definition/definition.h"
#include "pipeline/definition/params.h"

/* A row's functions are given these. The first is in config/loader.h, and the others are in
 * run/step_call.h. */
typedef struct loader loader_t;
typedef struct step_call step_call_t;
typedef struct step_batch step_batch_t;

enum { STEP_PORTS = 8 };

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
  bool samples_lazily; /* It turns one image into a tensor of `jobs`, and moves no pixels itself. */

  const param_t *params;
  const void *defaults;
  size_t settings_size;
  /* Optional. Checks what the table cannot and completes the settings, both at load and when a
   * request overrides some. The step's inputs are connected. */
  pipeline_status_t (*configure)(const step_t *step, void *settings, const tree_t *tree,
                                 pipeline_error_t *error);
  /* Optional, and only at load: reads files, and checks and describes shapes. */
  pipeline_status_t (*prepare)(loader_t *loader, step_t *step, const tree_t *tree);
  /* Optional. Called once the whole definition is loaded and before it serves, for work that no
   * request should pay for. `previous` is the version that it replaces, or NULL. */
  pipeline_status_t (*warm)(const definition_t *definition, step_t *step,
                            const definition_t *previous, pipeline_error_t *error);
  /* Frees a step's `state`, if that was set, even when the load has failed. */
  void (*release)(void *state);
  /* Optional, for a step on the host. Has the device boil the first input down to a tensor that is
   * quicker to search, and that is fetched in the same wait. */
  pipeline_status_t (*digest)(lane_t *lane, const void *settings, const tensor_cell_t *input,
                              tensor_cell_t *out, pipeline_error_t *error);
  /* Optional, for run/deferred_when.h. Restates a `when` on this step's outputs as a test that a
   * kernel can make of `input`, the step's scores. Returns false if it cannot. */
  bool (*deferred_when)(const step_t *step, const condition_t *condition,
                        const tensor_cell_t *input, class_test_t *out);
  /* One of these. It may be called again for the same request, which starts afresh if it is crowded
   * out. */
  pipeline_status_t (*run)(const step_call_t *call, pipeline_error_t *error);
  pipeline_status_t (*run_batch)(const step_batch_t *batch, pipeline_error_t *error);
};

/* What every step may have besides its settings, ending with NULL. */
extern const char *const step_common_keys[];

size_t step_port_count(const step_port_t *ports);
/* True for "from" and the others that every step has. */
bool step_key_is_common(const char *key);
pipeline_status_t step_read_settings(const step_t *step, const tree_t *tree, arena_t *arena,
                                     void **out, pipeline_error_t *error);

/* A rule on which settings go together. */
typedef struct step_rule {
  bool forbids;
  const char *keys[5];
  const char *reason; /* Completes "'KEY' applies only". */
} step_rule_t;

pipeline_status_t step_check_rules(const tree_t *tree, const step_rule_t *rules, size_t count,
                                   pipeline_error_t *error);

#endif
