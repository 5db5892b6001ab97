/* The report of a checked pipeline, or of a session in the same form. */
#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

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

/* A test keeps `above: 0.8` as the inclusive bound next to 0.8. This gives whichever of the two
 * equal forms has the short number. `outward` is the infinity on the side that fails the test. */
static void put_bound(json_t **test, double bound, double outward, const char *inclusive,
                      const char *exclusive) {
  if (fabs(bound) >= DBL_MAX) return;
  const double beyond = nextafter(bound, outward);
  char digits[32];
  snprintf(digits, sizeof digits, "%.*g", DBL_DIG, beyond);
  const bool excludes = bound != 0 && strtod(digits, NULL) == beyond;
  json_put(test, excludes ? exclusive : inclusive, json_real(excludes ? beyond : bound));
}

static json_t *value_name_json(const slot_t *slot) {
  const bool has_siblings =
      slot->port && (!slot->producer || step_named_outputs(slot->producer) > 1);
  if (!has_siblings) return json_string(slot->owner);
  json_t *port = json_text(slot->port);
  json_t *name = port ? json_sprintf("%s.%s", slot->owner, json_string_value(port)) : NULL;
  json_decref(port);
  return name;
}

static json_t *test_json(const test_t *test) {
  json_t *record = json_pack("{so}", "value", value_name_json(test->slot));
  if (test->texts) {
    json_t *texts = json_array();
    for (const char *const *text = test->texts; *text; text++) json_push(&texts, json_text(*text));
    json_put(&record, "one_of", texts);
  } else if (test->low == test->high) {
    json_put(&record, "equals", json_number(test->low));
  } else {
    put_bound(&record, test->low, -INFINITY, "at_least", "above");
    put_bound(&record, test->high, INFINITY, "at_most", "below");
  }
  return record;
}

static json_t *with_tests(json_t *tests, const condition_t *condition) {
  for (size_t i = 0; i < condition->count; i++) json_push(&tests, test_json(&condition->tests[i]));
  return tests;
}

static json_t *tensors_json(const step_t *step) {
  json_t *tensors = json_array();
  for (size_t i = 0; i < step_named_outputs(step); i++) {
    const slot_t *slot = &step->outputs[i];
    if (slot->kind != KIND_TENSOR) continue;
    json_push(&tensors,
              json_pack("{sossso}", "name", json_text(slot->port), "type", dtype_name(slot->dtype),
                        "example_shape", json_shape(&slot->example)));
  }
  return tensors;
}

static json_t *keeping_json(const keeping_t *keeping) {
  return keeping->every ? json_pack("{si}", "every", keeping->every) : json_string("once");
}

static json_t *feedback_json(const step_t *step) {
  json_t *entries = json_array();
  for (const feedback_t *at = step->feedback; at < step->feedback + step->feedback_count; at++) {
    json_push(&entries,
              json_pack("{sosososo}", "input", json_text(at->input.port), "from",
                        json_text(step->model->graph->outputs[at->output_port].name), "shape",
                        json_shape(&at->input.example), "initial", json_number(at->initial)));
  }
  return entries;
}

static json_t *step_json(const step_t *step) {
  json_t *reads = json_array();
  for (size_t i = 0; i < step->input_count; i++) {
    if (!step_feeds_back(step, i)) push_once(&reads, step->inputs[i]);
  }
  push_once(&reads, step->otherwise);
  push_tested(&reads, &step->when);
  push_tested(&reads, &step->where);
  const scope_t *seen = step->reads ? step->reads : step->scope;
  if (!step->inputs[0] || step->inputs[0]->scope != seen) push_subset(&reads, seen);
  if (step->also_reads) push_subset(&reads, step->also_reads);
  json_t *record =
      json_pack("{sssoss?}", "op", step->type->name, "reads", reads, "for_each", step->scope->name);
  json_put(&record, "tensors", tensors_json(step));
  json_put(&record, "when", with_tests(json_array(), &step->when));
  json_put(&record, "else", step->otherwise ? value_name_json(step->otherwise) : json_null());
  json_put(&record, "where", with_tests(json_array(), &step->where));
  if (step->keeping.tracker) json_put(&record, "per_track", keeping_json(&step->keeping));
  if (step->feedback_count) json_put(&record, "feedback", feedback_json(step));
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

/* Adds the tests of an output and of the lists within it. */
static json_t *with_output_tests(json_t *tests, const output_t *output) {
  tests = with_tests(tests, &output->where);
  for (size_t i = 0; i < output->field_count; i++) {
    tests = with_output_tests(tests, &output->fields[i]);
  }
  return tests;
}

static json_t *output_json(const output_t *output) {
  json_t *reads = json_array();
  push_read_by(&reads, output);
  json_t *record =
      json_pack("{soso}", "reads", reads, "where", with_output_tests(json_array(), output));
  const slot_t *slot = output->slot;
  if (!slot || slot->kind != KIND_TENSOR || output->scope->parent) return record;
  shape_t any_size = slot->example; /* Only its rank holds for every request. */
  for (int axis = 0; axis < any_size.rank; axis++) any_size.dims[axis] = -1;
  json_put(&record, "type", json_string(dtype_name(slot->dtype)));
  json_put(&record, "shape", json_shape(&any_size));
  return record;
}

static json_t *input_json(const input_t *input) {
  if (input->boxes) return json_pack("{ss}", "type", "boxes");
  if (input->slots->kind == KIND_IMAGE) {
    return json_pack("{ssss*}", "type", "image", "decode",
                     input->decode ? decode_place_names[input->decode] : NULL);
  }
  return json_pack("{ssso}", "type", dtype_name(input->slots->dtype), "shape",
                   json_shape(&input->shape));
}

static json_t *model_json(const model_t *model) {
  const compiled_model_t *compiled = model->compiled;
  return json_pack("{sssssI}", "sha256", compiled->sha256, "precision",
                   precision_names[compiled->options.precision], "weight_bytes",
                   (json_int_t)compiled->weight_bytes);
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
    const output_t *output = &definition->outputs.fields[i];
    json_put(&outputs, output->name, output_json(output));
  }
  const device_t *device = definition->runtime->device;
  json_t *record =
      json_pack("{sssososososo}", "device", device->name, "product", json_text(device->product),
                "inputs", inputs, "models", models, "steps", steps, "outputs", outputs);
  if (!definition->has_state) return record;
  const sequence_limits_t *limits = &definition->sequences;
  json_put(
      &record, "sequences",
      json_pack("{siso}", "max", limits->max, "idle_seconds", json_number(limits->idle_seconds)));
  return record;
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

static json_t *ports_json(const port_t *ports, size_t count) {
  json_t *record = json_object();
  for (const port_t *port = ports; port < ports + count; port++) {
    json_t *name = json_text(port->name);
    json_put(
        &record, json_string_value(name),
        json_pack("{ssso}", "type", dtype_name(port->dtype), "shape", json_shape(&port->shape)));
    json_decref(name);
  }
  return record;
}

pipeline_status_t pipeline_session_describe(pipeline_session_t *session, pipeline_result_t **out,
                                            pipeline_error_t *error) {
  if (out) *out = NULL;
  if (!session || !out) return error_null_argument(error);
  const pipeline_status_t status = process_check(error);
  if (status != PIPELINE_OK) return status;
  const graph_t *graph = session->model->graph;
  const device_t *device = session->runtime->device;
  return result_create(
      json_pack("{sssosos{so}so}", "device", device->name, "product", json_text(device->product),
                "inputs", ports_json(graph->inputs, graph->input_count), "models",
                session->service.counters.name, model_json(session->model), "outputs",
                ports_json(graph->outputs, graph->output_count)),
      out, error);
}
