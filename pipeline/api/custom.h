/* A step that a program has registered. It is wrapped in an ordinary step_type_t, so the loader and
 * the scheduler treat it as they do a built-in step. */
#ifndef TARN_PIPELINE_API_CUSTOM_H
#define TARN_PIPELINE_API_CUSTOM_H

#include "pipeline/steps/step.h"

/* A set of settings is a bit for each, in a uint32_t. */
enum { SETTING_LIMIT = 32 };

/* One setting, in the form that params_read writes for its kind. A custom step's settings are an
 * array of these. */
typedef union setting_value {
  double number;
  int integer;
  bool flag;
  const char *text;
} setting_value_t;

typedef struct custom_step {
  /* Must come first, since a step's `type` is cast back to its custom_step_t. */
  step_type_t type;
  /* These are as in pipeline_step_t. */
  pipeline_step_function_t *run;
  pipeline_step_function_t *run_cuda;
  pipeline_step_function_t *create;
  void (*destroy)(void *state, void *context);
  pipeline_step_function_t *declare_shapes;
  void *context;
  size_t max_batch;
  bool replaces;

  param_t params[SETTING_LIMIT + 1];
  setting_value_t defaults[SETTING_LIMIT];
  uint32_t file_settings; /* A bit for each setting that names a file. */
  arena_t names;
  struct custom_step *earlier; /* The one that was registered before it. */
} custom_step_t;

void custom_step_free(custom_step_t *custom);

/* The functions of every custom step's row. It has `run_batch` if the program's step takes batches,
 * and otherwise `run`. */
pipeline_status_t custom_step_configure(const step_t *step, void *own, const tree_t *tree,
                                        pipeline_error_t *error);
pipeline_status_t custom_step_prepare(loader_t *loader, step_t *step, const tree_t *tree);
void custom_step_release(void *own);
pipeline_status_t custom_step_run(const step_call_t *call, pipeline_error_t *error);
pipeline_status_t custom_step_run_batch(const step_batch_t *batch, pipeline_error_t *error);

static inline bool step_is_custom(const step_t *step) {
  return step->type->prepare == custom_step_prepare;
}

#endif
