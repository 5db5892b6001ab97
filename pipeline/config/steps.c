/* Steps are loaded as they are first read from, which puts them in an order that can be run. */
#include "pipeline/config/loader.h"
#include "pipeline/steps/step.h"

enum { STEP_LIMIT = 256 };

static pipeline_status_t load_step(loader_t *loader, step_t *step, const tree_t *reference);

static bool names_owner(const char *reference, const char *name) {
  size_t length = strcspn(reference, ".");
  return strlen(name) == length && strncmp(reference, name, length) == 0;
}

/* A model's outputs come in several forms, of which a reference names the first. */
static pipeline_status_t find_port(loader_t *loader, step_t *step, const tree_t *reference,
                                   const char *subject, slot_t **out) {
  const size_t stride = step->model ? OUTPUT_FORMS : 1;
  const char *dot = strchr(reference->text, '.');
  suggestion_t suggestion = {dot ? dot + 1 : ""};
  for (size_t i = 0; i < step->output_count; i += stride) {
    *out = &step->outputs[i];
    if (dot ? strcmp(dot + 1, (*out)->port) == 0 : step->output_count == stride) return PIPELINE_OK;
    suggestion_offer(&suggestion, (*out)->port);
  }
  (void)tree_error(reference, loader->error, "%s reads '%s', but step '%s' has %s", subject,
                   reference->text, step->name,
                   dot ? "no such output" : "several outputs to choose from");
  return suggestion_append(&suggestion, loader->error);
}

pipeline_status_t loader_find_slot(loader_t *loader, const tree_t *reference, const char *subject,
                                   slot_t **out) {
  const definition_t *definition = loader->definition;
  if (reference->kind != TREE_SCALAR) {
    return tree_error(reference, loader->error, "%s needs the name of an input or a step here",
                      subject);
  }
  suggestion_t suggestion = {
      arena_text(loader->arena, reference->text, strcspn(reference->text, "."))};
  if (!suggestion.wrong) return error_no_memory(loader->error);
  for (size_t i = 0; i < definition->input_count; i++) {
    *out = &definition->inputs[i].slot;
    if (strcmp(reference->text, (*out)->owner) == 0) return PIPELINE_OK;
  }
  for (size_t i = 0; i < loader->step_trees->count; i++) {
    step_t *step = &loader->steps[i];
    if (!names_owner(reference->text, step->name)) continue;
    pipeline_status_t status = load_step(loader, step, reference);
    return status ? status : find_port(loader, step, reference, subject, out);
  }
  for (size_t i = 0; i < definition->input_count; i++)
    suggestion_offer(&suggestion, definition->inputs[i].slot.owner);
  for (size_t i = 0; i < loader->step_trees->count; i++)
    suggestion_offer(&suggestion, loader->steps[i].name);
  (void)tree_error(reference, loader->error, "%s reads '%s', which no step produces", subject,
                   reference->text);
  return suggestion_append(&suggestion, loader->error);
}

pipeline_status_t loader_read_slot(loader_t *loader, const tree_t *reference, const char *subject,
                                   slot_t *slot, const scope_t **scope) {
  slot->read = true;
  if (scope_within(slot->scope, *scope)) *scope = slot->scope;
  if (scope_within(*scope, slot->scope)) return PIPELINE_OK;
  return tree_error(
      reference, loader->error,
      "%s mixes the items of '%s' with those of '%s', and neither set lies within the other",
      subject, (*scope)->maker->name, slot->scope->maker->name);
}

static pipeline_status_t connect(loader_t *loader, step_t *step, const char *subject, size_t index,
                                 const step_port_t *port, const tree_t *reference) {
  slot_t *slot = NULL;
  pipeline_status_t status = loader_find_slot(loader, reference, subject, &slot);
  if (status != PIPELINE_OK) return status;
  if (slot->kind != port->kind) {
    return tree_error(reference, loader->error, "%s takes %s as '%s', but '%s' is %s", subject,
                      kind_phrase(port->kind), port->name, reference->text,
                      kind_phrase(slot->kind));
  }
  if (port->takes_best) {
    if (!slot->producer || !slot->producer->model || slot->producer->otherwise) {
      return tree_error(reference, loader->error,
                        "%s must read straight from a model, which '%s' is not", subject,
                        reference->text);
    }
    slot += OUTPUT_BEST;
  }
  slot->read_on_host |= !step->model;
  step->inputs[index] = slot;
  return loader_read_slot(loader, reference, subject, slot, &step->scope);
}

static pipeline_status_t connect_inputs(loader_t *loader, step_t *step, const char *subject,
                                        const tree_t *from, const step_port_t *ports) {
  if (from->kind != TREE_MAP && step->input_count == 1)
    return connect(loader, step, subject, 0, ports, from);
  const tree_t *references[MAX_PORTS] = {0};
  param_t table[MAX_PORTS + 1] = {{0}};
  for (size_t i = 0; i < step->input_count; i++) {
    table[i] = (param_t){ports[i].name, PARAM_TREE, i * sizeof(tree_t *), .required = true};
  }
  const char *whose = arena_format(loader->arena, "the 'from' of %s", subject);
  if (!whose) return error_no_memory(loader->error);
  pipeline_status_t status = params_read(from, whose, table, NULL, references, loader->error);
  for (size_t i = 0; i < step->input_count && !status; i++) {
    status = connect(loader, step, subject, i, &ports[i], references[i]);
  }
  return status;
}

static pipeline_status_t choose_model(loader_t *loader, step_t *step, const tree_t *name) {
  const definition_t *definition = loader->definition;
  suggestion_t suggestion = {name->text};
  step->type = &model_step;
  for (size_t i = 0; i < definition->model_count; i++) {
    step->model = definition->models[i];
    if (strcmp(step->model->name, name->text) == 0) return PIPELINE_OK;
    suggestion_offer(&suggestion, step->model->name);
  }
  (void)tree_error(name, loader->error, "step '%s' runs '%s', which is not under 'models'",
                   step->name, name->text);
  return suggestion_append(&suggestion, loader->error);
}

static pipeline_status_t choose_type(loader_t *loader, step_t *step, const tree_t *tree) {
  const tree_t *op = tree_get(tree, "op");
  const tree_t *model = tree_get(tree, "model");
  if (!op == !model)
    return tree_error(tree, loader->error, "step '%s' needs either 'op' or 'model'", step->name);
  if (model) return choose_model(loader, step, model);
  suggestion_t suggestion = {op->text};
  for (const step_type_t *const *type = step_types; *type; type++) {
    step->type = *type;
    if (strcmp(step->type->name, op->text) == 0) return PIPELINE_OK;
    suggestion_offer(&suggestion, step->type->name);
  }
  (void)tree_error(op, loader->error, "step '%s' has the unknown op '%s'", step->name, op->text);
  return suggestion_append(&suggestion, loader->error);
}

static size_t count_ports(const step_port_t *ports) {
  size_t count = 0;
  while (count < STEP_PORTS && ports[count].name) count++;
  return count;
}

static pipeline_status_t add_inputs(loader_t *loader, step_t *step, const char *subject,
                                    const tree_t *tree) {
  const tree_t *from = tree_get(tree, "from");
  if (!from) return tree_error(tree, loader->error, "%s needs 'from'", subject);
  step_port_t model_ports[MAX_PORTS] = {{0}};
  step->input_count =
      step->model ? step->model->graph->input_count : count_ports(step->type->inputs);
  for (size_t i = 0; step->model && i < step->input_count; i++) {
    model_ports[i] = (step_port_t){step->model->graph->inputs[i].name, KIND_TENSOR};
  }
  step->inputs = arena_zeroed(loader->arena, step->input_count, sizeof(slot_t *));
  if (!step->inputs) return error_no_memory(loader->error);
  return connect_inputs(loader, step, subject, from,
                        step->model ? model_ports : step->type->inputs);
}

static pipeline_status_t add_choice(loader_t *loader, step_t *step, const char *subject,
                                    const tree_t *tree) {
  const tree_t *when = tree_get(tree, "when");
  const tree_t *otherwise = tree_get(tree, "else");
  pipeline_status_t status =
      when ? load_condition(loader, when, subject, &step->scope, &step->when) : PIPELINE_OK;
  if (status || !otherwise) return status;
  if (!when) return tree_error(otherwise, loader->error, "%s has an 'else' but no 'when'", subject);
  size_t outputs =
      step->model ? step->model->graph->output_count : count_ports(step->type->outputs);
  if (outputs != 1 || step->type->makes_set) {
    return tree_error(otherwise, loader->error,
                      "'else' stands in for one value, but %s makes several", subject);
  }
  status = loader_find_slot(loader, otherwise, subject, &step->otherwise);
  if (status != PIPELINE_OK) return status;
  kind_t kind = step->model ? KIND_TENSOR : step->type->outputs[0].kind;
  if (step->otherwise->kind != kind) {
    return tree_error(otherwise, loader->error, "%s makes %s, but its 'else' is %s", subject,
                      kind_phrase(kind), kind_phrase(step->otherwise->kind));
  }
  return loader_read_slot(loader, otherwise, subject, step->otherwise, &step->scope);
}

static pipeline_status_t add_outputs(loader_t *loader, step_t *step) {
  definition_t *definition = loader->definition;
  const graph_t *graph = step->model ? step->model->graph : NULL;
  scope_t *scope = definition->scopes[step->scope->index];
  if (step->type->makes_set) {
    const scope_t set = {step->scope, step, definition->scope_count};
    scope = definition->scopes[definition->scope_count++] =
        arena_copy(loader->arena, &set, sizeof set);
  }
  step->output_count =
      graph ? graph->output_count * OUTPUT_FORMS : count_ports(step->type->outputs);
  step->outputs = arena_zeroed(loader->arena, step->output_count, sizeof(slot_t));
  if (!scope || !step->outputs) return error_no_memory(loader->error);
  for (size_t i = 0; i < step->output_count; i++) {
    step_port_t port = graph ? (step_port_t){graph->outputs[i / OUTPUT_FORMS].name, KIND_TENSOR}
                             : step->type->outputs[i];
    step->outputs[i] = (slot_t){step->name, port.name,      port.kind, scope, scope->column_count++,
                                step,       .example = {-1}};
  }
  return PIPELINE_OK;
}

static pipeline_status_t build_step(loader_t *loader, step_t *step, const tree_t *tree) {
  static const char *const common_keys[] = {"op", "model", "from", "when", "else", NULL};
  const char *subject = arena_format(loader->arena, "step '%s'", step->name);
  if (!subject) return error_no_memory(loader->error);
  pipeline_status_t status = expect_map(tree, subject, loader->error);
  if (!status) status = choose_type(loader, step, tree);
  if (status) return status;
  step->scope = loader->root;
  step->settings = arena_copy(loader->arena, step->type->defaults, step->type->settings_size);
  if (!step->settings) return error_no_memory(loader->error);
  status =
      params_read(tree, subject, step->type->params, common_keys, step->settings, loader->error);
  if (!status) status = add_inputs(loader, step, subject, tree);
  if (!status) status = add_choice(loader, step, subject, tree);
  if (!status) status = add_outputs(loader, step);
  return !status && step->type->prepare ? step->type->prepare(loader, step, tree) : status;
}

static pipeline_status_t check_no_cycle(loader_t *loader, const step_t *step,
                                        const tree_t *reference) {
  size_t start = 0;
  while (start < loader->trail_length && loader->trail[start] != step) start++;
  if (start == loader->trail_length) return PIPELINE_OK;
  (void)tree_error(reference, loader->error, "the steps form a cycle: ");
  for (size_t i = start; i < loader->trail_length; i++) {
    error_append(loader->error, "'%s' reads ", loader->trail[i]->name);
  }
  error_append(loader->error, "'%s'", step->name);
  return PIPELINE_BAD_CONFIG;
}

static pipeline_status_t load_step(loader_t *loader, step_t *step, const tree_t *reference) {
  definition_t *definition = loader->definition;
  if (step->outputs) return PIPELINE_OK;
  pipeline_status_t status = check_no_cycle(loader, step, reference);
  if (status != PIPELINE_OK) return status;
  loader->trail[loader->trail_length++] = step;
  status = build_step(loader, step, loader->step_trees->items[step - loader->steps]);
  loader->trail_length--;
  if (status != PIPELINE_OK) return status;
  step->position = definition->step_count;
  definition->steps[definition->step_count++] = step;
  for (size_t i = 0; i < step->input_count; i++) step->inputs[i]->last_reader = step->position;
  if (step->otherwise) step->otherwise->last_reader = step->position;
  return PIPELINE_OK;
}

pipeline_status_t load_steps(loader_t *loader, const tree_t *steps) {
  definition_t *definition = loader->definition;
  pipeline_status_t status = loader_check_names(loader, steps, "'steps'");
  if (status != PIPELINE_OK) return status;
  if (steps->count > STEP_LIMIT)
    return tree_error(steps, loader->error, "a pipeline may have at most %d steps", STEP_LIMIT);
  loader->step_trees = steps;
  loader->steps = arena_zeroed(loader->arena, steps->count, sizeof(step_t));
  loader->trail = arena_zeroed(loader->arena, steps->count, sizeof(step_t *));
  definition->steps = arena_zeroed(loader->arena, steps->count, sizeof(step_t *));
  definition->scopes = arena_zeroed(loader->arena, steps->count + 1, sizeof(scope_t *));
  if (!loader->steps || !loader->trail || !definition->steps || !definition->scopes) {
    return error_no_memory(loader->error);
  }
  definition->scopes[definition->scope_count++] = loader->root;
  for (size_t i = 0; i < steps->count; i++) {
    loader->steps[i].name = steps->keys[i]->text;
    for (size_t k = 0; k < definition->input_count; k++) {
      if (strcmp(loader->steps[i].name, definition->inputs[k].slot.owner) != 0) continue;
      return tree_error(steps->keys[i], loader->error, "'%s' names both an input and a step",
                        loader->steps[i].name);
    }
  }
  for (size_t i = 0; i < steps->count && !status; i++)
    status = load_step(loader, &loader->steps[i], steps->keys[i]);
  return status;
}
