/* A checked pipeline. It never changes once it is loaded. */
#ifndef TARN_PIPELINE_DEFINITION_H
#define TARN_PIPELINE_DEFINITION_H

#include "engine/model.h"
#include "pipeline/cell.h"

typedef struct step step_t;
typedef struct step_type step_type_t;

/* A value exists once in the root scope, or once for each item of a set that a step made. */
typedef struct scope {
  const struct scope *parent;
  const step_t *maker;
  size_t index;
  size_t column_count;
} scope_t;

/* One output of a step, or an input of the pipeline. */
typedef struct slot {
  const char *owner;
  const char *port; /* NULL for an input of the pipeline. */
  kind_t kind;
  const scope_t *scope;
  size_t column;
  step_t *producer;

  bool read;
  bool read_on_host;  /* By a step. */
  size_t last_reader; /* The position of a step; SIZE_MAX if an output reads it. */

  dtype_t dtype;
  shape_t example;            /* A shape that the tensor can have; rank -1 if none is known. */
  const char *const *choices; /* What the text can be, ending with NULL; NULL if anything. */
} slot_t;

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
  void *settings;
  model_t *model;
  const scope_t *scope; /* Where it runs. A step that makes a set has its outputs in that. */
  size_t position;
  slot_t **inputs;
  size_t input_count;
  slot_t *outputs;
  size_t output_count;
  condition_t when;
  slot_t *otherwise;
  words_t words;
};

/* A value, or a record of fields. In a scope below its parent's, it is a list of those. */
typedef struct output {
  const char *name;
  const scope_t *scope;
  const slot_t *slot;
  const struct output *fields;
  size_t field_count;
  condition_t where;
  const slot_t *reading_order;
} output_t;

typedef struct input {
  slot_t slot;
  shape_t shape; /* Of a tensor; a free dimension is -1. */
} input_t;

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
  output_t outputs;
} definition_t;

/* What to load: a config, or with `swap` the config of `previous` with one model changed. */
typedef struct definition_source {
  const char *path;
  const char *device;
  const char *model_folder;
  const definition_t *previous; /* Whose device, model folder and account carry over. */
  struct {
    const char *model;
    const char *path;
    const char *classes_path;
  } swap;
} definition_source_t;

/* Its models are not yet pinned or warm. */
pipeline_status_t definition_load(const definition_source_t *source, definition_t **out,
                                  pipeline_error_t *error);
void definition_destroy(definition_t *definition);

/* Fails if a model can never fit, or no longer fits where it did in `previous`, which may be NULL.
 */
pipeline_status_t definition_warm(definition_t *definition, const definition_t *previous,
                                  pipeline_error_t *error);

model_t *definition_model(const definition_t *definition, const char *name);
/* Accepts NULL. */
bool definition_has_model(const definition_t *definition, const model_t *model);

/* True if `inner` is `outer`, or lies within it. */
static inline bool scope_within(const scope_t *inner, const scope_t *outer) {
  while (inner != outer && inner->parent) inner = inner->parent;
  return inner == outer;
}

#endif
