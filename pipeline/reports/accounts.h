/* Reads the pool's and the models' figures. The reports on accounts and the metrics both read them
 * here, so that they agree. */
#ifndef TARN_PIPELINE_REPORTS_ACCOUNTS_H
#define TARN_PIPELINE_REPORTS_ACCOUNTS_H

#include <stdio.h>

#include "engine/model/model.h"
#include "pipeline/run/json.h"

/* Fills `stats`, but keeps its `size`. If the device does not answer, every figure but
 * `outside_bytes` is still right, even on failure. */
pipeline_status_t read_pool_stats(runtime_t *runtime, pipeline_pool_stats_t *stats,
                                  pipeline_error_t *error);
pipeline_model_stats_t read_model_stats(const model_t *model);

/* Calls `write` on a stream in memory, and returns what it wrote as a new JSON string. NULL when
 * out of memory. */
json_t *written_text(void (*write)(FILE *text, const void *context), const void *context);

#endif
