/* The answers that a step with `per_track` keeps for its tracks. A track is due if the step has no
 * answer for it, or one that has grown too old. For the others the step is skipped, and so are the
 * steps that nothing else needs; definition/demand.h finds which those are. */
#ifndef TARN_PIPELINE_RUN_KEPT_ANSWERS_H
#define TARN_PIPELINE_RUN_KEPT_ANSWERS_H

#include "pipeline/run/step_call.h"

/* Whether an item of `scope` lies within a track that is due for any of `keepers`. */
bool track_is_due(const request_t *request, keeper_set_t keepers, const scope_t *scope,
                  size_t item);

/* After a keeper has run for the items of `batch`: notes their answers, and gives the chunk's other
 * items those that were kept. Outputs that are all null are no answer. */
pipeline_status_t kept_answers_exchange(const step_batch_t *batch, item_range_t chunk,
                                        pipeline_error_t *error);
/* After the last step: adds the new answers to the state, and drops those of tracks that are gone.
 */
pipeline_status_t kept_answers_write(request_t *request, pipeline_error_t *error);

#endif
