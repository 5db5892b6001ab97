/* What a folder's config.pbtxt says that maps onto Tarn. */
#ifndef TARN_SERVER_REPOSITORY_MODEL_CONFIG_H
#define TARN_SERVER_REPOSITORY_MODEL_CONFIG_H

#include "server/repository/pbtxt.h"

typedef struct model_config {
  json_t *tree;           /* The whole file, which the texts below lie in; NULL if there is none. */
  int64_t max_batch_size; /* -1 if it is not given. */
  bool batches;
  int64_t delay_microseconds;
  int64_t queue_size;
  /* Requests' priorities run from 1, the highest, to `priority_levels`. */
  int64_t priority_levels;
  int64_t default_priority_level;
  pipeline_priority_t priority; /* Of a request at the default level. */
  const char *file_name;        /* Of each version's model. */
  int64_t latest_versions;      /* How many versions are served, unless they are listed. */
  const json_t *listed_versions;
} model_config_t;

/* Takes over `tree`, which is NULL for a folder with no config. Fails for another back end's model.
 * Either way the caller releases `out->tree`. */
bool model_config_read(json_t *tree, model_config_t *out, failure_t *failure);

/* Logs the fields that have no effect on this model, which may be a pipeline. */
void model_config_log_ignored(const model_config_t *config, const char *model, bool is_pipeline);

/* Whether to serve a version, of which `newer` higher ones exist. */
bool model_config_serves(const model_config_t *config, int64_t version, size_t newer);

#endif
