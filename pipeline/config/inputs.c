#include <strings.h>

#include "base/numbers.h"
#include "pipeline/config/loader.h"

typedef struct tensor_settings {
  int type;
  const tree_t *shape;
} tensor_settings_t;

/* A dimension is a number, or else a name, which leaves it free. */
static pipeline_status_t read_shape(const tree_t *list, shape_t *shape, pipeline_error_t *error) {
  if (list->kind != TREE_LIST || list->count > MAX_RANK) {
    return tree_error(list, error, "'shape' must be a list of at most %d sizes or names", MAX_RANK);
  }
  for (size_t axis = 0; axis < list->count; axis++) {
    double size = -1;
    bool fixed = parse_number(list->items[axis]->text, &size) && size != -1;
    if (fixed && (size < 1 || size > INT32_MAX || size != floor(size))) {
      return tree_error(list->items[axis], error,
                        "a size must be a whole number above 0, or a name");
    }
    shape->dims[shape->rank++] = fixed ? (int32_t)size : -1;
  }
  return PIPELINE_OK;
}

static pipeline_status_t load_tensor_input(const tree_t *tree, input_t *input,
                                           pipeline_error_t *error) {
  static const char *const types[] = {"float32", "float16", "int64", "int32",
                                      "uint8",   "bool",    NULL};
  static const param_t table[] = {
      {PARAM(tensor_settings_t, type, PARAM_CHOICE), .choices = types, .required = true},
      {PARAM(tensor_settings_t, shape, PARAM_TREE), .required = true},
      {0},
  };
  tensor_settings_t settings = {0};
  pipeline_status_t status = params_read(tree, "a tensor input", table, NULL, &settings, error);
  if (status == PIPELINE_OK) status = read_shape(settings.shape, &input->shape, error);
  input->slot.kind = KIND_TENSOR;
  input->slot.dtype = settings.type;
  input->slot.example = input->shape;
  if (input->shape.dims[0] < 0) input->slot.example.dims[0] = 1;
  for (int axis = 1; axis < input->shape.rank; axis++) {
    if (input->shape.dims[axis] < 0) input->slot.example.rank = -1;
  }
  return status;
}

pipeline_status_t load_inputs(loader_t *loader, const tree_t *inputs) {
  definition_t *definition = loader->definition;
  pipeline_status_t status = loader_check_names(loader, inputs, "'inputs'");
  if (status != PIPELINE_OK) return status;
  if (!inputs->count || inputs->count > MAX_PORTS) {
    return tree_error(inputs, loader->error, "a pipeline has from 1 to %d inputs", MAX_PORTS);
  }
  scope_t *root = arena_zeroed(loader->arena, 1, sizeof *root);
  definition->inputs = arena_zeroed(loader->arena, inputs->count, sizeof(input_t));
  if (!root || !definition->inputs) return error_no_memory(loader->error);
  definition->outputs.scope = root;
  for (size_t i = 0; i < inputs->count && !status; i++) {
    const tree_t *tree = inputs->items[i];
    input_t *input = &definition->inputs[definition->input_count++];
    input->slot = (slot_t){.owner = inputs->keys[i]->text,
                           .kind = KIND_IMAGE,
                           .scope = root,
                           .column = root->column_count++};
    if (tree->kind == TREE_MAP) {
      status = load_tensor_input(tree, input, loader->error);
    } else if (strcasecmp(tree->text, "image") != 0) {
      status =
          tree_error(tree, loader->error, "input '%s' must be 'image' or {type: ..., shape: [...]}",
                     input->slot.owner);
    }
  }
  loader->root = root;
  return status;
}
