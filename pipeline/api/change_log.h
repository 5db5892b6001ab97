/* Reports loads, swaps and reloads to the log and the counters. */
#ifndef TARN_PIPELINE_API_CHANGE_LOG_H
#define TARN_PIPELINE_API_CHANGE_LOG_H

#include "pipeline/api/counters.h"
#include "pipeline/config/load.h"

/* Logs and counts the end of a change that began at `start`, in monotonic seconds. `counters` is
 * NULL for a first load. This calls the program's log function, so the caller must hold no lock,
 * seat or version. */
void log_change(counters_t *counters, const definition_source_t *source, double start,
                pipeline_status_t status, const pipeline_error_t *error);

#endif
