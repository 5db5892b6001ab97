#include "pipeline/api/custom/registry.h"

#include <stdatomic.h>

#include "base/memory.h"

static _Thread_local step_group_t *open_group;

/* Every step that has been in the table. One that was replaced is never freed, since pipelines may
 * still have it. */
static _Atomic(custom_step_t *) registered;

static pipeline_status_t add_unless_failed(const step_entry_t *entries, size_t count,
                                           pipeline_status_t status, pipeline_error_t *error) {
  if (!status && count) status = step_types_add(entries, count, error);
  for (size_t i = 0; i < count; i++) {
    custom_step_t *custom = (custom_step_t *)entries[i].type;
    if (status == PIPELINE_OK) {
      custom->earlier = atomic_exchange(&registered, custom);
    } else {
      custom_step_free(custom);
    }
  }
  return status;
}

pipeline_status_t registry_add(custom_step_t *custom, pipeline_error_t *error) {
  const step_entry_t entry = {&custom->type, custom->replaces};
  step_group_t *group = open_group;
  if (!group) return add_unless_failed(&entry, 1, PIPELINE_OK, error);
  if (!memory_reserve(&group->entries, &group->capacity, group->count + 1, sizeof entry)) {
    custom_step_free(custom);
    return error_no_memory(error);
  }
  group->entries[group->count++] = entry;
  return PIPELINE_OK;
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
  status = add_unless_failed(group->entries, group->count, status, error);
  memory_free(group->entries);
  return status;
}
