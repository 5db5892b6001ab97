#include "pipeline/api/custom/registry.h"

#include "base/memory.h"
#include "pipeline/steps/table.h"

static _Thread_local step_group_t *open_group;

pipeline_status_t registry_add(custom_step_t *custom, pipeline_error_t *error) {
  step_group_t *group = open_group;
  pipeline_status_t status = PIPELINE_OK;
  if (!group) {
    status = step_type_add(&custom->type, error);
  } else if (memory_reserve(&group->types, &group->capacity, group->count + 1,
                            sizeof(step_type_t *))) {
    group->types[group->count++] = &custom->type;
  } else {
    status = error_no_memory(error);
  }
  if (status != PIPELINE_OK) custom_step_free(custom);
  return status;
}

void registry_begin_group(step_group_t *group) {
  *group = (step_group_t){0};
  open_group = group;
}

void registry_note_refusal(const pipeline_error_t *refusal) {
  if (open_group && !open_group->refusal.status) open_group->refusal = *refusal;
}

pipeline_status_t registry_end_group(step_group_t *group, pipeline_status_t status,
                                     pipeline_error_t *error) {
  open_group = NULL;
  if (group->refusal.status) {
    status = error_set(error, group->refusal.status, "%s", group->refusal.message);
  }
  for (size_t i = 0; i < group->count; i++) {
    const step_type_t *type = group->types[i];
    if (!status && (status = step_type_add(type, error))) {
      error_prepend(error, status, "cannot register the step '%s'", type->name);
    }
    if (status) custom_step_free((custom_step_t *)type);
  }
  memory_free(group->types);
  return status;
}
