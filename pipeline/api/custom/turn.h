/* One run of one of a custom step's functions, at load or for some items of a request. Its first
 * failure sticks, so that a step which ignores it cannot hide it, nor keep a crowded request from
 * starting again. */
#ifndef TARN_PIPELINE_API_CUSTOM_TURN_H
#define TARN_PIPELINE_API_CUSTOM_TURN_H

#include "pipeline/api/custom.h"

/* The `state` of each custom step of a definition. It lies in the definition's arena. */
typedef struct instance {
  const custom_step_t *custom;
  void *state; /* The program's own. */
  /* A bit for each setting that `create` has read, and that a request therefore cannot change. */
  uint32_t fixed_settings;
} instance_t;

typedef enum phase { PHASE_CREATE, PHASE_SHAPES, PHASE_RUN } phase_t;

typedef struct turn {
  phase_t phase;
  const step_t *step;
  const setting_value_t *settings;
  pipeline_error_t *error;
  pipeline_status_t status;
  pipeline_call_t **calls; /* One for each item. At load there is one, which has no item. */
  size_t count;
  arena_t arena; /* Holds what the calls give, until the function returns. */

  /* The rest is only for PHASE_RUN. */
  request_t *request;
  /* Whether the turn's memory is the pipeline's device's, and so comes from the pool. */
  bool uses_pool;
  void *stream;
  size_t edges_top;   /* The seat's edges above this mark are freed after the turn. */
  size_t last_parent; /* The item within which the step last added one. */
} turn_t;

struct pipeline_call {
  turn_t *turn;
  size_t item;
  /* In a step that makes a set, one past the last item that this call has added; 0 if none. */
  size_t added_end;
  pipeline_tensor_t *tensors[STEP_PORTS]; /* The inputs that have been asked for. */
};

/* Calls `function` with the turn's first call, and frees what the calls gave. */
pipeline_status_t turn_take(turn_t *turn, pipeline_step_function_t *function);

#endif
