/* A run of a model whose plan stops early, because its shapes or its path depend on data. The model
 * runs as segments, each a job like any other, and between them the host reads a count or a
 * condition. So other requests get their turns, and a time limit ends even an endless loop. */
#ifndef TARN_ENGINE_MODEL_FLOW_RUN_H
#define TARN_ENGINE_MODEL_FLOW_RUN_H

#include "engine/model/job.h"

/* The most turns of all a run's loops together. */
enum { TURN_LIMIT = 1000000 };

/* Is given the job of the last segment, whose one part has its plan. It must give the part its
 * results, as for a plan of the whole model, and run the job. */
typedef pipeline_status_t flow_ending_t(void *context, job_t *job, pipeline_error_t *error);

/* `inputs` has a view on the device for each of the model's, which work on the seat's main stream
 * may read. On success the seat's edges are as they were, but for what `ending` took. */
pipeline_status_t flow_run(model_t *model, seat_t *seat, const result_set_t *wanted,
                           const view_t *inputs, flow_ending_t *ending, void *context,
                           pipeline_error_t *error);

#endif
