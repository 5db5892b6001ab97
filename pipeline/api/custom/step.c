/* From a program's description of a step to a row of the table. */
#include <float.h>

#include "base/dtype.h"
#include "base/memory.h"
#include "pipeline/api/arguments.h"
#include "pipeline/api/custom/registry.h"

static bool has_port(const step_port_t *ports, const char *name) {
  for (size_t i = 0; i < step_port_count(ports); i++) {
    if (strcmp(ports[i].name, name) == 0) return true;
  }
  return false;
}

static pipeline_status_t copy_name(custom_step_t *custom, const char *name, const char **out,
                                   pipeline_error_t *error) {
  if (!name || !*name) return error_set(error, PIPELINE_BAD_INPUT, "a name is missing");
  *out = arena_text(&custom->names, name, strlen(name));
  return *out ? PIPELINE_OK : error_no_memory(error);
}

static pipeline_status_t read_ports(custom_step_t *custom, const void *next, size_t count,
                                    step_port_t *ports, pipeline_error_t *error) {
  const bool outputs = ports == custom->type.outputs;
  if (!count || count > STEP_PORTS) {
    return error_set(error, PIPELINE_BAD_INPUT, "it must have from 1 to %d %s", STEP_PORTS,
                     outputs ? "outputs" : "inputs");
  }
  for (size_t i = 0; i < count; i++) {
    pipeline_port_t port;
    const char *name = NULL;
    pipeline_status_t status = read_next(&port, sizeof port, &next, "pipeline_port_t", error);
    if (!status) status = copy_name(custom, port.name, &name, error);
    if (status != PIPELINE_OK) return status;
    if (has_port(ports, name)) {
      return error_set(error, PIPELINE_BAD_INPUT, "two ports are called '%s'", name);
    }
    if (!port.kind || (unsigned)port.kind > PIPELINE_PORT_POINTS || !dtype_exists(port.dtype) ||
        (outputs && port.kind == PIPELINE_PORT_IMAGE)) {
      return error_set(error, PIPELINE_BAD_INPUT, "port '%s' cannot be of that kind or type", name);
    }
    ports[i] = (step_port_t){name, (kind_t)port.kind, (dtype_t)port.dtype};
  }
  return PIPELINE_OK;
}

static pipeline_status_t set_range_and_default(const pipeline_setting_t *setting, param_t *param,
                                               setting_value_t *value, pipeline_error_t *error) {
  const double widest = param->kind == PARAM_INTEGER ? INT32_MAX : DBL_MAX;
  const bool bounded = setting->low != 0 || setting->high != 0;
  const double number = setting->required ? 0 : setting->default_number;
  param->low = bounded ? fmax(setting->low, -widest) : -widest;
  param->high = bounded ? fmin(setting->high, widest) : widest;
  if (param->low > param->high ||
      !(setting->required || (number >= param->low && number <= param->high))) {
    return error_set(error, PIPELINE_BAD_INPUT, "the range of '%s' is empty, or lacks its default",
                     param->name);
  }
  if (param->kind == PARAM_NUMBER) value->number = number;
  if (param->kind == PARAM_INTEGER) value->integer = (int)number;
  if (param->kind == PARAM_FLAG) value->flag = number != 0;
  return PIPELINE_OK;
}

static pipeline_status_t add_setting(custom_step_t *custom, const pipeline_setting_t *setting,
                                     size_t index, pipeline_error_t *error) {
  static const param_kind_t kinds[] = {PARAM_NUMBER, PARAM_INTEGER, PARAM_FLAG, PARAM_TEXT,
                                       PARAM_TEXT};
  const char *name = NULL;
  pipeline_status_t status = copy_name(custom, setting->name, &name, error);
  if (status != PIPELINE_OK) return status;
  bool taken = step_key_is_common(name) || has_port(custom->type.inputs, name);
  for (size_t i = 0; i < index; i++) taken |= strcmp(custom->params[i].name, name) == 0;
  if (taken || (unsigned)setting->kind >= COUNT_OF(kinds)) {
    return error_set(error, PIPELINE_BAD_INPUT, "setting '%s' has %s", name,
                     taken ? "a name that is taken" : "an unknown kind");
  }
  param_t *param = &custom->params[index];
  setting_value_t *value = &custom->defaults[index];
  *param =
      (param_t){name, kinds[setting->kind], index * sizeof *value, .required = setting->required};
  if (setting->kind == PIPELINE_SETTING_FILE) {
    param->fixed = true;
    custom->file_settings |= UINT32_C(1) << index;
  }
  if (param->kind != PARAM_TEXT) return set_range_and_default(setting, param, value, error);
  value->text =
      arena_format(&custom->names, "%s", setting->default_text ? setting->default_text : "");
  return value->text ? PIPELINE_OK : error_no_memory(error);
}

static pipeline_status_t read_step(const pipeline_step_t *step, custom_step_t *custom,
                                   pipeline_error_t *error) {
  if (!step->run && !step->run_cuda) {
    return error_set(error, PIPELINE_BAD_INPUT, "it needs 'run' or 'run_cuda'");
  }
  if (step->setting_count > SETTING_LIMIT) {
    return error_set(error, PIPELINE_BAD_INPUT, "it may have at most %d settings", SETTING_LIMIT);
  }
  const bool takes_batches = step->max_batch > 1;
  *custom =
      (custom_step_t){{.makes_set = step->makes_set,
                       .params = custom->params,
                       .defaults = custom->defaults,
                       .settings_size = sizeof custom->defaults,
                       .configure = custom_step_configure,
                       .prepare = custom_step_prepare,
                       .release = custom_step_release,
                       .run = takes_batches ? NULL : custom_step_run,
                       .run_batch = takes_batches ? custom_step_run_batch : NULL},
                      .run = step->run,
                      .run_cuda = step->run_cuda,
                      .create = step->create,
                      .destroy = step->destroy,
                      .declare_shapes = step->declare_shapes,
                      .context = step->context,
                      .max_batch = step->max_batch < CHUNK_ITEMS ? step->max_batch : CHUNK_ITEMS,
                      .replaces = step->replaces};
  pipeline_status_t status = copy_name(custom, step->name, &custom->type.name, error);
  if (!status) {
    status = read_ports(custom, step->inputs, step->input_count, custom->type.inputs, error);
  }
  if (!status) {
    status = read_ports(custom, step->outputs, step->output_count, custom->type.outputs, error);
  }
  const void *next = step->settings;
  for (size_t i = 0; i < step->setting_count && !status; i++) {
    pipeline_setting_t setting;
    status = read_next(&setting, sizeof setting, &next, "pipeline_setting_t", error);
    if (!status) status = add_setting(custom, &setting, i, error);
  }
  return status;
}

void custom_step_free(custom_step_t *custom) {
  arena_clear(&custom->names);
  memory_free(custom);
}

static pipeline_status_t add_step(const pipeline_step_t *step, pipeline_error_t *error) {
  custom_step_t *custom = memory_zeroed(1, sizeof *custom);
  if (!custom) return error_no_memory(error);
  const pipeline_status_t status = read_step(step, custom, error);
  if (status == PIPELINE_OK) return registry_add(custom, error);
  custom_step_free(custom);
  return error_prefix(error, status, "cannot register the step '%s'", step->name ? step->name : "");
}

pipeline_status_t pipeline_register_step(const pipeline_step_t *step, pipeline_error_t *error) {
  pipeline_error_t refusal;
  pipeline_step_t own;
  pipeline_status_t status = step ? read_sized(&own, sizeof own, step, "pipeline_step_t", &refusal)
                                  : error_null_argument(&refusal);
  if (!status) status = add_step(&own, &refusal);
  if (status == PIPELINE_OK) return status;
  registry_note_refusal(&refusal);
  if (error) *error = refusal;
  return status;
}
