/* What the reports on accounts share with the metrics. */
#ifndef TARN_PIPELINE_REPORTS_ACCOUNTS_H
#define TARN_PIPELINE_REPORTS_ACCOUNTS_H

#include <stdio.h>

#include "engine/model/model.h"
#include "pipeline/run/json.h"

/* It keeps `stats->size`. If the device does not answer, all but `outside_bytes` is still right. */
pipeline_status_t read_pool_stats(runtime_t *runtime, pipeline_pool_stats_t *stats,
                                  pipeline_error_t *error);
pipeline_model_stats_t read_model_stats(const model_t *model);

/* What `write` writes, as one text. NULL when out of memory. */
json_t *written_text(void (*write)(FILE *text, const void *context), const void *context);

#endif
