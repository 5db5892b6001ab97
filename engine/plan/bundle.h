/* Several plans of one model, run as one. Their launches are paired up and their buffers laid side
 * by side, so that inputs of different shapes cost one chain of launches, with none padded. The
 * same shapes seldom meet twice, so a bundle is made for one run and never becomes a graph. */
#ifndef TARN_ENGINE_PLAN_BUNDLE_H
#define TARN_ENGINE_PLAN_BUNDLE_H

#include "engine/plan/plan.h"

typedef struct bundle {
  arena_t arena;
  size_t count;
  plan_t parts[BUNDLE_PARTS]; /* Borrowed, but with their blocks and ports where the bundle has
                                 them. */

  uint16_t *turns; /* For each launch, a bit for each part whose next kernel is in it. */
  size_t turn_count;
  size_t scratch_bytes;
} bundle_t;

/* False if too many of its kernels would still be launched one by one. */
bool plan_suits_bundles(const plan_t *plan);

/* The plans must suit, want the same results, and outlast it. Follow with bundle_clear, whatever
 * the status. */
pipeline_status_t bundle_build(const graph_t *graph, const plan_t *const *plans, size_t count,
                               bundle_t *bundle, pipeline_error_t *error);
void bundle_clear(bundle_t *bundle);

pipeline_status_t bundle_launch(const bundle_t *bundle, launcher_t *launcher, char *scratch,
                                pipeline_error_t *error);

#endif
