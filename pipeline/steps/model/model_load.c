/* What the model step does at load: naming outputs, checking shapes, and warming. */
#include "engine/model/job.h"
#include "pipeline/run/tensors.h"
#include "pipeline/steps/make_tensor.h"
#include "pipeline/steps/model/model.h"

slot_t *model_step_argmax(loader_t *loader, const slot_t *whole) {
  step_t *step = whole->producer;
  /* An `else` stands in only for a model's whole output. */
  if (!step || !step->model || step->otherwise || !dtype_is_float(whole->dtype)) return NULL;
  slot_t *slot = step->outputs;
  for (; slot < step->outputs + step->output_count; slot++) {
    if (slot->argmax_of == whole) return slot;
  }
  step->output_count++;
  *slot = loader_new_slot(loader, whole->scope, whole->owner, whole->port, KIND_TENSOR);
  slot->producer = step;
  slot->argmax_of = whole;
  return slot;
}

size_t model_step_result(const step_t *step, size_t output) {
  const slot_t *whole = step->outputs[output].argmax_of;
  return whole ? result_index(whole - step->outputs, OUTPUT_ARGMAX)
               : result_index(output, OUTPUT_WHOLE);
}

result_set_t model_step_wanted(const step_t *step, const demand_t *demand) {
  result_set_t wanted = {0};
  for (size_t i = 0; i < step->output_count; i++) {
    if (demand->slots[step->outputs[i].index].read) {
      result_set_add(&wanted, model_step_result(step, i));
    }
  }
  return wanted;
}

size_t model_step_leading_input(const step_t *step) {
  for (size_t i = 0; i < step->input_count; i++) {
    if (!slot_is_made_tensor(step->inputs[i]) && !step_feeds_back(step, i)) return i;
  }
  return 0;
}

static const slot_t *leading_slot(const step_t *step) {
  return step->inputs[model_step_leading_input(step)];
}

bool model_step_batches(const step_t *step, const model_step_settings_t *settings,
                        const shape_t *shape) {
  const int32_t rows = shape->rank ? shape->dims[0] : 1;
  const int32_t fixed = settings->fixed_batch;
  if (settings->reads_values || (rows == 1 && (fixed ? fixed : settings->batch) == 1)) return false;
  /* Outside a set, only an image's first axis is known to be a batch. */
  return step->scope->parent || (fixed && rows != fixed && leading_slot(step)->example_frame.width);
}

/* Inputs that do not all fix the same first axis can only be run for one row at a time. */
static pipeline_status_t configure(const step_t *step, void *own, const tree_t *tree,
                                   pipeline_error_t *error) {
  (void)tree;
  (void)error;
  model_step_settings_t *settings = own;
  for (size_t i = 0; i < step->input_count; i++) {
    const shape_t *declared = &step->model->graph->inputs[i].shape;
    const int32_t rows =
        declared->rank > 0 ? (int32_t)max_int(declared->dims[0], 0) : !declared->rank;
    settings->fixed_batch = !i || rows == settings->fixed_batch ? rows : 1;
    settings->reads_values |= step->model->graph->inputs[i].value->decides_shapes;
  }
  /* The host's work is done as it is queued, so more lanes would only take more scratch. */
  const bool overlaps = step->model->compiled->runtime->device->id.kind != DEVICE_HOST;
  if (!settings->lanes) settings->lanes = overlaps ? BRANCH_COUNT : 1;
  return PIPELINE_OK;
}

static pipeline_status_t rename_output(loader_t *loader, step_t *step, const tree_t *alias,
                                       const tree_t *name) {
  const graph_t *graph = step->model->graph;
  suggestion_t suggestion = {name->text};
  for (size_t i = 0; i < graph->output_count; i++) {
    suggestion_offer(&suggestion, graph->outputs[i].name);
    if (strcmp(graph->outputs[i].name, name->text) != 0) continue;
    step->outputs[i].port = alias->text;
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
    if (slot_is_made_tensor(slot)) {
      const pipeline_status_t status =
          make_tensor_check_type(slot->producer, port->dtype, loader->error);
      if (status != PIPELINE_OK) return status;
      continue;
    }
    if (slot->dtype == port->dtype ||
        (dtype_is_float(slot->dtype) && dtype_is_float(port->dtype))) {
      continue;
    }
    return tree_error(from, loader->error, "model '%s' takes %s as '%s', but '%s' is %s",
                      step->model->name, dtype_name(port->dtype), port->name, slot->owner,
                      dtype_name(slot->dtype));
  }
  return PIPELINE_OK;
}

/* The rows of its examples, or 0 if they are not run as rows of a batch. */
static int32_t example_rows(const step_t *step) {
  const bool batched =
      step->input_count && model_step_batches(step, step->settings, &leading_slot(step)->example);
  return batched ? leading_slot(step)->example.dims[0] : 0;
}

/* The rows that its examples are run as, or 0 if they are run as they are. */
static int32_t example_batch(const step_t *step) {
  return example_rows(step) ? ((const model_step_settings_t *)step->settings)->fixed_batch : 0;
}

static bool example_shapes(const step_t *step, shape_t *shapes) {
  if (((const model_step_settings_t *)step->settings)->reads_values) return false;
  for (size_t i = 0; i < step->input_count; i++) {
    shapes[i] = step->inputs[i]->example;
    if (shapes[i].rank < 0) return false;
    if (example_batch(step)) shapes[i].dims[0] = example_batch(step);
  }
  return true;
}

/* Plans the model for its inputs' examples, which gives its outputs theirs unless their shapes
 * depend on data. */
static pipeline_status_t plan_example(void *context, seat_t *seat, pipeline_error_t *error) {
  step_t *step = context;
  shape_t shapes[MAX_PORTS];
  if (!example_shapes(step, shapes)) return PIPELINE_OK;
  const plan_key_t key = {all_outputs(step->model->graph, OUTPUT_WHOLE), shapes};
  plan_t plan;
  pipeline_status_t status =
      plan_build(&step->model->compiled->program, &seat->launcher, &key, &plan, error);
  for (size_t i = 0; i < step->output_count && !status && !plan.stops_early; i++) {
    step->outputs[i].example = plan.results[model_step_result(step, i)].view.shape;
    if (example_batch(step)) step->outputs[i].example.dims[0] = leading_slot(step)->example.dims[0];
  }
  plan_clear(&plan);
  return status;
}

static pipeline_status_t prepare(loader_t *loader, step_t *step, const tree_t *tree) {
  const model_step_settings_t *settings = step->settings;
  const tree_t *from = tree_get(tree, "from");
  for (size_t i = 0; i < step->output_count; i++) {
    dtype_t dtype = step->model->graph->outputs[i].dtype;
    step->outputs[i].dtype = dtype_is_float(dtype) ? DTYPE_F32 : dtype;
    for (size_t k = 0; k < step->input_count && !step->outputs[i].example_frame.width; k++) {
      step->outputs[i].example_frame = step->inputs[k]->example_frame;
    }
  }
  pipeline_status_t status = check_input_types(loader, step, from);
  if (!status && settings->outputs) {
    status = expect_map(settings->outputs, "'outputs'", loader->error);
  }
  for (size_t i = 0; settings->outputs && i < settings->outputs->count && !status; i++) {
    status = rename_output(loader, step, settings->outputs->keys[i], settings->outputs->items[i]);
  }
  if (status) return status;
  status = seats_run_load(&loader->definition->runtime->seats, loader->definition->account,
                          plan_example, step, loader->error);
  if (status == PIPELINE_OK) return status;
  if (status == PIPELINE_BAD_INPUT) status = PIPELINE_BAD_CONFIG;
  error_prepend(loader->error, status, "step '%s' cannot run model '%s' on '%s'", step->name,
                step->model->name, step->input_count ? leading_slot(step)->owner : "nothing");
  tree_locate_error(from, status, loader->error);
  return status;
}

typedef struct warming {
  step_t *step;
  result_set_t wanted;
  bool runs;
} warming_t;

static pipeline_status_t feed_zeros(const job_part_t *part, size_t input, const view_t *to,
                                    feeder_t *feeder, pipeline_error_t *error) {
  (void)part;
  (void)input;
  return feeder_clear(feeder, to, error);
}

static pipeline_status_t warm_example(void *context, seat_t *seat, pipeline_error_t *error) {
  const warming_t *warming = context;
  model_step_settings_t *settings = warming->step->settings;
  shape_t shapes[MAX_PORTS];
  if (!example_shapes(warming->step, shapes)) return PIPELINE_OK;
  const int32_t rows = example_rows(warming->step);
  const plan_key_t key = {warming->wanted, shapes,
                          .in_company = model_step_in_company(warming->step, rows)};
  job_t job = {warming->step->model, seat, feed_zeros, .part_count = 1};
  pipeline_status_t status = model_take_plan(job.model, seat, &key, &job.parts->cached, error);
  if (status != PIPELINE_OK) return status;
  settings->example_scratch_bytes = job.parts->cached->plan.scratch_bytes;
  if (warming->runs && !job.parts->cached->plan.stops_early) {
    status = job_run(&job, error);
    settings->example_fits = status == PIPELINE_OK;
  }
  plan_cache_give_back(job.parts->cached);
  return status;
}

static bool example_fitted(const step_t *step) {
  return step && step->model && ((model_step_settings_t *)step->settings)->example_fits;
}

/* Plans the model for its example and, if it is new and not lazy, runs that, so that no request
 * pays for loading a library. */
static pipeline_status_t warm(const definition_t *definition, step_t *step,
                              const definition_t *previous, pipeline_error_t *error) {
  const bool fitted = example_fitted(definition_step(previous, step->name));
  const bool runs = !step->model->options.lazy && !definition_has_model(previous, step->model);
  ((model_step_settings_t *)step->settings)->example_fits = fitted;
  warming_t warming = {step, model_step_wanted(step, &definition->demand), runs};
  pipeline_status_t status = seats_run_load(&definition->runtime->seats, definition->account,
                                            warm_example, &warming, error);
  /* Real inputs may be smaller than the example. */
  const bool too_large = status == PIPELINE_OVER_BUDGET || status == PIPELINE_OVER_QUOTA;
  if (status == PIPELINE_OK || (too_large && !fitted)) return PIPELINE_OK;
  return error_prefix(error, status, "step '%s'", step->name);
}

static const param_t params[] = {
    {PARAM(model_step_settings_t, batch, PARAM_INTEGER), 1, 4096},
    {PARAM(model_step_settings_t, lanes, PARAM_INTEGER), 1, BRANCH_COUNT},
    {PARAM(model_step_settings_t, outputs, PARAM_TREE), .fixed = true},
    {PARAM(model_step_settings_t, feedback, PARAM_TREE), .fixed = true},
    {0},
};

const step_type_t model_step = {
    .name = "model",
    .on_device = true,
    .params = params,
    .defaults = &(const model_step_settings_t){0},
    .settings_size = sizeof(model_step_settings_t),
    .configure = configure,
    .prepare = prepare,
    .warm = warm,
    .run_batch = model_step_run,
};
