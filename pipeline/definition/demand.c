#include "pipeline/definition/demand.h"

#include "pipeline/definition/params.h"

/* Who needs something: the step at a position, or with SIZE_MAX an output. */
typedef struct reader {
  size_t position;
  keeper_set_t keepers;
} reader_t;

static const reader_t an_output = {SIZE_MAX, NEEDED_ALWAYS};

static void need_scope(demand_t *demand, const scope_t *scope, reader_t reader) {
  for (; scope; scope = scope->parent) {
    demand->scopes[scope->index] = true;
    demand->scope_keepers[scope->index] |= reader.keepers;
  }
}

static void need_slot(demand_t *demand, const slot_t *slot, reader_t reader) {
  if (!slot) return;
  slot_use_t *use = &demand->slots[slot->index];
  use->read = true;
  use->keepers |= reader.keepers;
  if (reader.position > use->last_reader) use->last_reader = reader.position;
  need_scope(demand, slot->scope, reader);
}

static void need_tests(demand_t *demand, const condition_t *condition, reader_t reader) {
  for (size_t i = 0; i < condition->count; i++) need_slot(demand, condition->tests[i].slot, reader);
}

static void need_output(demand_t *demand, const output_t *output) {
  need_scope(demand, output->scope, an_output);
  need_slot(demand, output->slot, an_output);
  need_slot(demand, output->reading_order.outline, an_output);
  need_slot(demand, output->reading_order.text, an_output);
  need_tests(demand, &output->where, an_output);
  for (size_t i = 0; i < output->field_count; i++) need_output(demand, &output->fields[i]);
}

/* The keepers for whose sake the step runs; none if it is not needed. */
static keeper_set_t keepers_of(const definition_t *definition, const demand_t *demand,
                               const step_t *step) {
  keeper_set_t keepers = step->makes ? demand->scope_keepers[step->makes->index] : 0;
  for (size_t i = 0; i < step->output_count; i++) {
    keepers |= demand->slots[step->outputs[i].index].keepers;
  }
  if (keepers && step->keeping.tracker) return (keeper_set_t)1 << step->keeping.index;
  for (size_t i = 0; i < definition->keeper_count; i++) {
    const scope_t *tracks = definition->keepers[i]->keeping.tracker->makes;
    if ((keepers >> i & 1) && !scope_within(step->scope, tracks)) return NEEDED_ALWAYS;
  }
  return keepers;
}

/* What a step leaves for later requests must be whole, whichever outputs this one asks for. */
static void need_state(const definition_t *definition, demand_t *demand, const step_t *step,
                       reader_t itself) {
  for (size_t i = 0; i < step->feedback_count; i++) {
    need_slot(demand, &step->outputs[step->feedback[i].output_port], itself);
  }
  for (size_t i = 0; step->keeping.tracker && i < step->output_count; i++) {
    const slot_t *slot = &step->outputs[i];
    if (definition->demand.slots[slot->index].read) need_slot(demand, slot, itself);
  }
}

static void consider_step(const definition_t *definition, demand_t *demand, const step_t *step) {
  const reader_t reader = {step->position, keepers_of(definition, demand, step)};
  demand->steps[step->position] = reader.keepers != 0;
  demand->step_keepers[step->position] = reader.keepers;
  if (!reader.keepers) return;
  need_state(definition, demand, step, reader);
  need_scope(demand, step->reads ? step->reads : step->scope, reader);
  need_scope(demand, step->also_reads, reader);
  need_slot(demand, step->otherwise, reader);
  need_tests(demand, &step->when, reader);
  need_tests(demand, &step->where, reader);
  for (size_t i = 0; i < step->input_count; i++) {
    const slot_t *input = step->inputs[i];
    need_slot(demand, input, reader);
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
                    arena_zeroed(arena, definition->slot_count, sizeof(slot_use_t)),
                    arena_zeroed(arena, definition->step_count, sizeof(keeper_set_t)),
                    arena_zeroed(arena, definition->scope_count, sizeof(keeper_set_t))};
  if (!out->outputs || !out->steps || !out->scopes || !out->slots || !out->step_keepers ||
      !out->scope_keepers) {
    return error_no_memory(error);
  }
  for (size_t i = 0; i < count; i++) {
    pipeline_status_t status =
        want_output(all, outputs && outputs[i] ? outputs[i] : "", out, error);
    if (status != PIPELINE_OK) return status;
  }
  for (size_t i = 0; i < all->field_count; i++) {
    out->outputs[i] |= !count;
    if (out->outputs[i]) need_output(out, &all->fields[i]);
  }
  for (size_t i = definition->step_count; i > 0; i--) {
    consider_step(definition, out, definition->steps[i - 1]);
  }
  return PIPELINE_OK;
}
