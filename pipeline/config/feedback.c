/* A model step's `feedback`: which inputs are fed by which outputs, and with what at first. */
#include <float.h>

#include "base/dtype.h"
#include "base/numbers.h"
#include "pipeline/config/loader.h"

typedef struct settings {
  const tree_t *from;
  const tree_t *shape;
  double initial;
} settings_t;

const param_t feedback_params[] = {
    {PARAM(settings_t, from, PARAM_TREE), .required = true},
    {PARAM(settings_t, shape, PARAM_TREE)},
    {PARAM(settings_t, initial, PARAM_NUMBER), -FLT_MAX, FLT_MAX},
    {0},
};

static pipeline_status_t find_port(const model_t *model, bool is_input, const tree_t *name,
                                   size_t *out, pipeline_error_t *error) {
  const graph_t *graph = model->graph;
  suggestion_t suggestion = {name->text};
  for (*out = 0; *out < (is_input ? graph->input_count : graph->output_count); ++*out) {
    const char *own = (is_input ? graph->inputs : graph->outputs)[*out].name;
    if (strcmp(own, name->text) == 0) return PIPELINE_OK;
    suggestion_offer(&suggestion, own);
  }
  (void)tree_error(name, error, "model '%s' has no %s '%s'", model->name,
                   is_input ? "input" : "output", name->text);
  return suggestion_append(&suggestion, error);
}

/* A size may be 0, for a cache that starts empty and grows. */
static pipeline_status_t read_shape(const tree_t *list, shape_t *out, pipeline_error_t *error) {
  if (list->kind != TREE_LIST || list->count > MAX_RANK) {
    return tree_error(list, error, "'shape' must be a list of at most %d sizes", MAX_RANK);
  }
  *out = (shape_t){(int32_t)list->count};
  for (size_t axis = 0; axis < list->count; axis++) {
    double size;
    if (!parse_number(list->items[axis]->text, &size) || size < 0 || size > INT32_MAX ||
        size != floor(size)) {
      return tree_error(list->items[axis], error, "a size must be a whole number");
    }
    out->dims[axis] = (int32_t)size;
  }
  return PIPELINE_OK;
}

static pipeline_status_t find_shape(const port_t *port, const tree_t *given, const tree_t *place,
                                    shape_t *out, pipeline_error_t *error) {
  *out = port->shape;
  const pipeline_status_t status = given ? read_shape(given, out, error) : PIPELINE_OK;
  if (status != PIPELINE_OK) return status;
  bool known = out->rank >= 0;
  for (int axis = 0; axis < out->rank; axis++) known &= out->dims[axis] >= 0;
  if (!known) {
    return tree_error(place, error,
                      "the model takes '%s' as %s, so give its first shape, as in "
                      "{from: OUTPUT, shape: [...]}",
                      port->name, shape_text(&port->shape).text);
  }
  if (!shape_matches(&port->shape, out)) {
    return tree_error(given, error, "the model takes '%s' as %s, not %s", port->name,
                      shape_text(&port->shape).text, shape_text(out).text);
  }
  if (shape_elements(out) <= INT32_MAX) return PIPELINE_OK;
  return tree_error(place, error, "a tensor has under 2^31 elements");
}

static pipeline_status_t check_types(const port_t *input, const port_t *output, double initial,
                                     const tree_t *place, pipeline_error_t *error) {
  const dtype_t dtype = input->dtype;
  if (dtype_is_float(dtype) && dtype_is_float(output->dtype)) return PIPELINE_OK;
  if (dtype != output->dtype) {
    return tree_error(place, error, "'%s' is %s, so it cannot feed '%s', which is %s", output->name,
                      dtype_name(output->dtype), input->name, dtype_name(dtype));
  }
  const double high = dtype == DTYPE_BOOL ? 1 : fmin((double)dtype_highest(dtype), INT32_MAX);
  const double low = fmax((double)dtype_lowest(dtype), INT32_MIN);
  if (initial >= low && initial <= high && initial == floor(initial)) return PIPELINE_OK;
  return tree_error(place, error,
                    "'%s' is %s, so 'initial' must be a whole number from %.0f to %.0f",
                    input->name, dtype_name(dtype), low, high);
}

static pipeline_status_t load_entry(loader_t *loader, step_t *step, const tree_t *name,
                                    const tree_t *tree, feedback_t *out) {
  pipeline_error_t *error = loader->error;
  const graph_t *graph = step->model->graph;
  settings_t settings = {tree};
  pipeline_status_t status = find_port(step->model, true, name, &out->input_port, error);
  if (!status && tree->kind == TREE_MAP) {
    status = params_read(tree, "an entry of 'feedback'", feedback_params, NULL, &settings, error);
  }
  if (!status) status = find_port(step->model, false, settings.from, &out->output_port, error);
  if (status != PIPELINE_OK) return status;
  const port_t *port = &graph->inputs[out->input_port];
  out->initial = settings.initial;
  out->input = loader_new_slot(loader, loader->root, step->name, port->name, KIND_TENSOR);
  out->input.dtype = dtype_is_float(port->dtype) ? DTYPE_F32 : port->dtype;
  step->inputs[out->input_port] = &out->input;
  status = check_types(port, &graph->outputs[out->output_port], settings.initial, tree, error);
  return status ? status : find_shape(port, settings.shape, tree, &out->input.example, error);
}

pipeline_status_t load_feedback(loader_t *loader, step_t *step, const char *subject) {
  const tree_t *map = tree_get(step->tree, "feedback");
  if (!map) return PIPELINE_OK;
  pipeline_status_t status = expect_map(map, "'feedback'", loader->error);
  if (status != PIPELINE_OK) return status;
  step->feedback = arena_zeroed(loader->arena, map->count, sizeof *step->feedback);
  if (!step->feedback) return error_no_memory(loader->error);
  step->feedback_count = map->count;
  for (size_t i = 0; i < map->count && !status; i++) {
    status = load_entry(loader, step, map->keys[i], map->items[i], &step->feedback[i]);
    if (!status && tree_get(tree_get(step->tree, "from"), map->keys[i]->text)) {
      status = tree_error(map->keys[i], loader->error,
                          "%s has '%s' under both 'from' and 'feedback'; take it out of 'from'",
                          subject, map->keys[i]->text);
    }
  }
  if (status || map->count < step->model->graph->input_count) return status;
  return tree_error(map, loader->error, "%s must leave an input of its model for 'from'", subject);
}
