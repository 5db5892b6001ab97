#include "engine/weights.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "engine/op.h"
#include "engine/planner.h"
#include "kernels/shared/element.h"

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
  return filter_packed_elements(&filter->shape, &filter->format);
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
    weights[input] = filter->source[first + input * step] * filter->scale[channel];
  }
}

/* Fills zeroed host memory with one tensor. Returns false when out of memory. */
typedef bool writer_t(const void *source, dtype_t dtype, void *out);

static bool write_constant(const void *source, dtype_t dtype, void *out) {
  const value_t *value = source;
  view_t to = view_dense(out, dtype, &value->shape);
  view_t from = view_dense((void *)value->data, value->dtype, &value->shape);
  kernel_t copy = kernel_copy(&to, &from);
  kernel_evaluate(&copy);
  return true;
}

static bool pack(const filter_t *filter, const filter_format_t *format, dtype_t dtype, void *out) {
  float *line = memory_zeroed(filter->shape.inputs, sizeof *line);
  if (line) filter_pack(&filter->shape, format, read_filter, filter, line, dtype, out);
  memory_free(line);
  return line != NULL;
}

static bool write_weights(const void *source, dtype_t dtype, void *out) {
  const node_t *node = source;
  const filter_t *filter = node->filter;
  if (!node_is(node, OP_GATE)) return pack(filter, &filter->format, dtype, out);
  const filter_format_t transposed = {KERNEL_GATE, filter->channels, 1};
  char *second = (char *)out + weight_count(node) / 2 * dtype_bytes(dtype);
  return pack(node->inner->filter, &filter->format, dtype, out) &&
         pack(filter, &transposed, dtype, second);
}

static int32_t write_one_bias(const filter_t *filter, dtype_t dtype, void *out, int32_t first) {
  int32_t count = filter->shape.groups * filter->shape.outputs;
  for (int32_t i = 0; i < count; i++)
    store_float(out, dtype, first + i, filter->bias[i % filter->channels]);
  return count;
}

static bool write_bias(const void *source, dtype_t dtype, void *out) {
  const node_t *node = source;
  int32_t first = node_is(node, OP_GATE) ? write_one_bias(node->inner->filter, dtype, out, 0) : 0;
  write_one_bias(node->filter, dtype, out, first);
  return true;
}

typedef struct uploader {
  device_t *device;
  device_stream_t *stream;
  char *region;
  pipeline_error_t *error;
} uploader_t;

static pipeline_status_t upload(const uploader_t *uploader, writer_t *write, const void *source,
                                int64_t offset, int64_t elements, dtype_t dtype) {
  const device_ops_t *ops = uploader->device->ops;
  size_t bytes = round_up(elements * (int64_t)dtype_bytes(dtype), BLOCK_ALIGNMENT);
  void *staging = memory_zeroed(bytes, 1);
  pipeline_status_t status = staging && write(source, dtype, staging)
                                 ? ops->upload(uploader->stream, uploader->region + offset, staging,
                                               bytes, uploader->error)
                                 : error_no_memory(uploader->error);
  if (status == PIPELINE_OK) status = ops->stream_wait(uploader->stream, uploader->error);
  memory_free(staging);
  return status;
}

pipeline_status_t weights_upload(const graph_t *graph, dtype_t float_type, device_t *device,
                                 device_stream_t *stream, char *region, pipeline_error_t *error) {
  const uploader_t uploader = {device, stream, region, error};
  pipeline_status_t status = PIPELINE_OK;
  for (size_t i = 0; i < graph->value_count && !status; i++) {
    const value_t *value = graph->values[i];
    if (value->weights_offset < 0) continue;
    status = upload(&uploader, write_constant, value, value->weights_offset,
                    shape_elements(&value->shape), stored_type(value, float_type));
  }
  for (size_t i = 0; i < graph->node_count && !status; i++) {
    const node_t *node = &graph->nodes[i];
    const filter_t *filter = node->filter;
    if (!filter) continue;
    status = upload(&uploader, write_weights, node, filter->weights_offset, weight_count(node),
                    float_type);
    if (status != PIPELINE_OK) break;
    status = upload(&uploader, write_bias, node, filter->bias_offset, bias_count(node),
                    bias_type(filter, float_type));
  }
  return status;
}
