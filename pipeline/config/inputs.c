#include <strings.h>

#include "base/dtype.h"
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

const param_t tensor_input_params[] = {
    {PARAM(tensor_settings_t, type, PARAM_CHOICE), .choices = dtype_names, .required = true},
    {PARAM(tensor_settings_t, shape, PARAM_TREE), .required = true},
    {0},
};

static pipeline_status_t load_tensor_input(const tree_t *tree, input_t *input,
                                           pipeline_error_t *error) {
  tensor_settings_t settings = {0};
  pipeline_status_t status =
      params_read(tree, "a tensor input", tensor_input_params, NULL, &settings, error);
  if (status == PIPELINE_OK) status = read_shape(settings.shape, &input->shape, error);
  slot_t *slot = input->slots;
  slot->kind = KIND_TENSOR;
  slot->dtype = settings.type;
  slot->example = input->shape;
  if (input->shape.dims[0] < 0) slot->example.dims[0] = 1;
  for (int axis = 1; axis < input->shape.rank; axis++) {
    if (input->shape.dims[axis] < 0) slot->example.rank = -1;
  }
  return status;
}

typedef struct image_settings {
  int type;
  int decode;
} image_settings_t;

static const char *const image_type_names[] = {"image", NULL};

const param_t image_input_params[] = {
    {PARAM(image_settings_t, type, PARAM_CHOICE), .choices = image_type_names, .required = true},
    {PARAM(image_settings_t, decode, PARAM_CHOICE), .choices = decode_place_names},
    {0},
};

static pipeline_status_t load_image_input(const tree_t *tree, input_t *input,
                                          pipeline_error_t *error) {
  image_settings_t settings = {0};
  const pipeline_status_t status =
      params_read(tree, "an image input", image_input_params, NULL, &settings, error);
  input->decode = settings.decode;
  return status;
}

static bool has_image_type(const tree_t *map) {
  const tree_t *type = tree_get(map, "type");
  return type && strcasecmp(type->text, "image") == 0;
}

static pipeline_status_t load_boxes_input(loader_t *loader, input_t *input) {
  scope_t *set = loader_add_scope(loader, loader->root, input->name);
  if (!set) return error_no_memory(loader->error);
  input->boxes = set;
  set->ports = input->slots;
  set->port_count = BOX_PORTS;
  set->ports[BOX_QUAD] = loader_new_slot(loader, set, input->name, "quad", KIND_QUAD);
  set->ports[BOX_SCORE] = loader_new_slot(loader, set, input->name, "score", KIND_NUMBER);
  set->ports[BOX_INDEX] = loader_new_slot(loader, set, input->name, "index", KIND_NUMBER);
  return PIPELINE_OK;
}

static pipeline_status_t load_input(loader_t *loader, const tree_t *tree, input_t *input) {
  input->slots = arena_zeroed(loader->arena, BOX_PORTS, sizeof(slot_t));
  if (!input->slots) return error_no_memory(loader->error);
  if (strcasecmp(tree->text, "boxes") == 0) return load_boxes_input(loader, input);
  *input->slots = loader_new_slot(loader, loader->root, input->name, NULL, KIND_IMAGE);
  if (tree->kind == TREE_MAP) {
    return (has_image_type(tree) ? load_image_input : load_tensor_input)(tree, input,
                                                                         loader->error);
  }
  if (strcasecmp(tree->text, "image") == 0) return PIPELINE_OK;
  return tree_error(tree, loader->error,
                    "input '%s' must be 'image' or 'boxes', or {type: ..., shape: [...]}",
                    input->name);
}

pipeline_status_t load_inputs(loader_t *loader, const tree_t *inputs) {
  definition_t *definition = loader->definition;
  pipeline_status_t status = loader_check_names(loader, inputs, "'inputs'");
  if (status != PIPELINE_OK) return status;
  if (!inputs->count || inputs->count > MAX_PORTS) {
    return tree_error(inputs, loader->error, "a pipeline has from 1 to %d inputs", MAX_PORTS);
  }
  definition->inputs = arena_zeroed(loader->arena, inputs->count, sizeof(input_t));
  definition->scopes =
      arena_zeroed(loader->arena, 1 + inputs->count + 2 * STEP_LIMIT, sizeof(scope_t *));
  if (!definition->inputs || !definition->scopes) return error_no_memory(loader->error);
  loader->root = loader_add_scope(loader, NULL, NULL);
  if (!loader->root) return error_no_memory(loader->error);
  definition->outputs.scope = loader->root;
  for (size_t i = 0; i < inputs->count && !status; i++) {
    input_t *input = &definition->inputs[definition->input_count++];
    input->name = inputs->keys[i]->text;
    status = load_input(loader, inputs->items[i], input);
  }
  return status;
}
