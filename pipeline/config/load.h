/* Loads a config into a checked definition. A first load, a reload and a swap all build a whole new
 * definition here, so all get the same checks, and a failure leaves the serving version
 * untouched. */
#ifndef TARN_PIPELINE_CONFIG_LOAD_H
#define TARN_PIPELINE_CONFIG_LOAD_H

#include "pipeline/definition/step_type.h"

/* What to load: a config, or with `swap` the config of `previous` with one model or one gallery
 * changed. */
typedef struct definition_source {
  /* The config's file. NULL stands for that of `previous`. */
  const char *path;
  const char *device;
  const char *model_folder;
  /* The version being replaced, or NULL. Its device, model folder, overrides and account carry
   * over. */
  const definition_t *previous;
  struct {
    const char *model;
    const char *path;
    const char *classes_path;
    const char *gallery_path;
    const char *ids_path;
    const char *step; /* The `match` step whose gallery changes, if no model does. */
  } swap;
  const char *title; /* What the program calls the pipeline. May be NULL. */
  model_overrides_t model_overrides;
} definition_source_t;

static inline bool source_is_swap(const definition_source_t *source) {
  return source->swap.model || source->swap.step;
}

/* The kinds of step that a config can use. The loader is handed them, since the steps themselves
 * are written with the loader. */
typedef struct step_table {
  const step_type_t *model; /* The type of a step that has 'model' and no 'op'. */
  /* The type that an 'op' names. If there is none it gives NULL, having offered every name to
   * `suggestion`. */
  const step_type_t *(*find)(const char *name, suggestion_t *suggestion);
} step_table_t;

/* On success the caller frees `*out` with definition_destroy; its models are not yet pinned or
 * warm. On failure `*out` is NULL. */
pipeline_status_t definition_load(const definition_source_t *source, const step_table_t *step_table,
                                  definition_t **out, pipeline_error_t *error);

#endif
