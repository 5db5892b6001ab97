#include "pipeline/definition/demand.h"

#include "pipeline/definition/params.h"

static void need_scope(demand_t *demand, const scope_t *scope) {
  for (; scope; scope = scope->parent) demand->scopes[scope->index] = true;
}

static void need_slot(demand_t *demand, const slot_t *slot, size_t reader) {
  if (!slot) return;
  slot_use_t *use = &demand->slots[slot->index];
  use->read = true;
  if (reader > use->last_reader) use->last_reader = reader;
  need_scope(demand, slot->scope);
}

static void need_tests(demand_t *demand, const condition_t *condition, size_t reader) {
  for (size_t i = 0; i < condition->count; i++) need_slot(demand, condition->tests[i].slot, reader);
}

static void need_output(demand_t *demand, const output_t *output) {
  need_scope(demand, output->scope);
  need_slot(demand, output->slot, SIZE_MAX);
  need_slot(demand, output->reading_order.outline, SIZE_MAX);
  need_slot(demand, output->reading_order.text, SIZE_MAX);
  need_tests(demand, &output->where, SIZE_MAX);
  for (size_t i = 0; i < output->field_count; i++) need_output(demand, &output->fields[i]);
}

static void consider_step(demand_t *demand, const step_t *step) {
  bool needed = step->makes && demand->scopes[step->makes->index];
  for (size_t i = 0; i < step->output_count; i++) {
    needed |= demand->slots[step->outputs[i].index].read;
  }
  demand->steps[step->position] = needed;
  if (!needed) return;
  need_scope(demand, step->reads ? step->reads : step->scope);
  need_scope(demand, step->also_reads);
  need_slot(demand, step->otherwise, step->position);
  need_tests(demand, &step->when, step->position);
  need_tests(demand, &step->where, step->position);
  for (size_t i = 0; i < step->input_count; i++) {
    const slot_t *input = step->inputs[i];
    need_slot(demand, input, step->position);
    if (input && !step->on_device) demand->slots[input->index].read_on_host = true;
  }
}

static pipeline_status_t want_output(const output_t *outputs, const char *name, demand_t *demand,
                                     pipeline_error_t *error) {
  for (size_t i = 0; i < outputs->field_count; i++) {
    if (strcmp(outputs->fields[i].name, name) != 0) continue;
    demand->outputs[i] = true;
    return PIPELINE_OK;
  }
  suggestion_t suggestion = {name};
  for (size_t i = 0; i < outputs->field_count; i++) {
    suggestion_offer(&suggestion, outputs->fields[i].name);
  }
  error_format(error, PIPELINE_BAD_INPUT, "there is no output named '%s'", name);
  suggestion_append(&suggestion, error);
  return PIPELINE_BAD_INPUT;
}

pipeline_status_t demand_find(const definition_t *definition, const char *const *outputs,
                              size_t count, arena_t *arena, demand_t *out,
                              pipeline_error_t *error) {
  const output_t *all = &definition->outputs;
  *out = (demand_t){arena_zeroed(arena, all->field_count, sizeof(bool)),
                    arena_zeroed(arena, definition->step_count, sizeof(bool)),
                    arena_zeroed(arena, definition->scope_count, sizeof(bool)),
                    arena_zeroed(arena, definition->slot_count, sizeof(slot_use_t))};
  if (!out->outputs || !out->steps || !out->scopes || !out->slots) return error_no_memory(error);
  for (size_t i = 0; i < count; i++) {
    pipeline_status_t status =
        want_output(all, outputs && outputs[i] ? outputs[i] : "", out, error);
    if (status != PIPELINE_OK) return status;
  }
  for (size_t i = 0; i < all->field_count; i++) {
    out->outputs[i] |= !count;
    if (out->outputs[i]) need_output(out, &all->fields[i]);
  }
  for (size_t i = definition->step_count; i > 0; i--) consider_step(out, definition->steps[i - 1]);
  return PIPELINE_OK;
}
