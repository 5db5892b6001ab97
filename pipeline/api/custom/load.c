/* What happens to each custom step of a config as that is loaded: its inputs are checked, its files
 * are found, its state is made and its shapes are declared. */
#include "pipeline/api/custom/turn.h"

static pipeline_status_t choose_device(loader_t *loader, step_t *step, const tree_t *tree) {
  const custom_step_t *custom = (const custom_step_t *)step->type;
  const device_t *device = loader->definition->runtime->device;
  step->on_device = custom->run_cuda && device->id.kind == DEVICE_CUDA;
  if (step->on_device || custom->run) return PIPELINE_OK;
  error_format(loader->error, PIPELINE_UNSUPPORTED,
               "step '%s' runs only with CUDA, but the device is %s", step->name, device->name);
  return tree_locate(tree, PIPELINE_UNSUPPORTED, loader->error);
}

static pipeline_status_t check_input_types(loader_t *loader, const step_t *step,
                                           const tree_t *tree) {
  for (size_t i = 0; i < step->input_count; i++) {
    const step_port_t *port = &step->type->inputs[i];
    const slot_t *slot = step->inputs[i];
    if (port->kind != KIND_TENSOR || port->dtype == slot->dtype) continue;
    return tree_error(tree_get(tree, "from"), loader->error,
                      "step '%s' takes %s as '%s', but '%s' is %s", step->name,
                      dtype_name(port->dtype), port->name, slot->owner, dtype_name(slot->dtype));
  }
  return PIPELINE_OK;
}

static pipeline_status_t find_files(loader_t *loader, step_t *step, const tree_t *tree) {
  const custom_step_t *custom = (const custom_step_t *)step->type;
  setting_value_t *settings = step->settings;
  pipeline_status_t status = PIPELINE_OK;
  for (size_t i = 0; custom->params[i].name && !status; i++) {
    if (!(custom->file_settings >> i & 1) || !*settings[i].text) continue;
    const tree_t *given = tree_get(tree, custom->params[i].name);
    tree_t path = given ? *given : *tree;
    path.text = settings[i].text;
    status = loader_find_file(loader, &path, PIPELINE_BAD_CONFIG, &settings[i].text);
  }
  return status;
}

static pipeline_status_t call_hook(loader_t *loader, const step_t *step, phase_t phase,
                                   pipeline_step_function_t *hook) {
  if (!hook) return PIPELINE_OK;
  turn_t turn = {phase, step, step->settings, loader->error, .count = 1};
  pipeline_call_t *call = &(pipeline_call_t){&turn};
  turn.calls = &call;
  pipeline_status_t status = turn_take(&turn, hook);
  if (status == PIPELINE_OK) return status;
  if (status == PIPELINE_BAD_INPUT) status = PIPELINE_BAD_CONFIG;
  error_prepend(loader->error, status, "step '%s'", step->name);
  return tree_locate(step->tree, status, loader->error);
}

pipeline_status_t custom_step_prepare(loader_t *loader, step_t *step, const tree_t *tree) {
  const custom_step_t *custom = (const custom_step_t *)step->type;
  step->state = arena_copy(loader->arena, &(instance_t){custom}, sizeof(instance_t));
  if (!step->state) return error_no_memory(loader->error);
  pipeline_status_t status = choose_device(loader, step, tree);
  if (!status) status = check_input_types(loader, step, tree);
  if (!status) status = find_files(loader, step, tree);
  if (!status) status = call_hook(loader, step, PHASE_CREATE, custom->create);
  return status ? status : call_hook(loader, step, PHASE_SHAPES, custom->declare_shapes);
}

pipeline_status_t custom_step_configure(const step_t *step, void *own, const tree_t *tree,
                                        pipeline_error_t *error) {
  const instance_t *instance = step->state;
  if (!instance) return PIPELINE_OK; /* These are the config's own settings, and no request's. */
  const custom_step_t *custom = instance->custom;
  setting_value_t *settings = own;
  for (size_t i = 0; custom->params[i].name; i++) {
    const char *name = custom->params[i].name;
    if (custom->file_settings >> i & 1) settings[i] = ((const setting_value_t *)step->settings)[i];
    if (instance->fixed_settings >> i & 1 && tree_get(tree, name) != tree_get(step->tree, name)) {
      return error_set(error, PIPELINE_BAD_CONFIG,
                       "'%s.%s' cannot change for one request; change the config and reload it",
                       step->name, name);
    }
  }
  return PIPELINE_OK;
}

void custom_step_release(void *own) {
  const instance_t *instance = own;
  const custom_step_t *custom = instance->custom;
  if (instance->state && custom->destroy) custom->destroy(instance->state, custom->context);
}
