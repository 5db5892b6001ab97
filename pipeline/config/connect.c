/* Connects a step's inputs to the values that its `from` names. */
#include "pipeline/config/loader.h"

typedef struct wiring {
  loader_t *loader;
  step_t *step;
  const char *subject;
  const tree_t *from;
} wiring_t;

static pipeline_status_t attach(const wiring_t *wiring, size_t index, const step_port_t *port,
                                slot_t *slot, const tree_t *place) {
  pipeline_error_t *error = wiring->loader->error;
  if (port->kind && slot->kind != port->kind) {
    return tree_error(place, error, "%s takes %s as '%s', but '%s' is %s", wiring->subject,
                      kind_phrase(port->kind), port->name, place->text, kind_phrase(slot->kind));
  }
  wiring->step->inputs[index] = slot;
  return PIPELINE_OK;
}

static pipeline_status_t connect(const wiring_t *wiring, size_t index, const step_port_t *port,
                                 const tree_t *name) {
  slot_t *slot = NULL;
  const char *meant = wiring->step->model ? NULL : port->name; /* A model's names are arbitrary. */
  pipeline_status_t status =
      loader_read_value(wiring->loader, name, wiring->subject, meant, &wiring->step->scope, &slot);
  return status ? status : attach(wiring, index, port, slot, name);
}

/* Whether `from` may be one name, which is then the first port's. */
static bool needs_only_first(const step_port_t *ports, size_t count) {
  while (count > 1 && ports[count - 1].optional) count--;
  return count == 1;
}

static pipeline_status_t connect_ports(const wiring_t *wiring, const step_port_t *ports) {
  loader_t *loader = wiring->loader;
  const step_t *step = wiring->step;
  if (wiring->from->kind != TREE_MAP && needs_only_first(ports, step->input_count)) {
    return connect(wiring, 0, ports, wiring->from);
  }
  const tree_t **names = arena_zeroed(loader->arena, step->input_count, sizeof(tree_t *));
  param_t *table = arena_zeroed(loader->arena, step->input_count + 1, sizeof *table);
  if (!names || !table) return error_no_memory(loader->error);
  for (size_t i = 0; i < step->input_count; i++) {
    table[i] = (param_t){ports[i].name, PARAM_TREE, i * sizeof(tree_t *),
                         .required = step->type->reading != READS_SET && !ports[i].optional};
  }
  const char *whose = arena_format(loader->arena, "the 'from' of %s", wiring->subject);
  if (!whose) return error_no_memory(loader->error);
  pipeline_status_t status = params_read(wiring->from, whose, table, NULL, names, loader->error);
  for (size_t i = 0; i < step->input_count && !status; i++) {
    if (names[i]) status = connect(wiring, i, &ports[i], names[i]);
  }
  return status;
}

/* `from` is for the inputs that `feedback` leaves, and is read as if the model had no others. */
static pipeline_status_t connect_model(const wiring_t *wiring) {
  loader_t *loader = wiring->loader;
  step_t *step = wiring->step;
  const graph_t *graph = step->model->graph;
  pipeline_status_t status = load_feedback(loader, step, wiring->subject);
  if (status != PIPELINE_OK) return status;
  slot_t **all = step->inputs;
  step->inputs = arena_zeroed(loader->arena, graph->input_count + 1, sizeof(slot_t *));
  step_port_t *ports = arena_zeroed(loader->arena, graph->input_count + 1, sizeof *ports);
  if (!step->inputs || !ports) return error_no_memory(loader->error);
  step->input_count = 0;
  for (size_t i = 0; i < graph->input_count; i++) {
    if (!all[i]) ports[step->input_count++] = (step_port_t){graph->inputs[i].name, KIND_TENSOR};
  }
  status = connect_ports(wiring, ports);
  for (size_t i = 0, connected = 0; i < graph->input_count; i++) {
    if (!all[i]) all[i] = step->inputs[connected++];
  }
  step->inputs = all;
  step->input_count = graph->input_count;
  return status;
}

/* Connects a READS_HEADS step. Each entry of `from` is a tensor, or a step that stands for all its
 * outputs. */
static pipeline_status_t connect_heads(const wiring_t *wiring) {
  step_t *step = wiring->step;
  const step_port_t *port = step->type->inputs;
  pipeline_status_t status = PIPELINE_OK;
  step->input_count = 0;
  for (size_t i = 0; i < tree_entry_count(wiring->from) && !status; i++) {
    const tree_t *name = tree_entry(wiring->from, i);
    source_t source = {.count = 1};
    if (!strchr(name->text, '.')) {
      status = loader_find_source(wiring->loader, name, wiring->subject, &source);
      if (!status) {
        status = loader_narrow(wiring->loader, name, wiring->subject, source.scope, &step->scope);
      }
    }
    for (size_t k = 0; k < source.count && !status; k++) {
      if (step->input_count == STEP_INPUT_LIMIT) {
        return tree_error(name, wiring->loader->error, "a step reads at most %d tensors",
                          STEP_INPUT_LIMIT);
      }
      const size_t index = step->input_count++;
      status = source.ports ? attach(wiring, index, port, &source.ports[k], name)
                            : connect(wiring, index, port, name);
    }
  }
  if (status || step->input_count) return status;
  return tree_error(wiring->from, wiring->loader->error, "%s reads nothing", wiring->subject);
}

static void connect_by_name(step_t *step, const source_t *source) {
  for (size_t i = 0; i < step->input_count; i++) {
    const step_port_t *port = &step->type->inputs[i];
    slot_t *slot = source_port(source, port->name);
    if (!step->inputs[i] && slot && slot->kind == port->kind) step->inputs[i] = slot;
  }
}

/* The step runs once for each owner of the set that it reads, or of the one that `across` names. */
static pipeline_status_t place_outside(const wiring_t *wiring) {
  loader_t *loader = wiring->loader;
  step_t *step = wiring->step;
  const tree_t *across = tree_get(step->tree, "across");
  source_t outer = {.scope = step->reads = step->scope};
  pipeline_status_t status =
      across ? loader_find_source(loader, across, wiring->subject, &outer) : PIPELINE_OK;
  if (status != PIPELINE_OK) return status;
  if (!step->reads->parent) {
    return tree_error(wiring->from, loader->error,
                      "%s works on the items of a set, but what it reads exists only once",
                      wiring->subject);
  }
  if (!outer.scope->parent || !scope_within(step->reads, outer.scope)) {
    return tree_error(across, loader->error, "'across' must name a set that '%s' lies within",
                      step->reads->name);
  }
  step->scope = scope_owner(outer.scope);
  return PIPELINE_OK;
}

/* What `from` does not give is taken by name: from the step that it names, then from the set. */
static pipeline_status_t connect_set(const wiring_t *wiring) {
  step_t *step = wiring->step;
  pipeline_status_t status;
  const bool names_a_value =
      step->input_count == 1 || (strchr(wiring->from->text, '.') && !step->type->inputs->optional &&
                                 needs_only_first(step->type->inputs, step->input_count));
  if (wiring->from->kind == TREE_MAP || names_a_value) {
    status = connect_ports(wiring, step->type->inputs);
  } else {
    source_t source;
    status = loader_find_source(wiring->loader, wiring->from, wiring->subject, &source);
    if (status != PIPELINE_OK) return status;
    step->scope = source.scope;
    connect_by_name(step, &source);
  }
  if (!status) status = place_outside(wiring);
  if (status != PIPELINE_OK) return status;
  connect_by_name(step, &(source_t){NULL, step->reads->ports, step->reads->port_count});
  for (size_t i = 0; i < step->input_count; i++) {
    if (step->inputs[i] || step->type->inputs[i].optional) continue;
    return tree_error(wiring->from, wiring->loader->error,
                      "%s needs a '%s', which the items of '%s' lack; name one in its 'from'",
                      wiring->subject, step->type->inputs[i].name, step->reads->name);
  }
  return PIPELINE_OK;
}

pipeline_status_t load_step_inputs(loader_t *loader, step_t *step, const char *subject) {
  const wiring_t wiring = {loader, step, subject, tree_get(step->tree, "from")};
  if (!wiring.from) return tree_error(step->tree, loader->error, "%s needs 'from'", subject);
  step->inputs = arena_zeroed(
      loader->arena, STEP_INPUT_LIMIT + (step->model ? step->model->graph->input_count : 0),
      sizeof(slot_t *));
  if (!step->inputs) return error_no_memory(loader->error);
  step->input_count = step_port_count(step->type->inputs);
  if (step->model) return connect_model(&wiring);
  if (step->type->reading == READS_HEADS) return connect_heads(&wiring);
  if (step->type->reading == READS_SET) return connect_set(&wiring);
  return connect_ports(&wiring, step->type->inputs);
}
