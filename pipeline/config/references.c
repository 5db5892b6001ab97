/* From the names in a config to the values that they stand for. */
#include "pipeline/config/loader.h"

static source_t source_of_step(const step_t *step) {
  const scope_t *set = step->makes;
  if (set && set->is_subset) return (source_t){step->name, set->ports, set->port_count, set};
  return (source_t){step->name, step->outputs, step_named_outputs(step), step->outputs->scope};
}

static source_t source_of_input(const input_t *input) {
  return (source_t){input->name, input->slots, input->boxes ? BOX_PORTS : 1, input->slots->scope};
}

static pipeline_status_t find_owner(loader_t *loader, const tree_t *place, const char *owner,
                                    const char *subject, source_t *out) {
  const definition_t *definition = loader->definition;
  if (place->kind != TREE_SCALAR) {
    return tree_error(place, loader->error, "%s needs the name of an input or a step here",
                      subject);
  }
  for (size_t i = 0; i < definition->input_count; i++) {
    *out = source_of_input(&definition->inputs[i]);
    if (strcmp(owner, out->name) == 0) return PIPELINE_OK;
  }
  for (size_t i = 0; i < loader->step_trees->count; i++) {
    step_t *step = &loader->steps[i];
    if (strcmp(owner, step->name) != 0) continue;
    pipeline_status_t status = load_step(loader, step, place);
    if (status == PIPELINE_OK) *out = source_of_step(step);
    return status;
  }
  suggestion_t suggestion = {owner};
  for (size_t i = 0; i < definition->input_count; i++) {
    suggestion_offer(&suggestion, definition->inputs[i].name);
  }
  for (size_t i = 0; i < loader->step_trees->count; i++) {
    suggestion_offer(&suggestion, loader->steps[i].name);
  }
  (void)tree_error(place, loader->error, "%s reads '%s', which no step produces", subject,
                   place->text);
  suggestion_append(&suggestion, loader->error);
  return PIPELINE_BAD_CONFIG;
}

pipeline_status_t loader_find_source(loader_t *loader, const tree_t *name, const char *subject,
                                     source_t *out) {
  if (!strchr(name->text, '.')) return find_owner(loader, name, name->text, subject, out);
  return tree_error(name, loader->error, "%s needs the name of a whole step here, not '%s'",
                    subject, name->text);
}

slot_t *source_port(const source_t *source, const char *port) {
  for (size_t i = 0; port && i < source->count; i++) {
    if (source->ports[i].port && strcmp(source->ports[i].port, port) == 0) return &source->ports[i];
  }
  return NULL;
}

static void report_no_port(loader_t *loader, const tree_t *place, const char *subject,
                           const source_t *source, const char *port) {
  suggestion_t suggestion = {port ? port : ""};
  for (size_t i = 0; i < source->count; i++) {
    if (source->ports[i].port) suggestion_offer(&suggestion, source->ports[i].port);
  }
  (void)tree_error(place, loader->error, "%s reads '%s', but %s '%s' has %s", subject, place->text,
                   source->ports->producer ? "step" : "input", source->name,
                   port ? "no such output" : "several outputs to choose from");
  suggestion_append(&suggestion, loader->error);
}

static bool starts_with_a_name(const loader_t *loader, const char *text) {
  const size_t length = strcspn(text, ".");
  const size_t steps = loader->step_trees->count;
  for (size_t i = 0; i < steps + loader->definition->input_count; i++) {
    const char *name =
        i < steps ? loader->steps[i].name : loader->definition->inputs[i - steps].name;
    if (strlen(name) == length && strncmp(name, text, length) == 0) return true;
  }
  return false;
}

pipeline_status_t loader_narrow(loader_t *loader, const tree_t *place, const char *subject,
                                const scope_t *seen, const scope_t **scope) {
  if (scope_within(seen, *scope)) *scope = seen;
  if (scope_within(*scope, seen)) return PIPELINE_OK;
  return tree_error(
      place, loader->error,
      "%s mixes the items of '%s' with those of '%s', and neither set lies within the other",
      subject, (*scope)->name, seen->name);
}

pipeline_status_t loader_read_value(loader_t *loader, const tree_t *name, const char *subject,
                                    const char *port, const scope_t **scope, slot_t **out) {
  enum { MOST_PARTS = 32 };
  const char *text = name->text;
  const scope_t *subset = NULL;
  for (int part = 0; part < MOST_PARTS; part++) {
    const char *dot = strchr(text, '.');
    const char *rest = dot ? dot + 1 : NULL;
    const char *owner = arena_text(loader->arena, text, strcspn(text, "."));
    if (!owner) return error_no_memory(loader->error);
    source_t source;
    pipeline_status_t status = find_owner(loader, name, owner, subject, &source);
    if (status != PIPELINE_OK) return status;
    const bool thins = source.scope->is_subset && source.scope->name == source.name;
    slot_t *slot =
        !rest && source.count == 1 ? source.ports : source_port(&source, rest ? rest : port);
    if (thins && !subset) subset = source.scope;
    if (slot) {
      const scope_t *seen = subset ? subset : slot->scope;
      *out = slot;
      if (scope_within(seen, slot->scope)) return loader_narrow(loader, name, subject, seen, scope);
      return tree_error(name, loader->error, "%s reads '%s', but the items of '%s' have no '%s'",
                        subject, name->text, seen->name, text);
    }
    if (!thins || !rest || !starts_with_a_name(loader, rest)) {
      report_no_port(loader, name, subject, &source, rest);
      return PIPELINE_BAD_CONFIG;
    }
    text = rest;
  }
  return tree_error(name, loader->error, "a name may have at most %d parts", MOST_PARTS);
}
