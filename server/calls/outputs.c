#include "server/calls/outputs.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

/* Starts a BYTES element, and gives what end_element takes. */
static size_t begin_element(buffer_t *elements) {
  buffer_extend(elements, LENGTH_BYTES);
  return elements->bytes;
}

static void end_element(buffer_t *elements, size_t start) {
  const size_t bytes = elements->bytes - start;
  const uint32_t length = (uint32_t)bytes;
  failure_t *failure = elements->allowance->failure;
  if (length != bytes) failure_note(failure, OUTCOME_TOO_LARGE, "an output is over 4 GiB as JSON");
  if (!failure->outcome) memcpy(elements->data + start - LENGTH_BYTES, &length, LENGTH_BYTES);
}

static tensor_t as_json(call_t *call, const pipeline_result_t *result, const port_t *port,
                        const pipeline_value_t *value) {
  buffer_t element = {&call->memory};
  const size_t start = begin_element(&element);
  json_write_value(&element, result, port->name, value);
  end_element(&element, start);
  return (tensor_t){port->name, bytes_type, {1, {1}}, element.data, element.bytes};
}

/* A session's result has each output, in the order of its ports. */
static tensor_t find_output(call_t *call, const pipeline_result_t *result, const port_t *port) {
  const pipeline_value_t *value =
      pipeline_result_field(pipeline_result_outputs(result), port->name);
  const pipeline_tensor_t *found = referenced_tensor(result, port->name, value);
  for (size_t i = port - call->served->outputs.at; call->served->session; i++) {
    found = pipeline_result_tensor(result, i);
    if (!found || text_is(found->name, port->name)) break;
  }
  if (found) {
    tensor_t tensor = tensor_from_library(found);
    if (port->model_shape.rank >= 0 && shape_fits(&tensor.shape, &port->model_shape)) {
      tensor.shape = shape_reshaped(&tensor.shape, &port->model_shape, &port->shape);
    }
    return tensor;
  }
  const bool was_skipped =
      port->kind == PORT_TENSOR && pipeline_result_kind(value) == PIPELINE_VALUE_NULL;
  return was_skipped ? (tensor_t){port->name, port->type, {MAX(port->shape.rank, 1)}}
                     : as_json(call, result, port, value);
}

typedef struct class {
  double score;
  size_t index;
} class_t;

/* NaN comes last, and ties go by index. */
static int best_first(const void *left, const void *right) {
  const class_t *a = left;
  const class_t *b = right;
  if (a->score > b->score || (isnan(b->score) && !isnan(a->score))) return -1;
  if (a->score < b->score || (isnan(a->score) && !isnan(b->score))) return 1;
  return (a->index > b->index) - (a->index < b->index);
}

static void add_class(buffer_t *elements, const port_t *port, class_t class) {
  const char *label = json_string_value(json_array_get(port->labels, class.index));
  char text[400];
  snprintf(text, sizeof text, "%.*f:%zu%s", port->type->is_float ? 6 : 0, class.score, class.index,
           label ? ":" : "");
  const size_t start = begin_element(elements);
  buffer_add_text(elements, text);
  if (label) buffer_add_text(elements, label);
  end_element(elements, start);
}

/* Triton's classification: "SCORE:INDEX:LABEL" for each of a row's best classes. */
static tensor_t classified(call_t *call, const port_t *port, const tensor_t *scores,
                           size_t wanted) {
  const bool batched = call->served->max_batch_size && scores->shape.rank;
  const size_t rows = batched ? scores->shape.dims[0] : 1;
  const size_t count = rows ? shape_element_count(&scores->shape) / rows : 0;
  const int64_t kept = (int64_t)MIN(wanted, count);
  class_t *classes = allowance_zeroed(&call->memory, count, sizeof *classes);
  buffer_t elements = {&call->memory};
  for (size_t row = 0; classes && row < rows; row++) {
    for (size_t i = 0; i < count; i++) {
      classes[i] = (class_t){tensor_number(scores, row * count + i), i};
    }
    qsort(classes, count, sizeof *classes, best_first);
    for (int64_t i = 0; i < kept; i++) add_class(&elements, port, classes[i]);
  }
  return (tensor_t){port->name, bytes_type,
                    batched ? (shape_t){2, {(int64_t)rows, kept}} : (shape_t){1, {kept}},
                    elements.data, elements.bytes};
}

output_t *outputs_collect(call_t *call, const pipeline_result_t *result, size_t *count) {
  const inference_t *inference = &call->inference;
  const ports_t *ports = &call->served->outputs;
  *count = inference->output_count ? inference->output_count : ports->count;
  output_t *outputs = allowance_zeroed(&call->memory, *count, sizeof *outputs);
  for (size_t i = 0; outputs && i < *count && !call->failure.outcome; i++) {
    const wanted_output_t *wanted = inference->output_count ? &inference->outputs[i] : NULL;
    const port_t *port =
        wanted ? ports_find(ports, "output", wanted->name, &call->failure) : &ports->at[i];
    const tensor_t tensor = find_output(call, result, port);
    const bool classifies = wanted && wanted->classes && tensor.type != bytes_type;
    outputs[i] = (output_t){classifies ? classified(call, port, &tensor, wanted->classes) : tensor,
                            wanted ? wanted->is_binary : inference->all_binary};
  }
  return call->failure.outcome ? NULL : outputs;
}
