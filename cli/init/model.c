#include "cli/init/model.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

bool is_float(const port_t *port) {
  return strncmp(port->type, "float", strlen("float")) == 0;
}

bool is_named(const port_t *port, const char *word) {
  return strcasestr(port->name, word) != NULL;
}

int64_t from_end(const port_t *port, int axis) {
  return axis <= port->rank ? port->dims[port->rank - axis] : 0;
}

int64_t element_count(const port_t *port) {
  int64_t count = 1;
  for (int axis = 0; axis < port->rank; axis++) count *= port->dims[axis];
  return count;
}

const char *model_metadata(const model_t *model, const char *key) {
  const char *text = text_at(model->metadata, key);
  return text ? text : "";
}

bool model_metadata_pair(const model_t *model, const char *key, long most, long *pair) {
  const char *text = model_metadata(model, key);
  char *rest = NULL;
  pair[0] = strtol(text + strspn(text, "[( "), &rest, 10);
  pair[1] = strtol(rest + strspn(rest, ", "), NULL, 10);
  return pair[0] >= 1 && pair[0] <= most && pair[1] >= 1 && pair[1] <= most;
}

const char *companion_values(const port_t *input) {
  static const char *const usual[][2] = {
      {"orig_target_sizes", "[[image_width, image_height]]"},
      {"im_shape", "[[content_height, content_width]]"},
      {"image_shape", "[[image_height, image_width]]"},
      {"scale_factor", "[[scale_y, scale_x]]"},
      {"pixel_mask", "1"},
  };
  for (size_t i = 0; i < sizeof usual / sizeof *usual; i++) {
    if (strcmp(input->name, usual[i][0]) == 0) return usual[i][1];
  }
  return NULL;
}

/* ---- Ports ----------------------------------------------------------------------------------- */

static port_t *read_ports(const pipeline_value_t *list, size_t *count) {
  *count = pipeline_result_count(list);
  port_t *ports = calloc(*count + 1, sizeof *ports);
  for (size_t i = 0; ports && i < *count; i++) {
    const pipeline_value_t *port = child_of(list, i);
    const pipeline_value_t *shape = pipeline_result_field(port, "shape");
    const bool has_shape = pipeline_result_kind(shape) == PIPELINE_VALUE_LIST;
    ports[i] = (port_t){text_at(port, "name"), text_at(port, "type"),
                        has_shape ? (int)pipeline_result_count(shape) : -1};
    for (int axis = 0; axis < ports[i].rank; axis++) {
      const double size = pipeline_result_number(child_of(shape, axis));
      ports[i].dims[axis] = size >= 1 ? (int64_t)size : FREE;
    }
  }
  return ports;
}

/* Its `port` is NULL unless `to_tensor` could make this input. */
static image_port_t as_image(const port_t *port) {
  const int64_t *dims = port->dims;
  if (port->rank != 4 || !(is_float(port) || strcmp(port->type, "uint8") == 0)) {
    return (image_port_t){0};
  }
  const bool is_last = dims[1] != 3 && (dims[3] == 3 || (dims[3] == 1 && dims[1] != 1));
  const int64_t channels = dims[is_last ? 3 : 1];
  const bool says_so = is_named(port, "pixel") || is_named(port, "image");
  if (channels != 1 && channels != 3 && !(channels == FREE && says_so)) return (image_port_t){0};
  return (image_port_t){port, is_last, channels == 1, dims[is_last ? 1 : 2], dims[is_last ? 2 : 3]};
}

/* A model of images has one image, and no other input but the usual companions. */
static image_port_t find_image(const model_t *model) {
  image_port_t found = {0};
  for (const port_t *input = model->inputs; input < model->inputs + model->input_count; input++) {
    if (companion_values(input)) continue;
    if (found.port || !as_image(input).port) return (image_port_t){0};
    found = as_image(input);
  }
  return found;
}

bool model_read(model_t *model, const pipeline_value_t *report) {
  model->metadata = pipeline_result_field(report, "metadata_values");
  model->inputs = read_ports(pipeline_result_field(report, "inputs"), &model->input_count);
  model->outputs = read_ports(pipeline_result_field(report, "outputs"), &model->output_count);
  if (!model->inputs || !model->outputs) return false;
  model->image = find_image(model);
  return true;
}

void model_clear(model_t *model) {
  free(model->inputs);
  free(model->outputs);
}

/* ---- Samples --------------------------------------------------------------------------------- */

void model_take_samples(model_t *model, const pipeline_result_t *result) {
  for (size_t i = 0; i < model->output_count; i++) {
    const pipeline_value_t *reference = child_of(pipeline_result_outputs(result), i);
    port_t *port = &model->outputs[i];
    port->sample = pipeline_result_tensor(result, (size_t)number_at(reference, "tensor"));
    port->rank = (int)port->sample->rank;
    for (int axis = 0; axis < port->rank; axis++) port->dims[axis] = port->sample->shape[axis];
  }
}

/* A pipeline gives every float as float32. Rarer types count as no number. */
static double sample_at(const pipeline_tensor_t *sample, int64_t index) {
  if (sample->dtype == PIPELINE_FLOAT32) return ((const float *)sample->data)[index];
  if (sample->dtype == PIPELINE_INT64) return (double)((const int64_t *)sample->data)[index];
  if (sample->dtype == PIPELINE_INT32) return ((const int32_t *)sample->data)[index];
  if (sample->dtype == PIPELINE_UINT8) return ((const uint8_t *)sample->data)[index];
  return NAN;
}

spread_t spread_along(const port_t *port, int axis, int64_t first, int64_t end) {
  spread_t spread = {INFINITY, -INFINITY, 0, true};
  int64_t step = 1;
  for (int later = 1; later < axis; later++) step *= from_end(port, later);
  const int64_t length = port->rank ? from_end(port, axis) : 1;
  const int64_t count = element_count(port);
  for (int64_t i = 0; step && length && i < count; i++) {
    const int64_t position = i / step % length;
    const double number = position >= first && position < end ? sample_at(port->sample, i) : NAN;
    if (!isfinite(number)) continue;
    spread = (spread_t){fmin(spread.low, number), fmax(spread.high, number), spread.sum + number,
                        spread.is_whole && number == floor(number)};
  }
  return spread;
}

spread_t spread_of(const port_t *port) {
  return spread_along(port, 1, 0, INT64_MAX);
}

bool are_shares(spread_t spread) {
  return spread.low >= 0 && spread.high <= 1;
}
