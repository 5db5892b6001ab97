/* A checked pipeline: its inputs, models, steps and outputs. A definition never changes once it
 * serves, so any number of requests read it without a lock. Their values lie in each request_t. */
#ifndef TARN_PIPELINE_DEFINITION_DEFINITION_H
#define TARN_PIPELINE_DEFINITION_DEFINITION_H

#include "engine/model/model.h"
#include "pipeline/definition/cell.h"
#include "pipeline/image/image.h"
#include "pipeline/reading/reading_order.h"

typedef struct step step_t;
typedef struct step_type step_type_t;

typedef struct slot slot_t;

/* A value exists once in the root scope, or once for each item of a set. A subset, as `filter`
 * makes, is a scope with at most one item in each item of its parent, so its items see the parent's
 * values. */
typedef struct scope {
  const struct scope *parent;
  /* The name of the step or the input that makes the scope; NULL for the root. */
  const char *name;
  size_t index;
  bool is_subset;
  slot_t *ports; /* The values that its items begin with. A subset has its parent's. */
  size_t port_count;
  /* The number of slots in this scope, and so of cells in each item's row. */
  size_t column_count;
} scope_t;

/* One output of a step, or an input of the pipeline. */
struct slot {
  /* The name of the step or the input. */
  const char *owner;
  const char *port; /* NULL for an image or a tensor that is an input of the pipeline. */
  kind_t kind;
  const scope_t *scope;
  /* The position of this slot's cell in each item's row. */
  size_t column;
  size_t index; /* The slot's position among all the definition's slots. */
  /* NULL for an input of the pipeline. */
  step_t *producer;
  /* If set, this slot has no name of its own, and holds the argmax of that output of a model. */
  const slot_t *argmax_of;

  dtype_t dtype;
  shape_t example; /* A shape that the tensor can have; rank -1 if none is known. */
  /* The width and height of the frame that goes with `example`, or 0 if the tensor is not of an
   * image. Nothing else is set. */
  frame_t example_frame;
  const char *const *choices; /* What the text can be, ending with NULL; NULL if anything. */
  bool is_whole;              /* Whether a result gives the number as an integer, with no ".0". */
};

/* A test of one slot. Text passes if it is one of `texts`, and a number if it lies from `low` to
 * `high`, inclusive. */
typedef struct test {
  const slot_t *slot;
  const char *const *texts;
  double low;
  double high;
} test_t;

/* A `when` or a `where`. It holds if every test passes, and so if there are none. */
typedef struct condition {
  const test_t *tests;
  size_t count;
} condition_t;

/* Labels or an alphabet, ending with NULL. */
typedef struct words {
  const char **at;
  size_t count;
} words_t;

/* The most steps with `per_track`, and a set of them, with a bit for each. */
enum { KEEPER_LIMIT = 32 };
typedef uint64_t keeper_set_t;
/* In place of a set of keepers: the thing is needed whatever they have kept. */
#define NEEDED_ALWAYS UINT64_MAX

/* A step's `per_track`. Such a step is a *keeper*: it runs only for the tracks that are *due*, and
 * gives the others the answer that it has kept. */
typedef struct keeping {
  const step_t *tracker; /* NULL if the step is no keeper. */
  int every;             /* The frames after which a track is due again; 0 for never. */
  size_t index;          /* In the definition's `keepers`, and so its bit in a set. */
} keeping_t;

/* One input of a model that is fed by an output of the model's run before. */
typedef struct feedback {
  slot_t input;      /* Its `example` is the shape of the first value. */
  size_t input_port; /* Both are the model's. */
  size_t output_port;
  double initial; /* Every element of the first value. */
} feedback_t;

struct step {
  const char *name;
  const step_type_t *type;
  /* The step's part of the config, which a request's overrides are laid over. */
  const struct tree *tree;
  void *settings;
  model_t *model;
  const scope_t *scope;      /* The step runs once for each item of this scope. */
  const scope_t *reads;      /* For a step that reads a set, that set. */
  const scope_t *also_reads; /* A second set, which a setting names; or NULL. */
  /* The set or subset that the step adds items to, or NULL. */
  const scope_t *makes;
  /* The step's index in the definition's `steps`. */
  size_t position;
  /* Whether the step reads its tensors on the device. Otherwise they are fetched to the host. */
  bool on_device;
  /* Set for a model step if another model, which does not depend on it, runs before its results are
   * awaited. The step then runs on a branch if it can, and leaves the main stream to the other. */
  bool forks;
  slot_t **inputs; /* NULL for an optional port that is not connected. */
  size_t input_count;
  slot_t *outputs; /* The outputs that a config can name, and then any that have `argmax_of`. */
  size_t output_count;
  condition_t when;
  /* The step's `else`: the value that stands in for its output where `when` fails. May be NULL. */
  slot_t *otherwise;
  condition_t where; /* The condition that the step puts to each item of `reads`. */
  words_t words;
  /* What the step keeps outside the definition's arena, or NULL. Its type's `release` frees it. */
  void *state;

  keeping_t keeping;
  feedback_t *feedback;
  size_t feedback_count;
  /* What the step's part of a sequence's state is filed under, or 0 if it has none. The same step
   * of another version has the same key if it can carry on from that part. */
  uint64_t state_key;
};

typedef struct reading_order {
  reading_rules_t rules;
  const slot_t *outline; /* Each item's upright image or quad; NULL to keep the set's order. */
  const slot_t *text;    /* Each item's text, or NULL. */
} reading_order_t;

/* A value, or a record of fields. In a scope below its parent's, it is a list of those. */
typedef struct output {
  const char *name;
  const scope_t *scope;
  const slot_t *slot;
  const struct output *fields;
  size_t field_count;
  condition_t where;
  reading_order_t reading_order;
} output_t;

enum { BOX_QUAD, BOX_SCORE, BOX_INDEX, BOX_PORTS };

typedef struct input {
  const char *name;
  slot_t *slots;         /* One slot, or BOX_PORTS of them for an input of boxes. */
  const scope_t *boxes;  /* The set that an input of boxes makes; otherwise NULL. */
  shape_t shape;         /* The shape of a tensor input; a free dimension is -1. */
  decode_place_t decode; /* For an image input. */
} input_t;

typedef struct slot_use {
  bool read;
  bool read_on_host; /* Whether a step reads the slot on the host. */
  /* The position of the last step that reads the slot; SIZE_MAX if an output reads it. */
  size_t last_reader;
  keeper_set_t keepers; /* As in demand_t. */
} slot_use_t;

/* What a choice of outputs needs. `outputs` and `steps` are indexed by position, and `scopes` and
 * `slots` by their `index`. */
typedef struct demand {
  bool *outputs;
  bool *steps;
  bool *scopes;
  slot_use_t *slots;
  /* A step or a scope that only keepers need can be skipped for a track that is due for none of
   * them. These give those keepers, or else NEEDED_ALWAYS. */
  keeper_set_t *step_keepers;
  keeper_set_t *scope_keepers;
} demand_t;

/* What the program has chosen for every model, whatever the config says. */
typedef struct model_overrides {
  bool sets_precision;
  precision_t precision;
  bool lazy;
} model_overrides_t;

/* The config's `sequences`. */
typedef struct sequence_limits {
  int max;
  double idle_seconds;
  uint64_t max_state; /* In bytes, for each. */
} sequence_limits_t;

typedef struct definition {
  arena_t arena;
  const char *title; /* The pipeline's name in reports: what the program or the config calls it, or
                        else `name`. */
  priority_t priority;
  bool refuse_late;
  const char *name;
  const char *config_folder; /* An absolute path. */
  const char *model_folder;  /* Likewise. */
  model_overrides_t model_overrides;
  const char *text; /* The config's text, kept so that a swap does not depend on the file. */
  size_t text_bytes;
  runtime_t *runtime;
  pool_account_t *account; /* The account that requests' edges are charged to. */
  input_t *inputs;
  size_t input_count;
  model_t **models;
  size_t model_count;
  step_t **steps; /* In running order: each comes after those that it reads from. */
  size_t step_count;
  scope_t **scopes; /* The root first. */
  size_t scope_count;
  size_t slot_count;
  output_t outputs;
  demand_t demand; /* What a request for all the outputs needs. */
  bool has_state;  /* Whether any step that the outputs need has a `state_key`. */
  sequence_limits_t sequences;
  const step_t *keepers[KEEPER_LIMIT];
  size_t keeper_count;
} definition_t;

/* Accepts NULL, and a half-built definition. */
void definition_destroy(definition_t *definition);

/* Calls each step's `warm`, before the definition serves. Fails if a model can never fit, or no
 * longer fits where it did in `previous`, which may be NULL. */
pipeline_status_t definition_warm(definition_t *definition, const definition_t *previous,
                                  pipeline_error_t *error);

/* Finds a model by a name that a caller gave. Fails with PIPELINE_BAD_INPUT if there is none. */
pipeline_status_t definition_find_model(const definition_t *definition, const char *name,
                                        const model_t **out, pipeline_error_t *error);
/* False if `definition` is NULL. */
bool definition_has_model(const definition_t *definition, const model_t *model);
/* The step of that name, or NULL if there is none or `definition` is NULL. */
const step_t *definition_step(const definition_t *definition, const char *name);

/* How many of the step's outputs, from the first, a config can name. */
static inline size_t step_named_outputs(const step_t *step) {
  return step->model ? step->model->graph->output_count : step->output_count;
}

/* Whether an input of a model step is one of its `feedback`. */
static inline bool step_feeds_back(const step_t *step, size_t input) {
  for (size_t i = 0; i < step->feedback_count; i++) {
    if (step->inputs[input] == &step->feedback[i].input) return true;
  }
  return false;
}

/* The last model that a tensor came through, or NULL. */
const model_t *slot_model(const slot_t *slot);

/* True if `inner` is `outer`, or lies within it. */
static inline bool scope_within(const scope_t *inner, const scope_t *outer) {
  while (inner != outer && inner->parent) inner = inner->parent;
  return inner == outer;
}

/* The scope whose items a set's items belong to; NULL for the root. */
static inline const scope_t *scope_owner(const scope_t *set) {
  while (set->is_subset) set = set->parent;
  return set->parent;
}

/* The scope within whose item an output in `scope` lists the items of `inner`. It is `scope`
 * itself, except that a subset that does not contain `inner` stands for its parent. */
static inline const scope_t *scope_holding(const scope_t *scope, const scope_t *inner) {
  while (scope->is_subset && !scope_within(inner, scope)) scope = scope->parent;
  return scope;
}

#endif
