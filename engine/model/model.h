/* A model is one user's reference to a compiled model. The compiled model is shared, so what can
 * differ between its users is kept here: a name, a quota, a pin, and the account for scratch. */
#ifndef TARN_ENGINE_MODEL_MODEL_H
#define TARN_ENGINE_MODEL_MODEL_H

#include "engine/model/claim.h"

enum { BATCHING_ROW_LIMIT = 65536, BATCHING_WAIT_LIMIT = 10 /* seconds */ };

/* Whether a model's runs may take in the rows of other requests. */
typedef struct batching {
  bool enabled;
  int32_t max_rows;    /* The most rows in such a batch; 0 for as many as the device gains by. */
  double wait_seconds; /* How long rows wait for company, even though a lane is free. */
} batching_t;

/* Runs are counted by how many requests they served: 1, 2, up to 4, and so on by doubling. The last
 * bucket has no bound. */
enum { BATCH_BUCKETS = 8 };

typedef struct model_options {
  compile_options_t compile;
  size_t quota_bytes; /* For the weights and the scratch on all lanes together; 0 for none. */
  bool pinned;        /* Whether the weights are to be kept from eviction; see model_set_pinning. */
  bool lazy;          /* Whether to leave the weights off the device until they are first needed. */
  batching_t batching;
} model_options_t;

typedef struct model {
  LIST_ENTRY(model) link;
  atomic_size_t references;
  compiled_model_t *compiled;
  model_source_t *source;
  const graph_t *graph;
  model_options_t options;
  bool pinning; /* Whether this user's pin is in force. Guarded by the runtime's `compiled_lock`. */
  pool_account_t *account; /* The account that the scratch of this user's runs is charged to. */
  atomic_uint_least64_t runs;
  atomic_uint_least64_t runs_by_size[BATCH_BUCKETS];
  /* The sum over its runs of the requests that each served. */
  atomic_uint_least64_t batched_requests;
  atomic_uint_least64_t rows;
  atomic_uint_least64_t hits;   /* Its requests' turns that found the weights on the device. */
  atomic_uint_least64_t misses; /* Those that did not. */
  atomic_uint_least64_t waited_microseconds; /* Time that its runs have spent waiting for memory. */
  char name[];
} model_t;

/* Opens the ONNX file at `path`. On success the caller releases `*out`; on failure it is NULL. Even
 * with `pinned` set, the weights are not pinned until model_set_pinning. */
pipeline_status_t model_open(runtime_t *runtime, const char *path, const char *name,
                             const model_options_t *options, model_t **out,
                             pipeline_error_t *error);
model_t *model_retain(model_t *model);
void model_release(model_t *model);

/* Applies or lifts the pin of a model whose options ask for one. */
void model_set_pinning(model_t *model, bool pinning);
/* True if any user pins the model's compiled model. */
bool model_is_pinned(const model_t *model);

/* Fails unless each of these models would still have room for its weights once all their pins were
 * in place. Call it before applying them, since a pin that is too large fails other requests. */
pipeline_status_t models_check_pins(const char *owner, model_t *const *models, size_t count,
                                    pipeline_error_t *error);

/* Fails if the model's weights could not be on the device even if all other work ended. */
pipeline_status_t model_check_fits(const model_t *model, pipeline_error_t *error);

#endif
