/* A checked pipeline. It never changes once it is loaded. */
#ifndef TARN_PIPELINE_DEFINITION_DEFINITION_H
#define TARN_PIPELINE_DEFINITION_DEFINITION_H

#include "engine/model/model.h"
#include "pipeline/definition/cell.h"
#include "pipeline/reading/reading_order.h"

typedef struct step step_t;
typedef struct step_type step_type_t;

typedef struct slot slot_t;

/* A value exists once in the root scope, or once for each item of a set. A subset, as `filter`
 * makes, is a scope with at most one item in each item of its parent, whose values it so sees. */
typedef struct scope {
  const struct scope *parent;
  const char *name; /* Of the step or the input that makes it. */
  size_t index;
  bool is_subset;
  slot_t *ports; /* The values that its items begin with. A subset has its parent's. */
  size_t port_count;
  size_t column_count;
} scope_t;

/* One output of a step, or an input of the pipeline. */
struct slot {
  const char *owner;
  const char *port; /* NULL for an image or a tensor that is an input of the pipeline. */
  kind_t kind;
  const scope_t *scope;
  size_t column;
  size_t index; /* Among all the definition's slots. */
  step_t *producer;
  /* If set, this slot has no name of its own, and holds the argmax of that output of a model. */
  const slot_t *argmax_of;

  dtype_t dtype;
  shape_t example;            /* A shape that the tensor can have; rank -1 if none is known. */
  frame_t example_frame;      /* Only the size that goes with it, or 0 if it is not of an image. */
  const char *const *choices; /* What the text can be, ending with NULL; NULL if anything. */
};

/* Holds if the value is one of `texts`, or if it lies in `low`..`high`. */
typedef struct test {
  const slot_t *slot;
  const char *const *texts;
  double low;
  double high;
} test_t;

/* Holds if every test does. */
typedef struct condition {
  const test_t *tests;
  size_t count;
} condition_t;

/* Labels or an alphabet, ending with NULL. */
typedef struct words {
  const char **at;
  size_t count;
} words_t;

struct step {
  const char *name;
  const step_type_t *type;
  const struct tree *tree; /* Its part of the config, which a request's overrides are laid over. */
  void *settings;
  model_t *model;
  const scope_t *scope;      /* Where it runs. */
  const scope_t *reads;      /* For a step that reads a set, that set. */
  const scope_t *also_reads; /* A second set, which a setting names; or NULL. */
  const scope_t *makes;
  size_t position;
  bool on_device;  /* That is where it reads its tensors. */
  bool forks;      /* A model that does not depend on it comes before its results are awaited. */
  slot_t **inputs; /* An optional one may be NULL. */
  size_t input_count;
  slot_t *outputs; /* Those that a config can name, and then any that have `argmax_of`. */
  size_t output_count;
  condition_t when;
  slot_t *otherwise;
  condition_t where; /* For the items that it reads. */
  words_t words;
  void *state; /* What its type keeps outside the definition's arena, or NULL. See `release`. */
};

typedef struct reading_order {
  reading_rules_t rules;
  const slot_t *outline; /* Each item's upright image or quad; NULL to keep the set's order. */
  const slot_t *text;    /* May be NULL. */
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
  slot_t *slots;        /* One, or the ports of `boxes`. */
  const scope_t *boxes; /* NULL unless it is a set. */
  shape_t shape;        /* Of a tensor; a free dimension is -1. */
} input_t;

typedef struct slot_use {
  bool read;
  bool read_on_host;  /* By a step. */
  size_t last_reader; /* The position of a step; SIZE_MAX if an output reads it. */
} slot_use_t;

/* What some of the outputs need. Each list is by position or index. */
typedef struct demand {
  bool *outputs;
  bool *steps;
  bool *scopes;
  slot_use_t *slots;
} demand_t;

typedef struct definition {
  arena_t arena;
  const char *name;
  const char *config_folder; /* These two are absolute. */
  const char *model_folder;
  const char *text; /* Of the config, so that a swap does not depend on the file. */
  size_t text_bytes;
  runtime_t *runtime;
  pool_account_t *account; /* For edges. */
  input_t *inputs;
  size_t input_count;
  model_t **models;
  size_t model_count;
  step_t **steps; /* Each comes after those that it reads from. */
  size_t step_count;
  scope_t **scopes; /* The root first. */
  size_t scope_count;
  size_t slot_count;
  output_t outputs;
  demand_t demand; /* Of all the outputs. */
} definition_t;

void definition_destroy(definition_t *definition);

/* Fails if a model can never fit, or no longer fits where it did in `previous`, which may be NULL.
 */
pipeline_status_t definition_warm(definition_t *definition, const definition_t *previous,
                                  pipeline_error_t *error);

/* For a name that a caller gave. */
pipeline_status_t definition_find_model(const definition_t *definition, const char *name,
                                        const model_t **out, pipeline_error_t *error);
/* These two accept a NULL definition. */
bool definition_has_model(const definition_t *definition, const model_t *model);
const step_t *definition_step(const definition_t *definition, const char *name);

/* How many of the step's outputs, from the first, a config can name. */
static inline size_t step_named_outputs(const step_t *step) {
  return step->model ? step->model->graph->output_count : step->output_count;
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

/* For listing `inner` from an item of `scope`, which if it is a subset stands for its parent. */
static inline const scope_t *scope_holding(const scope_t *scope, const scope_t *inner) {
  while (scope->is_subset && !scope_within(inner, scope)) scope = scope->parent;
  return scope;
}

#endif
