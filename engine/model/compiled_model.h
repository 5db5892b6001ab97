/* A compiled model: an optimised graph, its weights and its plans. It is shared by everything that
 * opens the same content with the same options, so that the weights are stored once, and its last
 * release frees it at once. The weights may leave the device and come back, always to the same
 * addresses, so its plans and CUDA graphs stay valid. */
#ifndef TARN_ENGINE_MODEL_COMPILED_MODEL_H
#define TARN_ENGINE_MODEL_COMPILED_MODEL_H

#include "engine/model/plan_cache.h"
#include "engine/model/sources.h"
#include "engine/onnx/import.h"
#include "engine/runtime/runtime.h"

typedef enum precision { PRECISION_FP32, PRECISION_TF32, PRECISION_FP16 } precision_t;

/* The name of each precision_t, and then NULL. */
extern const char *const precision_names[];

typedef struct compile_options {
  precision_t precision;
  bool graphs; /* Whether plans that recur become CUDA graphs. */
} compile_options_t;

/* Whether the rows of different requests may be stacked; see row_independence.h. */
typedef enum stacking { STACKING_UNKNOWN, STACKING_SAFE, STACKING_UNSAFE } stacking_t;

typedef struct compiled_model {
  LIST_ENTRY(compiled_model) link;
  runtime_t *runtime;
  size_t references; /* Guarded by the runtime's `compiled_lock`, as `link` and `users` are. */
  LIST_HEAD(, model) users;
  char name[128]; /* The first user's name for the model, for NVTX ranges and the log. */
  char sha256[SHA256_TEXT];
  /* The precision is fp32 on a device that cannot compute in fp16, whatever was asked for. */
  compile_options_t options;

  program_t program;
  size_t weight_bytes;
  pool_account_t *account; /* The account that the weights are charged to. */
  pool_region_t *weights;
  plan_cache_t plans;

  pthread_mutex_t filling; /* Held while the weights are brought in, and to change `sources`. */
  model_sources_t sources;
  bool has_bulk; /* Whether the graph still holds the weights on the host, as during a load. */
  bool resident; /* Whether the weights are on the device, or their copy is queued. Atomic. */
  atomic_bool arriving; /* Whether nobody has yet seen that copy finish. */
  host_entry_t host_entry;
  _Atomic(stacking_t) stacking;
  device_event_t *filled; /* Marks the end of the latest copy of the weights to the device. */
  /* Marks the end of the model's latest run on each lane. An eviction waits for them all. */
  device_event_t *last_run[LANE_COUNT];
  atomic_uint_least64_t loads;      /* Times that the weights were put on the device. */
  atomic_uint_least64_t file_loads; /* Loads that did not come from the host cache. */
  atomic_uint_least64_t prefetches;
  atomic_uint_least64_t evictions;
} compiled_model_t;

/* Compiles the ONNX file at `path`, or shares a compiled model that has the same content and
 * options. A new one is labelled `name`, and unless `lazy` its weights are put on the device if the
 * budget has room. `*source` stands for the caller's files, from which the weights may be read
 * again. On success the caller passes `*out` and `*source` to compiled_model_release; on failure
 * `*out` is NULL. */
pipeline_status_t compiled_model_open(runtime_t *runtime, const char *path, const char *name,
                                      compile_options_t options, bool lazy, compiled_model_t **out,
                                      model_source_t **source, pipeline_error_t *error);
void compiled_model_release(compiled_model_t *compiled, model_source_t *source);

/* ---- Moving the weights on and off the device, in residency.c -------------------------------- */

static inline bool compiled_model_is_resident(const compiled_model_t *compiled) {
  return __atomic_load_n(&compiled->resident, __ATOMIC_SEQ_CST) || !compiled->weight_bytes;
}

/* The region that a pool_demand_t should name: NULL for a model with no weights. */
static inline const pool_region_t *compiled_model_demanded(const compiled_model_t *compiled) {
  return compiled->weight_bytes ? compiled->weights : NULL;
}

/* Brings the weights to the device unless they are there, from the host cache or else from the
 * files. The caller must have called pool_hold on `weights`. The copy may still be under way on
 * return, so work that reads the weights must follow the event `filled`. */
pipeline_status_t compiled_model_make_resident(compiled_model_t *compiled, pipeline_error_t *error);
/* Starts bringing the weights in if the host cache has a page-locked copy and the pool can make
 * room. Otherwise it does nothing. */
void compiled_model_prefetch(compiled_model_t *compiled);
/* The pool_saver_t that the pool calls before it evicts the weights; `context` is the compiled
 * model. Offers the weights to the host cache, and waits for the runs that use them. */
pool_saver_t compiled_model_evict;
/* Frees the graph's bulk and deferred tensors, which only an upload from the files needs. */
void compiled_model_shed_bulk(compiled_model_t *compiled);

#endif
