/* Writes the reply to a request for inference: JSON, and after it any binary tensors. */
#include <stdio.h>

#include "server/calls/outputs.h"
#include "server/http/exchange.h"

/* `before` is the JSON that comes before the text. */
static void write_text(buffer_t *out, const char *before, const char *text) {
  buffer_add_text(out, before);
  json_write_string(out, text, strlen(text));
}

static void write_output(buffer_t *out, const output_t *output) {
  const tensor_t *tensor = &output->tensor;
  write_text(out, "{\"name\":", tensor->name);
  write_text(out, ",\"datatype\":", tensor->type->name);
  buffer_add_text(out, ",\"shape\":");
  buffer_add_text(out, shape_as_text(&tensor->shape).text);
  if (output->is_binary) {
    char size[64];
    buffer_add(out, size,
               sprintf(size, ",\"parameters\":{\"binary_data_size\":%zu}", tensor->bytes));
  } else {
    buffer_add_text(out, ",\"data\":");
    json_write_elements(out, tensor);
  }
  buffer_add_text(out, "}");
}

void kserve_write(call_t *call, const pipeline_result_t *result) {
  size_t count = 0;
  const output_t *outputs = outputs_collect(call, result, &count);
  if (!outputs) return;
  buffer_t *out = &call->reply;
  write_text(out, "{\"model_name\":", call->folder->name);
  write_text(out, ",\"model_version\":", call->served->version_text);
  if (call->inference.id) write_text(out, ",\"id\":", call->inference.id);
  buffer_add_text(out, ",\"outputs\":[");
  for (size_t i = 0; i < count; i++) {
    if (i) buffer_add_text(out, ",");
    write_output(out, &outputs[i]);
  }
  buffer_add_text(out, "]}");
  const size_t json_bytes = out->bytes;
  for (const output_t *output = outputs; output < outputs + count; output++) {
    if (!output->is_binary) continue;
    ((exchange_t *)call)->reply_json_bytes = json_bytes;
    buffer_add(out, output->tensor.data, output->tensor.bytes);
  }
}
