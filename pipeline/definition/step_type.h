/* What a kind of step is: a row of typed ports, parameters and functions. The loader checks configs
 * against the row, and the scheduler knows nothing else about the step. */
#ifndef TARN_PIPELINE_DEFINITION_STEP_TYPE_H
#define TARN_PIPELINE_DEFINITION_STEP_TYPE_H

#include "pipeline/definition/definition.h"
#include "pipeline/definition/params.h"

/* A row's functions are given these structs. loader_t is defined in config/loader.h, and the other
 * two in run/step_call.h. */
typedef struct loader loader_t;
typedef struct step_call step_call_t;
typedef struct step_batch step_batch_t;

enum { STEP_PORTS = 8 };
/* The most values that a step other than a model may read. */
enum { STEP_INPUT_LIMIT = 32 };

/* The positions of a tracker's outputs. */
enum { TRACK_ID, TRACK_AGE };

typedef struct step_port {
  const char *name;
  kind_t kind;   /* KIND_NULL for any. */
  dtype_t dtype; /* The type of a tensor output, or of a custom step's tensor input. */
  /* Whether the input may be left unconnected, and so be NULL in a step's `inputs`. */
  bool optional;
  bool is_whole; /* As in slot_t. */
} step_port_t;

typedef enum step_reading {
  READS_PORTS,
  READS_HEADS, /* The step takes any number of values, all for its one port. */
  /* The step runs once for each owner of a set, and sees all that owner's items. */
  READS_SET,
} step_reading_t;

struct step_type {
  const char *name;
  step_reading_t reading;
  step_port_t inputs[STEP_PORTS];
  step_port_t outputs[STEP_PORTS];
  /* Whether the step adds items to a set of its own. Its outputs, after the first `own_outputs`,
   * are those of the items. If it also reads a set, and has no `group_outputs`, it makes a subset
   * of that set, whose items have the set's values as well as its outputs. */
  bool makes_set;
  size_t own_outputs;
  /* If not 0, the items that the step adds lie within groups, which it also adds. The groups have
   * this many outputs, which come before the items'. */
  size_t group_outputs;
  /* Whether the step's outputs are further values of the items of the set that it reads. */
  bool gives_to_members;
  /* Whether the step reads tensors on the device. Otherwise they are fetched to the host first. */
  bool on_device;
  /* Whether the step turns one image into a tensor of `jobs`, and moves no pixels itself. */
  bool samples_lazily;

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
  /* Optional, for a step on the host. Queues a kernel that reduces the first input to a tensor that
   * is quicker to search. That tensor is fetched in the same wait as the input. */
  pipeline_status_t (*digest)(seat_t *seat, const void *settings, const tensor_cell_t *input,
                              tensor_cell_t *out, pipeline_error_t *error);
  /* Optional, for run/deferred_when.h. Restates a `when` on this step's outputs as a test that a
   * kernel can make of `input`, the step's scores. Returns false if it cannot. */
  bool (*deferred_when)(const step_t *step, const condition_t *condition,
                        const tensor_cell_t *input, class_test_t *out);
  /* Only for a tracker, which is a step with state that makes a subset and has the outputs TRACK_ID
   * and TRACK_AGE. Whether its `state` still has the track, seen or lost. */
  bool (*has_track)(const void *state, uint64_t id);
  /* Set either `run`, which takes one item, or `run_batch`, which takes a chunk's items at once.
   * Both may be called again for the same request, which starts afresh if it is short of device
   * memory. */
  pipeline_status_t (*run)(const step_call_t *call, pipeline_error_t *error);
  pipeline_status_t (*run_batch)(const step_batch_t *batch, pipeline_error_t *error);
};

/* The keys that every step may have besides its settings, ending with NULL. */
extern const char *const step_common_keys[];

size_t step_port_count(const step_port_t *ports);
bool step_has_setting(const step_type_t *type, const char *name);
/* True for "from" and the other keys that no step may have a setting of. That leaves out
 * "per_track", which came later, and gives way to such a setting. */
bool step_key_is_common(const char *key);
/* Makes a step's settings in `arena`: its type's defaults, then the values in `tree`, and then
 * whatever the type's `configure` does. */
pipeline_status_t step_read_settings(const step_t *step, const tree_t *tree, arena_t *arena,
                                     void **out, pipeline_error_t *error);

/* A rule on which settings go together: if `forbids` is true, none of `keys` may be given. The list
 * of keys ends with NULL. */
typedef struct step_rule {
  bool forbids;
  const char *keys[5];
  const char *reason; /* Completes "'KEY' applies only". */
} step_rule_t;

/* Fails at the first key of `tree` that a rule forbids. */
pipeline_status_t step_check_rules(const tree_t *tree, const step_rule_t *rules, size_t count,
                                   pipeline_error_t *error);

#endif
