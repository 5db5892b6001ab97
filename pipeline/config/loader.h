/* From a YAML tree to a checked definition. */
#ifndef TARN_PIPELINE_CONFIG_LOADER_H
#define TARN_PIPELINE_CONFIG_LOADER_H

#include "pipeline/config/params.h"
#include "pipeline/definition.h"

typedef struct loader {
  definition_t *definition;
  arena_t *arena;
  const definition_source_t *source;
  scope_t *root;
  const tree_t *step_trees;
  step_t *steps;        /* As the file lists them. */
  const step_t **trail; /* The steps being loaded, each of which reads the next. */
  size_t trail_length;
  pipeline_error_t *error;
} loader_t;

pipeline_status_t load_inputs(loader_t *loader, const tree_t *inputs);
pipeline_status_t load_models(loader_t *loader, const tree_t *models);
pipeline_status_t load_steps(loader_t *loader, const tree_t *steps);
pipeline_status_t load_outputs(loader_t *loader, const tree_t *outputs);

/* Checks a map whose keys name inputs, models or steps. */
pipeline_status_t loader_check_names(loader_t *loader, const tree_t *map, const char *subject);

/* Looks for a relative path beside the config, then in the model folder. */
pipeline_status_t loader_find_file(loader_t *loader, const tree_t *path, pipeline_status_t fault,
                                   const char **out);

/* For a path that a swap was given: as it stands, else as loader_find_file would. */
pipeline_status_t loader_find_given_file(loader_t *loader, const char *path, const tree_t *place,
                                         pipeline_status_t fault, const char **out);

/* Resolves "input", "step" or "step.port", first loading the step if need be. */
pipeline_status_t loader_find_slot(loader_t *loader, const tree_t *reference, const char *subject,
                                   slot_t **out);
/* Notes that `subject` reads the slot, and narrows `*scope` to where that is possible. */
pipeline_status_t loader_read_slot(loader_t *loader, const tree_t *reference, const char *subject,
                                   slot_t *slot, const scope_t **scope);

pipeline_status_t load_condition(loader_t *loader, const tree_t *tree, const char *subject,
                                 const scope_t **scope, condition_t *out);

/* Sets the step's words from a list, a path, {file: PATH}, or {metadata: KEY} of the model that it
 * reads. In a swap, only the words that go with the new model change. */
pipeline_status_t load_words(loader_t *loader, step_t *step, const tree_t *tree);

#endif
