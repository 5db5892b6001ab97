/* POST /run/NAME: an image as the body or images in a form, with settings in the query or the form.
 */
#include <math.h>

#include "server/calls/parameters.h"
#include "server/http/exchange.h"

form_field_t *form_add_field(exchange_t *exchange, const char *name, bool is_file) {
  call_t *call = &exchange->call;
  if (++exchange->field_count > PORT_LIMIT) {
    failure_note(&call->failure, OUTCOME_INVALID, "a request may have at most %d fields",
                 PORT_LIMIT);
    return NULL;
  }
  form_field_t *field = allowance_take(&call->memory, sizeof *field);
  name = allowance_text(&call->memory, name, strlen(name));
  if (!field || !name) return NULL;
  *field = (form_field_t){exchange->fields, name, is_file, {&call->memory}};
  return exchange->fields = field;
}

/* With one image to give, its field may have any name. */
static bool add_file(call_t *call, const char *name, const buffer_t *content) {
  const ports_t *ports = &call->served->inputs;
  const port_t *only = NULL;
  size_t images = 0;
  for (const port_t *port = ports->at; port < ports->at + ports->count; port++) {
    if (port->kind != PORT_IMAGE) continue;
    only = images++ ? NULL : port;
  }
  if (!images) {
    return fail_invalid(&call->failure,
                        "model '%s' takes no image; send its tensors to /v2/models/%s/infer",
                        call->model, call->model);
  }
  if (!only && !name) {
    return fail_invalid(
        &call->failure,
        "model '%s' takes several images; send a form, with each under its input's name",
        call->model);
  }
  call->inference.inputs[call->inference.input_count++] =
      (tensor_t){only ? only->name : name, bytes_type, {1, {1}}, content->data, content->bytes};
  return true;
}

static bool add_outputs(call_t *call, char *names) {
  inference_t *inference = &call->inference;
  size_t count = 1;
  for (const char *at = names; *at; at++) count += *at == ',';
  if (inference->outputs || count > PORT_LIMIT) {
    return fail_invalid(&call->failure, "give 'outputs' once, with at most %d names between commas",
                        PORT_LIMIT);
  }
  inference->outputs = allowance_zeroed(&call->memory, count, sizeof *inference->outputs);
  while (inference->outputs && names) {
    inference->outputs[inference->output_count++].name = strsep(&names, ",");
  }
  return inference->outputs != NULL;
}

static bool add_setting(call_t *call, form_field_t *field) {
  json_t *parameters = call->inference.parameters;
  const size_t length = field->content.bytes;
  if (!buffer_add(&field->content, "", 1) || !allowance_charge(&call->memory, length)) return false;
  if (text_is(field->name, "outputs")) return add_outputs(call, field->content.data);
  if (!parameter_is_known(field->name)) {
    return fail_invalid(
        &call->failure,
        "there is no setting '%.200s'; a step's is named STEP.SETTING, and a form's file "
        "is sent as in curl -F image=@FILE",
        field->name);
  }
  if (json_object_get(parameters, field->name)) {
    return fail_invalid(&call->failure, "'%.200s' is given twice", field->name);
  }
  json_t *value = strlen(field->content.data) == length ? json_string(field->content.data) : NULL;
  const double seconds = parameter_number(value);
  if (text_is(field->name, "timeout") && isfinite(seconds * 1e6)) {
    json_decref(value);
    value = json_real(seconds * 1e6); /* The protocol's is in microseconds. */
  }
  return json_object_set_new(parameters, field->name, value) == 0 ||
         fail_invalid(&call->failure, "the setting '%.200s' must be text in UTF-8", field->name);
}

static bool read_request(call_t *call) {
  const exchange_t *exchange = (const exchange_t *)call;
  inference_t *inference = &call->inference;
  inference->inputs = allowance_zeroed(&call->memory, exchange->field_count + 1, sizeof(tensor_t));
  inference->parameters = json_object();
  inference->may_stand_alone = true;
  if (!inference->inputs || !inference->parameters) return fail_no_memory(&call->failure);
  for (form_field_t *field = exchange->fields; field; field = field->next) {
    if (!(field->is_file ? add_file(call, field->name, &field->content)
                         : add_setting(call, field))) {
      return false;
    }
  }
  if (exchange->is_form) {
    return inference->input_count ||
           fail_invalid(&call->failure, "the form has no file; send one as in curl -F image=@FILE");
  }
  return add_file(call, NULL, &call->body);
}

static void write_reply(call_t *call, const pipeline_result_t *result) {
  json_write_value(&call->reply, result, NULL, pipeline_result_outputs(result));
  buffer_add_text(&call->reply, "\n");
}

const dialect_t run_dialect = {read_request, write_reply};
