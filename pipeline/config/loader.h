/* What the parts of the loader share, and what a step's `prepare` can ask of it. A step is loaded
 * when it is first read from, so a config may list steps in any order. Failures are reported in
 * `loader->error`, with their place in the file. A `subject` names what is being loaded in
 * messages, as in "step 'boxes'". */
#ifndef TARN_PIPELINE_CONFIG_LOADER_H
#define TARN_PIPELINE_CONFIG_LOADER_H

#include "pipeline/config/load.h"

enum { FORMAT_VERSION = 1, STEP_LIMIT = 256 };

/* Starts the name of a section that only holds anchors. */
#define ANCHOR_SECTION "x-"

/* The keys of the config's own maps, which its schema lists too. */
extern const param_t section_params[], tensor_input_params[], image_input_params[], model_params[],
    batching_params[], record_params[], reading_order_params[], bounds_params[],
    word_source_params[], sequence_params[], per_track_params[], feedback_params[];

struct loader {
  definition_t *definition;
  arena_t *arena;
  const definition_source_t *source;
  const step_table_t *step_table;
  scope_t *root;
  const tree_t *step_trees;
  step_t *steps;        /* The steps, in the order of the file. */
  const step_t **trail; /* The steps being loaded, each of which reads the next. */
  size_t trail_length;
  bool *dependencies; /* See loader_dependencies. */
  pipeline_error_t *error;
};

pipeline_status_t load_inputs(loader_t *loader, const tree_t *inputs);
pipeline_status_t load_models(loader_t *loader, const tree_t *models);
pipeline_status_t load_steps(loader_t *loader, const tree_t *steps);
pipeline_status_t load_outputs(loader_t *loader, const tree_t *outputs);

/* Loads `step` unless it is loaded already, and notes that the step now being loaded depends on it.
 * A cycle is reported at `reference`. */
pipeline_status_t load_step(loader_t *loader, step_t *step, const tree_t *reference);
/* Connects a step's `from`, which decides where it runs. */
pipeline_status_t load_step_inputs(loader_t *loader, step_t *step, const char *subject);
/* Reads a model step's `feedback`, if it has any, and connects the inputs that it names. */
pipeline_status_t load_feedback(loader_t *loader, step_t *step, const char *subject);
/* Reads a step's `per_track`, if it has one, and checks that a step with state can have it where it
 * runs. The step's outputs are prepared. */
pipeline_status_t load_step_state(loader_t *loader, step_t *step, const char *subject);
/* Reads `sequences`, which may be NULL, and gives the steps their keys. The demand is known. */
pipeline_status_t load_sequences(loader_t *loader, const tree_t *sequences);
/* Puts the loaded steps in the order in which they run. */
void order_steps(loader_t *loader);

/* For each step as the file lists them, whether `step` depends on it, however indirectly. */
static inline bool *loader_dependencies(const loader_t *loader, const step_t *step) {
  return loader->dependencies + (step - loader->steps) * loader->step_trees->count;
}

/* Whether this load is a swap of `model`, which may be NULL. */
static inline bool loader_swaps_model(const loader_t *loader, const model_t *model) {
  const char *swapped = loader->source->swap.model;
  return swapped && model && strcmp(model->name, swapped) == 0;
}

/* Adds a scope within `parent` to the definition. NULL when out of memory. */
scope_t *loader_add_scope(loader_t *loader, const scope_t *parent, const char *name);
/* Returns a slot with the scope's next column and the definition's next index. */
slot_t loader_new_slot(loader_t *loader, const scope_t *scope, const char *owner, const char *port,
                       kind_t kind);

/* Checks a map whose keys name inputs, models or steps. */
pipeline_status_t loader_check_names(loader_t *loader, const tree_t *map, const char *subject);

/* Looks for a relative path beside the config, then in the model folder, and fails with the status
 * `fault` if it is in neither. An absolute path is given back unchecked. */
pipeline_status_t loader_find_file(loader_t *loader, const tree_t *path, pipeline_status_t fault,
                                   const char **out);

/* Finds the first file that exists of `paths`, which is one path or a list, looking where
 * loader_find_file does. Logs a warning if that is not the first entry. `*place` is the entry
 * taken. */
pipeline_status_t loader_find_first_file(loader_t *loader, const tree_t *paths, const char *subject,
                                         pipeline_status_t fault, const tree_t **place,
                                         const char **out);

/* Finds a file that a swap names: as the path stands, or else as loader_find_file would. A failure
 * is reported at `place`. */
pipeline_status_t loader_find_given_file(loader_t *loader, const char *path, const tree_t *place,
                                         pipeline_status_t fault, const char **out);
/* The model folder: `given`, or if that is NULL $TARN_MODELS, or else tarn/models in the user's
 * cache. NULL when out of memory. */
const char *loader_model_folder(arena_t *arena, const char *given);

/* The values that go by one name in a config: an input's, a step's or, if the step makes a subset,
 * those of the set that it chooses from. */
typedef struct source {
  const char *name;
  slot_t *ports;
  size_t count;
  const scope_t *scope; /* The scope in which the first of the values is seen. */
} source_t;

/* Finds the input or step that a name with no dot stands for, and loads the step if need be. */
pipeline_status_t loader_find_source(loader_t *loader, const tree_t *name, const char *subject,
                                     source_t *out);
/* The source's value called `port`, or NULL if it has none. */
slot_t *source_port(const source_t *source, const char *port);
/* Sets `*scope` to the inner of itself and `seen`, where the values of both can be read. Fails, at
 * `place`, if neither lies within the other. */
pipeline_status_t loader_narrow(loader_t *loader, const tree_t *place, const char *subject,
                                const scope_t *seen, const scope_t **scope);
/* Finds the slot for "NAME", "NAME.PORT" or "SUBSET.VALUE", and narrows `*scope` as loader_narrow
 * does. A bare name with several ports stands for the one called `port`, which may be NULL. */
pipeline_status_t loader_read_value(loader_t *loader, const tree_t *name, const char *subject,
                                    const char *port, const scope_t **scope, slot_t **out);

/* Reads the tests of a `when` or a `where`, and narrows `*scope` to where all their values are
 * seen. */
pipeline_status_t load_condition(loader_t *loader, const tree_t *tree, const char *subject,
                                 const scope_t **scope, condition_t *out);
/* Checks that a text, or each of a list of them, is one that the slot can have. */
pipeline_status_t check_texts(const tree_t *texts, const slot_t *slot, pipeline_error_t *error);

/* Sets the step's words from a list, a path, {file: PATH}, or {metadata: KEY} of the model that it
 * reads. In a swap, only the words that go with the new model change. */
pipeline_status_t load_words(loader_t *loader, step_t *step, const tree_t *tree);
/* Sets the step's words as load_words does, but for labels: a file may not start with an empty
 * line, and entries of only white space at the end are dropped. */
pipeline_status_t load_labels(loader_t *loader, step_t *step, const tree_t *tree);
/* Reads labels, one to a line, into `arena`. `path` is opened as it stands. */
pipeline_status_t labels_from_file(const char *path, arena_t *arena, words_t *out,
                                   pipeline_error_t *error);

#endif
