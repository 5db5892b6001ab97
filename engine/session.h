/* A compiled model with its weights on a device. It is shared by everything that opens the same
 * content with the same options, and its last release frees it at once. */
#ifndef TARN_ENGINE_SESSION_H
#define TARN_ENGINE_SESSION_H

#include "engine/plan_cache.h"
#include "engine/runtime.h"

typedef enum precision { PRECISION_FP32, PRECISION_TF32, PRECISION_FP16 } precision_t;

/* By precision_t, ending with NULL. */
extern const char *const precision_names[];

typedef struct session_options {
  precision_t precision;
  bool graphs;
} session_options_t;

typedef struct session {
  LIST_ENTRY(session) link;
  runtime_t *runtime;
  size_t references;
  char sha256[65];
  session_options_t options; /* As they take effect on this device. */

  program_t program;
  size_t weight_bytes;
  pool_account_t *account;
  pool_region_t *weights;
  plan_cache_t plans;
} session_t;

/* `name` labels the account of a session that is not open yet. */
pipeline_status_t session_open(runtime_t *runtime, const char *path, const char *name,
                               session_options_t options, session_t **out, pipeline_error_t *error);
void session_release(session_t *session);

#endif
