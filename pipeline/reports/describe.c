/* The report of a checked pipeline. */
#include "base/process.h"
#include "pipeline/api/arguments.h"
#include "pipeline/api/handle.h"
#include "pipeline/api/result.h"
#include "pipeline/steps/model/model.h"

static void push_name(json_t **names, const char *name) {
  for (size_t i = 0; i < json_array_size(*names); i++) {
    if (strcmp(json_string_value(json_array_get(*names, i)), name) == 0) return;
  }
  json_push(names, json_string(name));
}

static void push_once(json_t **names, const slot_t *slot) {
  if (slot) push_name(names, slot->owner);
}

/* A subset has no values of its own, but what sees others through it depends on it. */
static void push_subset(json_t **names, const scope_t *scope) {
  if (scope->is_subset) push_name(names, scope->name);
}

static void push_tested(json_t **names, const condition_t *condition) {
  for (size_t i = 0; i < condition->count; i++) push_once(names, condition->tests[i].slot);
}

static json_t *step_json(const step_t *step) {
  json_t *reads = json_array();
  for (size_t i = 0; i < step->input_count; i++) push_once(&reads, step->inputs[i]);
  push_once(&reads, step->otherwise);
  push_tested(&reads, &step->when);
  push_tested(&reads, &step->where);
  const scope_t *seen = step->reads ? step->reads : step->scope;
  if (!step->inputs[0] || step->inputs[0]->scope != seen) push_subset(&reads, seen);
  if (step->also_reads) push_subset(&reads, step->also_reads);
  json_t *record =
      json_pack("{sssoss?}", "op", step->type->name, "reads", reads, "for_each", step->scope->name);
  if (!step->model) return record;
  const model_step_settings_t *settings = step->settings;
  json_put(&record, "model", json_string(step->model->name));
  if (!settings->example_scratch_bytes || !step->input_count) return record;
  json_put(&record, "example_shape", json_shape(&step->inputs[0]->example));
  json_put(&record, "example_scratch_bytes",
           json_integer((json_int_t)settings->example_scratch_bytes));
  return record;
}

static void push_read_by(json_t **names, const output_t *output) {
  push_once(names, output->slot);
  push_once(names, output->reading_order.outline);
  push_once(names, output->reading_order.text);
  push_tested(names, &output->where);
  push_subset(names, output->scope);
  for (size_t i = 0; i < output->field_count; i++) push_read_by(names, &output->fields[i]);
}

static json_t *input_json(const input_t *input) {
  if (input->boxes) return json_pack("{ss}", "type", "boxes");
  if (input->slots->kind == KIND_IMAGE) return json_pack("{ss}", "type", "image");
  return json_pack("{ssso}", "type", dtype_name(input->slots->dtype), "shape",
                   json_shape(&input->shape));
}

static json_t *model_json(const model_t *model) {
  const session_t *session = model->session;
  return json_pack("{sssssI}", "sha256", session->sha256, "precision",
                   precision_names[session->options.precision], "weight_bytes",
                   (json_int_t)session->weight_bytes);
}

static json_t *definition_json(const definition_t *definition) {
  json_t *inputs = json_object();
  json_t *models = json_object();
  json_t *steps = json_object();
  json_t *outputs = json_object();
  for (size_t i = 0; i < definition->input_count; i++) {
    json_put(&inputs, definition->inputs[i].name, input_json(&definition->inputs[i]));
  }
  for (size_t i = 0; i < definition->model_count; i++) {
    json_put(&models, definition->models[i]->name, model_json(definition->models[i]));
  }
  for (size_t i = 0; i < definition->step_count; i++) {
    json_put(&steps, definition->steps[i]->name, step_json(definition->steps[i]));
  }
  for (size_t i = 0; i < definition->outputs.field_count; i++) {
    json_t *reads = json_array();
    push_read_by(&reads, &definition->outputs.fields[i]);
    json_put(&outputs, definition->outputs.fields[i].name, json_pack("{so}", "reads", reads));
  }
  const device_t *device = definition->runtime->device;
  return json_pack("{sssososososo}", "device", device->name, "product", json_text(device->product),
                   "inputs", inputs, "models", models, "steps", steps, "outputs", outputs);
}

pipeline_status_t pipeline_describe(pipeline_t *pipeline, pipeline_result_t **out,
                                    pipeline_error_t *error) {
  if (out) *out = NULL;
  if (!pipeline || !out) return error_null_argument(error);
  const pipeline_status_t status = process_check(error);
  if (status != PIPELINE_OK) return status;
  const definition_t *definition = version_take(pipeline);
  json_t *description = definition_json(definition);
  version_give_back(pipeline, definition);
  return result_create(description, out, error);
}
