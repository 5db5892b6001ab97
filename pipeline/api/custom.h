/* A step that a program has registered. It is wrapped in an ordinary step_type_t, so the loader and
 * the scheduler treat it as they do a built-in step. */
#ifndef TARN_PIPELINE_API_CUSTOM_H
#define TARN_PIPELINE_API_CUSTOM_H

#include "pipeline/steps/step.h"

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
  pipeline_step_function_t *run;
  pipeline_step_function_t *run_cuda;
  void *context;
  param_t params[SETTING_LIMIT + 1];
  setting_value_t defaults[SETTING_LIMIT];
  arena_t names;
} custom_step_t;

void custom_step_free(custom_step_t *custom);

/* The `run` of every custom step type: calls the program's function for one item. */
pipeline_status_t custom_step_run(const step_call_t *turn, pipeline_error_t *error);

#endif
