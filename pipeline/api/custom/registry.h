/* Puts custom steps into the table of steps: at once, or as a group that goes in whole or not at
 * all, as a plug-in's do. */
#ifndef TARN_PIPELINE_API_CUSTOM_REGISTRY_H
#define TARN_PIPELINE_API_CUSTOM_REGISTRY_H

#include "pipeline/api/custom.h"
#include "pipeline/steps/table.h"

/* Takes `custom`, even on failure. */
pipeline_status_t registry_add(custom_step_t *custom, pipeline_error_t *error);

typedef struct step_group {
  step_entry_t *entries;
  size_t count;
  size_t capacity;
  /* Why the first of its steps was refused, or PIPELINE_OK. */
  pipeline_error_t refusal;
} step_group_t;

/* Holds back in `group` what this thread registers from now on. */
void registry_begin_group(step_group_t *group);
/* Has a failed registration fail this thread's group, if it has one. */
void registry_note_refusal(const pipeline_error_t *refusal);
/* Adds the group's steps if `status` is PIPELINE_OK and none was refused, and otherwise frees them.
 * Returns `status`, or the failure that stands over it. */
pipeline_status_t registry_end_group(step_group_t *group, pipeline_status_t status,
                                     pipeline_error_t *error);

#endif
