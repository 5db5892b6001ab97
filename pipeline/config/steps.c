/* Steps are loaded as they are first read from, so each is checked against what it reads. */
#include "pipeline/config/loader.h"

static pipeline_status_t choose_model(loader_t *loader, step_t *step, const tree_t *name) {
  const definition_t *definition = loader->definition;
  suggestion_t suggestion = {name->text};
  step->type = loader->step_table->model;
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
  if (!op == !model) {
    return tree_error(tree, loader->error, "step '%s' needs either 'op' or 'model'", step->name);
  }
  if (model) return choose_model(loader, step, model);
  suggestion_t suggestion = {op->text};
  step->type = loader->step_table->find(op->text, &suggestion);
  if (step->type) return PIPELINE_OK;
  (void)tree_error(op, loader->error, "step '%s' has the unknown op '%s'", step->name, op->text);
  if (strchr(op->text, '.')) {
    error_append(loader->error, " (if it is a plug-in's, load that first)");
  }
  return suggestion_append(&suggestion, loader->error);
}

static pipeline_status_t add_when_and_else(loader_t *loader, step_t *step, const char *subject) {
  const tree_t *when = tree_get(step->tree, "when");
  const tree_t *otherwise = tree_get(step->tree, "else");
  const scope_t *before = step->scope;
  pipeline_status_t status =
      when ? load_condition(loader, when, subject, &step->scope, &step->when) : PIPELINE_OK;
  if (!status && otherwise && !when) {
    status = tree_error(otherwise, loader->error, "%s has an 'else' but no 'when'", subject);
  }
  if (!status && otherwise) {
    status = loader_read_value(loader, otherwise, subject, NULL, &step->scope, &step->otherwise);
  }
  if (status || !step->reads || step->scope == before) return status;
  return tree_error(when, loader->error,
                    "%s runs once for all the items of '%s', so its 'when' and 'else' cannot read "
                    "those of '%s'; choose items with 'filter'",
                    subject, step->reads->name, step->scope->name);
}

static pipeline_status_t check_else(loader_t *loader, const step_t *step, const char *subject) {
  const tree_t *place = tree_get(step->tree, "else");
  const slot_t *other = step->otherwise;
  if (!other) return PIPELINE_OK;
  if (step->output_count != 1 || step->makes || step->type->gives_to_members) {
    return tree_error(place, loader->error, "'else' stands in for one value, but %s makes several",
                      subject);
  }
  const slot_t *own = step->outputs;
  if (other->kind != own->kind) {
    return tree_error(place, loader->error, "%s makes %s, but its 'else' is %s", subject,
                      kind_phrase(own->kind), kind_phrase(other->kind));
  }
  if (other->dtype == own->dtype || (dtype_is_float(other->dtype) && dtype_is_float(own->dtype))) {
    return PIPELINE_OK;
  }
  return tree_error(place, loader->error, "%s makes %s, but its 'else' is %s", subject,
                    dtype_name(own->dtype), dtype_name(other->dtype));
}

static pipeline_status_t add_set(loader_t *loader, step_t *step) {
  const step_type_t *type = step->type;
  const bool thins = type->reading == READS_SET && !type->group_outputs;
  const size_t outer_outputs = type->own_outputs + type->group_outputs;
  const scope_t *parent = thins ? step->reads : step->scope;
  if (type->group_outputs) {
    scope_t *groups = loader_add_scope(loader, parent, step->name);
    if (!groups) return error_no_memory(loader->error);
    groups->ports = step->outputs + type->own_outputs;
    groups->port_count = type->group_outputs;
    parent = groups;
  }
  scope_t *set = loader_add_scope(loader, parent, step->name);
  if (!set) return error_no_memory(loader->error);
  step->makes = set;
  set->is_subset = thins;
  set->ports = thins ? step->reads->ports : step->outputs + outer_outputs;
  set->port_count = thins ? step->reads->port_count : step->output_count - outer_outputs;
  return PIPELINE_OK;
}

static const scope_t *scope_of_output(const step_t *step, size_t index) {
  const step_type_t *type = step->type;
  if (type->gives_to_members) return step->reads;
  if (!step->makes || index < type->own_outputs) return step->scope;
  return index < type->own_outputs + type->group_outputs ? step->makes->parent : step->makes;
}

static pipeline_status_t add_outputs(loader_t *loader, step_t *step) {
  const step_type_t *type = step->type;
  const graph_t *graph = step->model ? step->model->graph : NULL;
  step->output_count = graph ? graph->output_count : step_port_count(type->outputs);
  /* Slots never move, so a model's list has room for the argmax of each output. */
  step->outputs =
      arena_zeroed(loader->arena, step->output_count * (graph ? OUTPUT_FORMS : 1), sizeof(slot_t));
  if (!step->outputs) return error_no_memory(loader->error);
  pipeline_status_t status = type->makes_set ? add_set(loader, step) : PIPELINE_OK;
  for (size_t i = 0; i < step->output_count && !status; i++) {
    const step_port_t port =
        graph ? (step_port_t){graph->outputs[i].name, KIND_TENSOR} : type->outputs[i];
    step->outputs[i] =
        loader_new_slot(loader, scope_of_output(step, i), step->name, port.name, port.kind);
    step->outputs[i].producer = step;
    step->outputs[i].dtype = port.dtype;
    step->outputs[i].is_whole = port.is_whole;
  }
  return status;
}

/* The items of a subset go by the values of their set, and by any that the step gives them. */
static pipeline_status_t name_subset_outputs(loader_t *loader, const step_t *step) {
  if (!step->makes || !step->makes->is_subset || !step->output_count) return PIPELINE_OK;
  scope_t *subset = loader->definition->scopes[step->makes->index];
  slot_t *ports =
      arena_zeroed(loader->arena, step->output_count + subset->port_count, sizeof *ports);
  if (!ports) return error_no_memory(loader->error);
  memcpy(ports, step->outputs, step->output_count * sizeof *ports);
  memcpy(ports + step->output_count, subset->ports, subset->port_count * sizeof *ports);
  subset->ports = ports;
  subset->port_count += step->output_count;
  return PIPELINE_OK;
}

static pipeline_status_t build_step(loader_t *loader, step_t *step) {
  const char *subject = arena_format(loader->arena, "step '%s'", step->name);
  if (!subject) return error_no_memory(loader->error);
  pipeline_status_t status = expect_map(step->tree, subject, loader->error);
  if (!status) status = choose_type(loader, step, step->tree);
  if (status) return status;
  const step_type_t *type = step->type;
  step->scope = loader->root;
  step->on_device = type->on_device;
  status = params_check_keys(step->tree, subject, type->params, step_common_keys, loader->error);
  if (!status) status = load_step_inputs(loader, step, subject);
  if (!status) {
    status = step_read_settings(step, step->tree, loader->arena, &step->settings, loader->error);
  }
  if (!status) status = add_when_and_else(loader, step, subject);
  if (!status) status = add_outputs(loader, step);
  if (!status && type->prepare) status = type->prepare(loader, step, step->tree);
  if (!status) status = name_subset_outputs(loader, step);
  if (!status) status = load_step_state(loader, step, subject);
  return status ? status : check_else(loader, step, subject);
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
  error_append(loader->error, "'%s'; make one of them read something else", step->name);
  return PIPELINE_BAD_CONFIG;
}

static void note_dependency(loader_t *loader, const step_t *reader, const step_t *step) {
  bool *own = loader_dependencies(loader, reader);
  const bool *inherited = loader_dependencies(loader, step);
  for (size_t i = 0; i < loader->step_trees->count; i++) own[i] |= inherited[i];
  own[step - loader->steps] = true;
}

pipeline_status_t load_step(loader_t *loader, step_t *step, const tree_t *reference) {
  definition_t *definition = loader->definition;
  pipeline_status_t status = check_no_cycle(loader, step, reference);
  if (!status && !step->type) {
    loader->trail[loader->trail_length++] = step;
    status = build_step(loader, step);
    loader->trail_length--;
    /* Even one that failed is listed, so that what it holds is released. */
    definition->steps[definition->step_count++] = step;
  }
  if (!status && loader->trail_length) {
    note_dependency(loader, loader->trail[loader->trail_length - 1], step);
  }
  return status;
}

pipeline_status_t load_steps(loader_t *loader, const tree_t *steps) {
  definition_t *definition = loader->definition;
  pipeline_status_t status = loader_check_names(loader, steps, "'steps'");
  if (status != PIPELINE_OK) return status;
  if (steps->count > STEP_LIMIT) {
    return tree_error(steps, loader->error, "a pipeline may have at most %d steps", STEP_LIMIT);
  }
  loader->step_trees = steps;
  loader->steps = arena_zeroed(loader->arena, steps->count, sizeof(step_t));
  loader->trail = arena_zeroed(loader->arena, steps->count, sizeof(step_t *));
  definition->steps = arena_zeroed(loader->arena, steps->count, sizeof(step_t *));
  loader->dependencies = arena_zeroed(loader->arena, steps->count * steps->count, sizeof(bool));
  if (!loader->steps || !loader->trail || !definition->steps || !loader->dependencies) {
    return error_no_memory(loader->error);
  }
  for (size_t i = 0; i < steps->count; i++) {
    loader->steps[i] = (step_t){steps->keys[i]->text, .tree = steps->items[i]};
    for (size_t k = 0; k < definition->input_count; k++) {
      if (strcmp(loader->steps[i].name, definition->inputs[k].name) != 0) continue;
      return tree_error(steps->keys[i], loader->error, "'%s' names both an input and a step",
                        loader->steps[i].name);
    }
  }
  for (size_t i = 0; i < steps->count && !status; i++) {
    status = load_step(loader, &loader->steps[i], steps->keys[i]);
  }
  if (status == PIPELINE_OK) order_steps(loader);
  return status;
}
