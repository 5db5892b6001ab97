#include "engine/weights.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "engine/op.h"
#include "engine/planner.h"
#include "kernels/shared/element.h"

enum { STAGING_BYTES = 8 << 20 };

static int64_t reserve(int64_t *total, int64_t elements, dtype_t dtype) {
  int64_t offset = *total;
  *total += round_up(elements * (int64_t)dtype_bytes(dtype), BLOCK_ALIGNMENT);
  return offset;
}

static dtype_t stored_type(const value_t *value, dtype_t float_type) {
  return value->dtype == DTYPE_F32 ? float_type : value->dtype;
}

/* A scalar float travels as an immediate, and small integers are nearly always shapes. */
static bool belongs_on_device(const value_t *value) {
  int64_t elements = shape_elements(&value->shape);
  return value->constant && value->readers &&
         elements > (value->dtype == DTYPE_F32 ? 1 : SMALL_TENSOR);
}

static int64_t weight_count(const node_t *node) {
  const filter_t *filter = node->filter;
  if (node_is(node, OP_GATE)) return (int64_t)2 * filter->shape.inputs * filter->channels;
  return filter_panel_count(&filter->shape, &filter->format) * filter_panel_elements(&filter->shape, &filter->format);
}

static int64_t bias_count(const node_t *node) {
  const filter_shape_t *shape = &node->filter->shape;
  return (int64_t)shape->groups * shape->outputs +
         (node_is(node, OP_GATE) ? shape->inputs : BIAS_PADDING);
}

/* After a library's product, the bias is added by a map, whose operands should share a type. */
static dtype_t bias_type(const filter_t *filter, dtype_t float_type) {
  return filter->format.kernel == KERNEL_LIBRARY_CONV ? float_type : DTYPE_F32;
}

pipeline_status_t weights_place(graph_t *graph, const backend_t *backend, dtype_t float_type,
                                size_t *bytes, pipeline_error_t *error) {
  int64_t total = 0;
  for (size_t i = 0; i < graph->value_count; i++) {
    value_t *value = graph->values[i];
    if (!belongs_on_device(value)) continue;
    value->weights_offset =
        reserve(&total, shape_elements(&value->shape), stored_type(value, float_type));
  }
  for (size_t i = 0; i < graph->node_count; i++) {
    const node_t *node = &graph->nodes[i];
    filter_t *filter = node->filter;
    if (!filter) continue;
    filter->format = node_is(node, OP_GATE)
                         ? (filter_format_t){KERNEL_GATE, 1, 1}
                         : backend->ops->filter_format(&filter->shape, float_type);
    if (weight_count(node) > INT32_MAX) {
      return error_set(error, PIPELINE_UNSUPPORTED,
                       "the weights of node '%s' are past the limit of 2^31 elements", node->name);
    }
    filter->weights_offset = reserve(&total, weight_count(node), float_type);
    filter->bias_offset = reserve(&total, bias_count(node), bias_type(filter, float_type));
  }
  *bytes = (size_t)total;
  return PIPELINE_OK;
}

static void read_filter(const void *source, int32_t output, int32_t row, int32_t column,
                        float *weights) {
  const filter_t *filter = source;
  const filter_shape_t *shape = &filter->shape;
  const int64_t taps = (int64_t)shape->size[0] * shape->size[1];
  const int64_t tap = (int64_t)row * shape->size[1] + column;
  const int64_t channel = output % filter->channels;
  int64_t first = output;
  int64_t step = shape->outputs * taps;
  if (filter->origin == FILTER_CONV) {
    first = channel * shape->inputs * taps + tap;
    step = taps;
  } else if (filter->origin == FILTER_FLIPPED) {
    int64_t group = output / shape->outputs;
    first = group * shape->inputs * step + output % shape->outputs * taps + taps - 1 - tap;
  } else if (filter->origin == FILTER_UPSAMPLER) {
    first = channel * (shape->outputs / filter->channels) + output / filter->channels;
  }
  for (int64_t input = 0; input < shape->inputs; input++) {
    weights[input] = load_float(filter->source, filter->source_type, (int32_t)(first + input * step)) * filter->scale[channel];
  }
}

/* A tensor, as units that can be written apart. */
typedef struct piece {
  /* Fills zeroed memory with some of the units. Returns false when out of memory. */
  bool (*write)(const struct piece *piece, int64_t first, int64_t count, void *out);
  const void *source;
  dtype_t dtype;
  int64_t offset;
  int64_t units;
  int64_t unit_elements;
  filter_format_t format;
} piece_t;

static bool write_constant(const piece_t *piece, int64_t first, int64_t count, void *out) {
  const value_t *value = piece->source;
  const view_t whole = view_dense((void *)value->data, value->dtype, &(shape_t){1, {(int32_t)piece->units}});
  const view_t from = view_rows(&whole, (int32_t)first, (int32_t)count);
  const view_t to = view_dense(out, piece->dtype, &from.shape);
  const kernel_t copy = kernel_copy(&to, &from);
  kernel_evaluate(&copy);
  return true;
}

static bool write_panels(const piece_t *piece, int64_t first, int64_t count, void *out) {
  const filter_t *filter = piece->source;
  float *line = memory_zeroed(filter->shape.inputs, sizeof *line);
  const filter_packer_t packer = {filter->shape, piece->format, read_filter, filter, line, piece->dtype};
  if (line) filter_pack(&packer, first, count, out);
  memory_free(line);
  return line != NULL;
}

static int64_t outputs_of(const filter_t *filter) {
  return (int64_t)filter->shape.groups * filter->shape.outputs;
}

static bool write_bias(const piece_t *piece, int64_t first, int64_t count, void *out) {
  const filter_t *filter = piece->source;
  for (int32_t i = 0; i < min_int(count, outputs_of(filter) - first); i++) {
    store_float(out, piece->dtype, i, filter->bias[(first + i) % filter->channels]);
  }
  return true;
}

static pipeline_status_t upload(const weights_target_t *target, piece_t piece, pipeline_error_t *error) {
  const device_ops_t *ops = target->device->ops;
  const int64_t unit_bytes = piece.unit_elements * (int64_t)dtype_bytes(piece.dtype);
  const int64_t at_a_time = clamp_int(STAGING_BYTES / unit_bytes, 1, piece.units);
  void *staging = memory_take(at_a_time * unit_bytes);
  pipeline_status_t status = staging ? PIPELINE_OK : error_no_memory(error);
  for (int64_t first = 0; first < piece.units && !status; first += at_a_time) {
    const int64_t count = min_int(at_a_time, piece.units - first);
    char *to = target->region + piece.offset + first * unit_bytes;
    status = piece.write(&piece, first, count, memset(staging, 0, count * unit_bytes))
                 ? ops->upload(target->stream, to, staging, count * unit_bytes, error)
                 : error_no_memory(error);
    if (status == PIPELINE_OK) status = ops->stream_wait(target->stream, error);
  }
  memory_free(staging);
  return status;
}

/* `weights_at` and `bias_at` count elements from the start of the node's weights and bias. */
static pipeline_status_t upload_filter(const weights_target_t *target, const node_t *node, const filter_t *filter,
                                       filter_format_t format, int64_t weights_at, int64_t bias_at, pipeline_error_t *error) {
  const dtype_t dtype = target->float_type;
  const dtype_t bias_dtype = bias_type(node->filter, dtype);
  const piece_t panels = {write_panels, filter, dtype, node->filter->weights_offset + weights_at * (int64_t)dtype_bytes(dtype),
                          filter_panel_count(&filter->shape, &format), filter_panel_elements(&filter->shape, &format), format};
  const piece_t bias = {write_bias, filter, bias_dtype, node->filter->bias_offset + bias_at * (int64_t)dtype_bytes(bias_dtype),
                        bias_count(node) - bias_at, 1};
  pipeline_status_t status = upload(target, panels, error);
  return status ? status : upload(target, bias, error);
}

static pipeline_status_t upload_node(const weights_target_t *target, const node_t *node, pipeline_error_t *error) {
  const filter_t *filter = node->filter;
  if (!node_is(node, OP_GATE)) return upload_filter(target, node, filter, filter->format, 0, 0, error);
  const filter_format_t transposed = {KERNEL_GATE, filter->channels, 1};
  pipeline_status_t status = upload_filter(target, node, node->inner->filter, filter->format, 0, 0, error);
  return status ? status : upload_filter(target, node, filter, transposed, weight_count(node) / 2, filter->shape.inputs, error);
}

pipeline_status_t weights_upload(const graph_t *graph, model_files_t *files, const weights_target_t *target,
                                 pipeline_error_t *error) {
  pipeline_status_t status = PIPELINE_OK;
  for (size_t i = 0; i < graph->value_count && !status; i++) {
    const value_t *value = graph->values[i];
    if (value->weights_offset < 0) continue;
    const dtype_t dtype = stored_type(value, target->float_type);
    status = upload(target, (piece_t){write_constant, value, dtype, value->weights_offset, shape_elements(&value->shape), 1}, error);
    model_files_drop_pages(files, value->data);
  }
  for (size_t i = 0; i < graph->node_count && !status; i++) {
    if (!graph->nodes[i].filter) continue;
    status = upload_node(target, &graph->nodes[i], error);
    model_files_drop_pages(files, graph->nodes[i].filter->source);
  }
  return status;
}
