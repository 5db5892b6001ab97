/* What the model step does at load: naming outputs, checking shapes, and warming. */
#include "pipeline/steps/step.h"
#include "pipeline/tensors.h"

uint64_t model_step_wanted(const step_t *step) {
  uint64_t wanted = 0;
  for (size_t i = 0; i < step->output_count; i++) wanted |= (uint64_t)step->outputs[i].read << i;
  return wanted;
}

static pipeline_status_t rename_output(loader_t *loader, step_t *step, const tree_t *alias,
                                       const tree_t *name) {
  const graph_t *graph = step->model->graph;
  suggestion_t suggestion = {name->text};
  for (size_t i = 0; i < graph->output_count; i++) {
    suggestion_offer(&suggestion, graph->outputs[i].name);
    if (strcmp(graph->outputs[i].name, name->text) != 0) continue;
    for (int form = 0; form < OUTPUT_FORMS; form++)
      step->outputs[result_index(i, form)].port = alias->text;
    return PIPELINE_OK;
  }
  (void)tree_error(name, loader->error, "model '%s' has no output '%s'", step->model->name,
                   name->text);
  return suggestion_append(&suggestion, loader->error);
}

static pipeline_status_t check_input_types(loader_t *loader, const step_t *step,
                                           const tree_t *from) {
  for (size_t i = 0; i < step->input_count; i++) {
    const port_t *port = &step->model->graph->inputs[i];
    const slot_t *slot = step->inputs[i];
    if (slot->dtype == port->dtype || (dtype_is_float(slot->dtype) && dtype_is_float(port->dtype)))
      continue;
    return tree_error(from, loader->error, "model '%s' takes %s as '%s', but '%s' is %s",
                      step->model->name, dtype_name(port->dtype), port->name, slot->owner,
                      dtype_name(slot->dtype));
  }
  return PIPELINE_OK;
}

static bool example_shapes(const step_t *step, shape_t *shapes) {
  for (size_t i = 0; i < step->input_count; i++) {
    shapes[i] = step->inputs[i]->example;
    if (shapes[i].rank < 0) return false;
  }
  return true;
}

/* Plans the model for its inputs' examples, which gives its outputs theirs. */
static pipeline_status_t plan_example(void *context, lane_t *lane, pipeline_error_t *error) {
  step_t *step = context;
  shape_t shapes[MAX_PORTS];
  if (!example_shapes(step, shapes)) return PIPELINE_OK;
  const plan_key_t key = {whole_outputs(step->model->graph), shapes};
  plan_t plan;
  pipeline_status_t status =
      plan_build(&step->model->session->program, &lane->launcher, &key, &plan, error);
  for (size_t i = 0; i < step->output_count && !status; i += OUTPUT_FORMS) {
    step->outputs[i].example = plan.results[i].view.shape;
  }
  plan_clear(&plan);
  return status;
}

static pipeline_status_t prepare(loader_t *loader, step_t *step, const tree_t *tree) {
  const model_step_settings_t *settings = step->settings;
  const tree_t *from = tree_get(tree, "from");
  for (size_t i = 0; i < step->output_count; i += OUTPUT_FORMS) {
    dtype_t dtype = step->model->graph->outputs[i / OUTPUT_FORMS].dtype;
    step->outputs[i].dtype = dtype_is_float(dtype) ? DTYPE_F32 : dtype;
  }
  pipeline_status_t status = check_input_types(loader, step, from);
  if (!status && settings->outputs)
    status = expect_map(settings->outputs, "'outputs'", loader->error);
  for (size_t i = 0; settings->outputs && i < settings->outputs->count && !status; i++) {
    status = rename_output(loader, step, settings->outputs->keys[i], settings->outputs->items[i]);
  }
  if (status) return status;
  status = lanes_run_load(&loader->definition->runtime->lanes, loader->definition->account,
                          plan_example, step, loader->error);
  if (status == PIPELINE_OK) return status;
  if (status == PIPELINE_BAD_INPUT) status = PIPELINE_BAD_CONFIG;
  error_prepend(loader->error, status, "step '%s' cannot run model '%s' on '%s'", step->name,
                step->model->name, step->input_count ? step->inputs[0]->owner : "nothing");
  tree_locate_error(from, status, loader->error);
  return status;
}

typedef struct warming {
  step_t *step;
  bool runs;
} warming_t;

static pipeline_status_t run_on_zeros(model_run_t *run, pipeline_error_t *error) {
  pipeline_status_t status = model_claim(run, error);
  for (size_t i = 0; i < run->model->graph->input_count && !status; i++) {
    const view_t input = model_input(run, i);
    const view_t zero = {.dtype = DTYPE_F32, .shape = input.shape};
    status = view_copy(run->lane, &input, &zero, error);
  }
  return status ? status : model_launch(run, error);
}

static pipeline_status_t warm_example(void *context, lane_t *lane, pipeline_error_t *error) {
  const warming_t *warming = context;
  model_step_settings_t *settings = warming->step->settings;
  shape_t shapes[MAX_PORTS];
  const plan_key_t key = {model_step_wanted(warming->step), shapes};
  if (!example_shapes(warming->step, shapes)) return PIPELINE_OK;
  model_run_t run;
  pipeline_status_t status = model_plan(warming->step->model, lane, &key, &run, error);
  if (status != PIPELINE_OK) return status;
  settings->example_scratch_bytes = run.plan->scratch_bytes;
  if (warming->runs) {
    status = run_on_zeros(&run, error);
    settings->example_fits = status == PIPELINE_OK;
  }
  model_end(&run);
  return status;
}

pipeline_status_t model_step_warm(step_t *step, bool runs, pool_account_t *account,
                                  pipeline_error_t *error) {
  warming_t warming = {step, runs};
  pipeline_status_t status =
      lanes_run_load(&step->model->session->runtime->lanes, account, warm_example, &warming, error);
  return status == PIPELINE_OK ? status : error_prefix(error, status, "step '%s'", step->name);
}

static const param_t params[] = {
    {PARAM(model_step_settings_t, batch, PARAM_INTEGER), 1, 4096},
    {PARAM(model_step_settings_t, outputs, PARAM_TREE)},
    {0},
};

const step_type_t model_step = {
    .name = "model",
    .params = params,
    .defaults = &(const model_step_settings_t){0},
    .settings_size = sizeof(model_step_settings_t),
    .prepare = prepare,
};
