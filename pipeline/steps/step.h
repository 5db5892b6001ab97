/* A kind of step is a row in a table, with typed ports and parameters. The scheduler knows nothing
 * else about it. */
#ifndef TARN_PIPELINE_STEPS_STEP_H
#define TARN_PIPELINE_STEPS_STEP_H

#include "base/numbers.h"
#include "pipeline/config/loader.h"
#include "pipeline/request.h"

enum { STEP_PORTS = 4 };

typedef struct step_port {
  const char *name;
  kind_t kind;
  bool takes_best; /* It reads a model's output as OUTPUT_BEST. */
} step_port_t;

/* One item's turn. No input is null, and tensors are on the host. */
typedef struct step_call {
  request_t *request;
  const step_t *step;
  const void *settings;
  size_t item;
  const cell_t *in[STEP_PORTS];
  cell_t *out; /* A cell for each output; NULL in a step that makes a set. */
} step_call_t;

struct step_type {
  const char *name;
  step_port_t inputs[STEP_PORTS];
  step_port_t outputs[STEP_PORTS];
  bool makes_set; /* It calls step_add_item, and its outputs are those items'. */
  const param_t *params;
  const void *defaults;
  size_t settings_size;
  /* Optional. Checks what the table cannot, once the step is connected. */
  pipeline_status_t (*prepare)(loader_t *loader, step_t *step, const tree_t *tree);
  /* It may be called again for the same request, which starts afresh if it is crowded out. */
  pipeline_status_t (*run)(const step_call_t *call, pipeline_error_t *error);
};

/* Ends with NULL. */
extern const step_type_t *const step_types[];

static inline pipeline_status_t step_add_item(const step_call_t *call, cell_t **out,
                                              pipeline_error_t *error) {
  return request_add_item(call->request, call->step->outputs[0].scope, call->item, out, error);
}

/* ---- The step that runs a model. Its ports are the model's, and it takes items in batches. ----
 */

extern const step_type_t model_step;

typedef struct model_step_settings {
  int batch;
  const tree_t *outputs;
  size_t example_scratch_bytes; /* For its inputs' example shapes; 0 if they have none. */
  bool example_fits;
} model_step_settings_t;

pipeline_status_t model_step_run(request_t *request, const step_t *step, const size_t *items,
                                 size_t count, pipeline_error_t *error);
/* Plans it for its example and, with `runs`, runs that, so that no request pays for loading a
 * library. Its readers must be connected. */
pipeline_status_t model_step_warm(step_t *step, bool runs, pool_account_t *account,
                                  pipeline_error_t *error);
/* A bit for each output that something reads. */
uint64_t model_step_wanted(const step_t *step);

#endif
