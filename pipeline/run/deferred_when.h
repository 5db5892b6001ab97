/* A fast path that saves a wait for the device in this chain of four steps:
 *
 *   decider  reads scores on the host, as `classify` does
 *   chooser  makes a view `when` the decider says so, `else` keeps another, as `rotate` does
 *   sampler  makes a tensor of that view, as `to_tensor` does
 *   model    reads the tensor
 *
 * Run in order, the model could not be queued until the scores had reached the host. Here the
 * tensor is described for both views, and the kernel that samples it tests the scores itself. The
 * decider runs after the model is queued, and shares its wait with the step that follows. Every
 * cell ends up as it would have in order. */
#ifndef TARN_PIPELINE_RUN_DEFERRED_WHEN_H
#define TARN_PIPELINE_RUN_DEFERRED_WHEN_H

#include "pipeline/run/stage.h"

typedef struct deferred_when {
  stage_t *stage;
  item_range_t chunk;
  const step_t *decider;
  const step_t *chooser;
  const step_t *sampler;
  const step_t *model;
  frame_t *else_frames; /* For each item of the chunk, its tensor's frame if the `when` fails. */
} deferred_when_t;

/* If `decider` begins such a chain, and it suits every item, this runs the chooser and the sampler
 * and returns true. Otherwise it changes no cell. */
bool deferred_when_begin(stage_t *stage, const step_t *decider, item_range_t chunk,
                         deferred_when_t *out);
/* Call this after deferred_when_begin returns true. Runs the model and then the decider, and
 * settles each item's view. */
pipeline_status_t deferred_when_run(const deferred_when_t *deferred, pipeline_error_t *error);

#endif
