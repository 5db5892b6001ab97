/* What the parts of the loader share, and what a step's `prepare` can ask of it. */
#ifndef TARN_PIPELINE_CONFIG_LOADER_H
#define TARN_PIPELINE_CONFIG_LOADER_H

#include "pipeline/config/load.h"

enum { FORMAT_VERSION = 1, STEP_LIMIT = 256 };

/* Starts the name of a section that only holds anchors. */
#define ANCHOR_SECTION "x-"

/* The keys of the config's own maps, which its schema lists too. */
extern const param_t section_params[], tensor_input_params[], model_params[], record_params[],
    reading_order_params[], bounds_params[], word_source_params[];

struct loader {
  definition_t *definition;
  arena_t *arena;
  const definition_source_t *source;
  const step_table_t *step_table;
  scope_t *root;
  const tree_t *step_trees;
  step_t *steps;        /* As the file lists them. */
  const step_t **trail; /* The steps being loaded, each of which reads the next. */
  size_t trail_length;
  bool *dependencies; /* See loader_dependencies. */
  pipeline_error_t *error;
};

pipeline_status_t load_inputs(loader_t *loader, const tree_t *inputs);
pipeline_status_t load_models(loader_t *loader, const tree_t *models);
pipeline_status_t load_steps(loader_t *loader, const tree_t *steps);
pipeline_status_t load_outputs(loader_t *loader, const tree_t *outputs);

/* Does nothing but note the dependency if the step is loaded already. */
pipeline_status_t load_step(loader_t *loader, step_t *step, const tree_t *reference);
/* Connects a step's `from`, which decides where it runs. */
pipeline_status_t load_step_inputs(loader_t *loader, step_t *step, const char *subject);
/* Puts the loaded steps in the order in which they run. */
void order_steps(loader_t *loader);

/* For each step as the file lists them, whether `step` depends on it, however indirectly. */
static inline bool *loader_dependencies(const loader_t *loader, const step_t *step) {
  return loader->dependencies + (step - loader->steps) * loader->step_trees->count;
}

/* Accepts NULL. */
static inline bool loader_swaps_model(const loader_t *loader, const model_t *model) {
  const char *swapped = loader->source->swap.model;
  return swapped && model && strcmp(model->name, swapped) == 0;
}

/* NULL when out of memory. */
scope_t *loader_add_scope(loader_t *loader, const scope_t *parent, const char *name);
slot_t loader_new_slot(loader_t *loader, const scope_t *scope, const char *owner, const char *port,
                       kind_t kind);

/* Checks a map whose keys name inputs, models or steps. */
pipeline_status_t loader_check_names(loader_t *loader, const tree_t *map, const char *subject);

/* Looks for a relative path beside the config, then in the model folder. */
pipeline_status_t loader_find_file(loader_t *loader, const tree_t *path, pipeline_status_t fault,
                                   const char **out);

/* The same for one path or a list of them, of which it takes the first that exists, with a warning
 * if that is not the first. `*place` is the entry that it took. */
pipeline_status_t loader_find_first_file(loader_t *loader, const tree_t *paths, const char *subject,
                                         pipeline_status_t fault, const tree_t **place,
                                         const char **out);

/* For a path that a swap was given: as it stands, else as loader_find_file would. */
pipeline_status_t loader_find_given_file(loader_t *loader, const char *path, const tree_t *place,
                                         pipeline_status_t fault, const char **out);
/* `given`, or if that is NULL the default. NULL when out of memory. */
const char *loader_model_folder(arena_t *arena, const char *given);

/* The values that go by one name: an input's, a step's, or those of the set that a step thins. */
typedef struct source {
  const char *name;
  slot_t *ports;
  size_t count;
  const scope_t *scope; /* Where the first of them is seen. */
} source_t;

/* Takes a bare name, and loads its step if need be. */
pipeline_status_t loader_find_source(loader_t *loader, const tree_t *name, const char *subject,
                                     source_t *out);
/* NULL if it has none of that name. */
slot_t *source_port(const source_t *source, const char *port);
/* Narrows `*scope` to where `subject` can also see the values of `seen`. */
pipeline_status_t loader_narrow(loader_t *loader, const tree_t *place, const char *subject,
                                const scope_t *seen, const scope_t **scope);
/* Resolves "NAME", "NAME.PORT" or "SUBSET.VALUE", and narrows. A bare name with several ports
 * stands for the one called `port`, which may be NULL. */
pipeline_status_t loader_read_value(loader_t *loader, const tree_t *name, const char *subject,
                                    const char *port, const scope_t **scope, slot_t **out);

pipeline_status_t load_condition(loader_t *loader, const tree_t *tree, const char *subject,
                                 const scope_t **scope, condition_t *out);
/* Checks that a text, or each of a list of them, is one that the slot can have. */
pipeline_status_t check_texts(const tree_t *texts, const slot_t *slot, pipeline_error_t *error);

/* Sets the step's words from a list, a path, {file: PATH}, or {metadata: KEY} of the model that it
 * reads. In a swap, only the words that go with the new model change. */
pipeline_status_t load_words(loader_t *loader, step_t *step, const tree_t *tree);
/* The same, for words of which none is blank. */
pipeline_status_t load_labels(loader_t *loader, step_t *step, const tree_t *tree);
/* The labels in a file, whose path has been found. They lie in `arena`. */
pipeline_status_t labels_from_file(const char *path, arena_t *arena, words_t *out,
                                   pipeline_error_t *error);

#endif
