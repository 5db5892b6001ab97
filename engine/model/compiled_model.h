/* A compiled model. It is shared by everything that opens the same content with the same options,
 * and its last release frees it at once. Its weights may leave the device and come back, always to
 * the same addresses, so its plans and graphs stay valid. */
#ifndef TARN_ENGINE_MODEL_COMPILED_MODEL_H
#define TARN_ENGINE_MODEL_COMPILED_MODEL_H

#include "engine/model/plan_cache.h"
#include "engine/model/sources.h"
#include "engine/onnx/import.h"
#include "engine/runtime/runtime.h"

typedef enum precision { PRECISION_FP32, PRECISION_TF32, PRECISION_FP16 } precision_t;

/* By precision_t, ending with NULL. */
extern const char *const precision_names[];

typedef struct compile_options {
  precision_t precision;
  bool graphs;
} compile_options_t;

typedef struct compiled_model {
  LIST_ENTRY(compiled_model) link;
  runtime_t *runtime;
  size_t references;
  LIST_HEAD(, model) users;
  char name[128]; /* That of its first user, for ranges and the log. */
  char sha256[SHA256_TEXT];
  compile_options_t options; /* As they take effect on this device. */

  program_t program;
  size_t weight_bytes;
  pool_account_t *account;
  pool_region_t *weights;
  plan_cache_t plans;

  pthread_mutex_t filling; /* Held while the weights are brought in, and to change `sources`. */
  model_sources_t sources;
  bool has_bulk;
  atomic_bool resident;
  device_event_t *filled;
  device_event_t *last_run[LANE_COUNT];
  atomic_uint_least64_t loads;
  atomic_uint_least64_t file_loads;
  atomic_uint_least64_t prefetches;
  atomic_uint_least64_t evictions;
} compiled_model_t;

/* `name` labels the account of a compiled model that is not open yet. Unless `lazy`, the weights
 * are put on the device, if they can fit there now. `*source` stands for the caller's files, which
 * the compiled model may read until the caller releases the two together. */
pipeline_status_t compiled_model_open(runtime_t *runtime, const char *path, const char *name,
                                      compile_options_t options, bool lazy, compiled_model_t **out,
                                      model_source_t **source, pipeline_error_t *error);
void compiled_model_release(compiled_model_t *compiled, model_source_t *source);

/* ---- residency.c ----------------------------------------------------------------------------- */

/* The caller holds the weights' region. Work that reads them must follow `filled`. */
pipeline_status_t compiled_model_make_resident(compiled_model_t *compiled, pipeline_error_t *error);
/* Starts bringing the weights in, if that is quick and there is room. */
void compiled_model_prefetch(compiled_model_t *compiled);
/* The pool_saver_t of the weights. */
void compiled_model_evict(void *context);
/* Frees what only an upload from the files needs. */
void compiled_model_shed_bulk(compiled_model_t *compiled);

#endif
