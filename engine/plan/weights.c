#include "engine/plan/weights.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "engine/operators/table.h"
#include "engine/plan/scratch_layout.h"
#include "engine/plan/twins.h"
#include "kernels/shared/element.h"

enum { SHUTTLE_BYTES = 8 << 20 };

static int64_t reserve(int64_t *total, int64_t elements, dtype_t dtype) {
  int64_t offset = *total;
  *total += round_up(elements * (int64_t)dtype_bytes(dtype), BLOCK_ALIGNMENT);
  return offset;
}

static int64_t weight_count(const node_t *node) {
  const filter_t *filter = node->filter;
  if (node_is(node, OP_GATE)) {
    return 2 * round_up(filter->channels, CHANNEL_GROUP) * filter->shape.inputs;
  }
  return filter_panel_count(&filter->shape, &filter->format) *
         filter_panel_elements(&filter->shape, &filter->format);
}

static int64_t bias_count(const node_t *node) {
  const filter_shape_t *shape = &node->filter->shape;
  return (int64_t)shape->groups * shape->outputs +
         (node_is(node, OP_GATE) ? shape->inputs : BIAS_PADDING);
}

static pipeline_status_t choose_formats(graph_t *graph, const backend_t *backend,
                                        dtype_t float_type, pipeline_error_t *error) {
  for (size_t i = 0; i < graph->node_count; i++) {
    const node_t *node = &graph->nodes[i];
    filter_t *filter = node->filter;
    if (!filter) continue;
    filter->format = node_is(node, OP_GATE)
                         ? (filter_format_t){KERNEL_GATE, 1, CHANNEL_GROUP}
                         : backend->ops->filter_format(backend, &filter->shape, float_type);
    if (weight_count(node) > INT32_MAX) {
      return error_set(error, PIPELINE_UNSUPPORTED,
                       "the weights of node '%s' are past the limit of 2^31 elements", node->name);
    }
  }
  return PIPELINE_OK;
}

pipeline_status_t weights_place(graph_t *graph, const backend_t *backend, dtype_t float_type,
                                size_t *bytes, pipeline_error_t *error) {
  pipeline_status_t status = choose_formats(graph, backend, float_type, error);
  if (status == PIPELINE_OK) status = graph_find_twins(graph, float_type, error);
  if (status != PIPELINE_OK) return status;
  int64_t total = 0;
  for (size_t i = 0; i < graph->value_count; i++) {
    value_t *value = graph->values[i];
    if (!value_belongs_on_device(value)) continue;
    value->weights_offset = value->twin ? value->twin->weights_offset
                                        : reserve(&total, shape_elements(&value->shape),
                                                  value_stored_type(value, float_type));
  }
  for (size_t i = 0; i < graph->node_count; i++) {
    const node_t *node = &graph->nodes[i];
    filter_t *filter = node->filter;
    if (!filter) continue;
    filter->weights_offset = filter->twin ? filter->twin->weights_offset
                                          : reserve(&total, weight_count(node), float_type);
    filter->bias_offset = reserve(&total, bias_count(node), DTYPE_F32);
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
  if (filter->origin == FILTER_CONV || filter->origin == FILTER_PATCHES) {
    first = channel * shape->inputs * taps + tap;
    step = taps;
  } else if (filter->origin == FILTER_FLIPPED) {
    int64_t group = output / shape->outputs;
    first = group * shape->inputs * step + output % shape->outputs * taps + taps - 1 - tap;
  } else if (filter->origin == FILTER_UPSAMPLER) {
    first = channel * (shape->outputs / filter->channels) + output / filter->channels;
  }
  for (int64_t input = 0; input < shape->inputs; input++) {
    weights[input] =
        load_float(filter->source, filter->source_type, (int32_t)(first + input * step)) *
        filter->scale[channel];
  }
}

/* A tensor to upload, divided into equal units that can be packed separately. */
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

static bool write_elements(const piece_t *piece, int64_t first, int64_t count, void *out) {
  const value_t *value = piece->source;
  const view_t whole =
      view_dense((void *)value->data, value->dtype, &(shape_t){1, {(int32_t)piece->units}});
  const view_t from = view_rows(&whole, (int32_t)first, (int32_t)count);
  const view_t to = view_dense(out, piece->dtype, &from.shape);
  const kernel_t copy = kernel_copy(&to, &from);
  kernel_evaluate(&copy);
  return true;
}

static bool write_panels(const piece_t *piece, int64_t first, int64_t count, void *out) {
  const filter_t *filter = piece->source;
  float *line = memory_zeroed(filter->shape.inputs, sizeof *line);
  const filter_packer_t packer = {filter->shape, piece->format, read_filter,
                                  filter,        line,          piece->dtype};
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

/* A host buffer that stands for the region's bytes from `start` on. Pieces come in the order of
 * their offsets, so small ones share one copy to the device. */
typedef struct shuttle {
  const weights_target_t *target;
  char *memory;
  int64_t capacity;
  int64_t start;
  int64_t used;
  pipeline_error_t *error;
} shuttle_t;

static pipeline_status_t flush(shuttle_t *shuttle) {
  const weights_target_t *target = shuttle->target;
  const device_ops_t *ops = target->device->ops;
  pipeline_status_t status = ops->upload(target->stream, target->region + shuttle->start,
                                         shuttle->memory, shuttle->used, shuttle->error);
  shuttle->used = 0;
  return status ? status : ops->stream_wait(target->stream, shuttle->error);
}

/* Gives zeroed memory that stands for `bytes` at `offset`. */
static pipeline_status_t expose(shuttle_t *shuttle, int64_t offset, int64_t bytes, char **out) {
  if (offset + bytes > shuttle->start + shuttle->capacity) {
    pipeline_status_t status = flush(shuttle);
    if (status != PIPELINE_OK) return status;
    shuttle->start = offset;
  }
  if (bytes > shuttle->capacity) {
    memory_free_pages(shuttle->memory, shuttle->capacity);
    shuttle->capacity = max_int(bytes, SHUTTLE_BYTES);
    shuttle->memory = memory_take_pages(shuttle->capacity);
  }
  if (!shuttle->memory) return error_no_memory(shuttle->error);
  const int64_t end = offset + bytes - shuttle->start;
  memset(shuttle->memory + shuttle->used, 0, end - shuttle->used);
  shuttle->used = end;
  *out = shuttle->memory + end - bytes;
  return PIPELINE_OK;
}

static pipeline_status_t upload(shuttle_t *shuttle, piece_t piece) {
  const int64_t unit_bytes = piece.unit_elements * (int64_t)dtype_bytes(piece.dtype);
  const int64_t at_a_time = max_int(SHUTTLE_BYTES / unit_bytes, 1);
  pipeline_status_t status = PIPELINE_OK;
  for (int64_t first = 0; first < piece.units && !status; first += at_a_time) {
    const int64_t count = min_int(at_a_time, piece.units - first);
    char *memory = NULL;
    status = expose(shuttle, piece.offset + first * unit_bytes, count * unit_bytes, &memory);
    if (!status && !piece.write(&piece, first, count, memory)) {
      status = error_no_memory(shuttle->error);
    }
  }
  return status;
}

static piece_t panels_of(const filter_t *filter, filter_format_t format, dtype_t dtype,
                         int64_t offset) {
  return (piece_t){write_panels,
                   filter,
                   dtype,
                   offset,
                   filter_panel_count(&filter->shape, &format),
                   filter_panel_elements(&filter->shape, &format),
                   format};
}

static pipeline_status_t upload_gate_layers(shuttle_t *shuttle, const node_t *node) {
  const filter_t *second = node->filter;
  const dtype_t dtype = shuttle->target->float_type;
  const filter_format_t transposed = {KERNEL_GATE,
                                      (int32_t)round_up(second->channels, CHANNEL_GROUP), 1};
  const int64_t layer_bytes = weight_count(node) / 2 * (int64_t)dtype_bytes(dtype);
  pipeline_status_t status = upload(
      shuttle, panels_of(node->inner->filter, second->format, dtype, second->weights_offset));
  if (status != PIPELINE_OK) return status;
  return upload(shuttle,
                panels_of(second, transposed, dtype, second->weights_offset + layer_bytes));
}

static pipeline_status_t upload_weights(shuttle_t *shuttle, model_files_t *files,
                                        const node_t *node) {
  const filter_t *filter = node->filter;
  const bool is_gate = node_is(node, OP_GATE);
  const void *inner = is_gate ? node->inner->filter->source : NULL;
  pipeline_status_t status = model_files_fetch(files, filter->source, shuttle->error);
  if (!status) status = model_files_fetch(files, inner, shuttle->error);
  if (!status) {
    status = is_gate
                 ? upload_gate_layers(shuttle, node)
                 : upload(shuttle, panels_of(filter, filter->format, shuttle->target->float_type,
                                             filter->weights_offset));
  }
  model_files_drop_pages(files, inner);
  model_files_drop_pages(files, filter->source);
  return status;
}

static pipeline_status_t upload_bias(shuttle_t *shuttle, const node_t *node) {
  const filter_t *filter = node->filter;
  if (!node_is(node, OP_GATE)) {
    return upload(shuttle, (piece_t){write_bias, filter, DTYPE_F32, filter->bias_offset,
                                     bias_count(node), 1});
  }
  const filter_t *first = node->inner->filter;
  const int64_t second_offset = filter->bias_offset + first->channels * (int64_t)sizeof(float);
  pipeline_status_t status = upload(
      shuttle, (piece_t){write_bias, first, DTYPE_F32, filter->bias_offset, first->channels, 1});
  if (status != PIPELINE_OK) return status;
  return upload(shuttle,
                (piece_t){write_bias, filter, DTYPE_F32, second_offset, filter->channels, 1});
}

pipeline_status_t weights_upload(const graph_t *graph, model_files_t *files,
                                 const weights_target_t *target, pipeline_error_t *error) {
  shuttle_t shuttle = {target, .error = error};
  pipeline_status_t status = PIPELINE_OK;
  for (size_t i = 0; i < graph->value_count && !status; i++) {
    const value_t *value = graph->values[i];
    if (value->weights_offset < 0 || value->twin) continue;
    const dtype_t dtype = value_stored_type(value, target->float_type);
    status = model_files_fetch(files, value->data, error);
    if (status != PIPELINE_OK) break;
    status = upload(&shuttle, (piece_t){write_elements, value, dtype, value->weights_offset,
                                        shape_elements(&value->shape), 1});
    model_files_drop_pages(files, value->data);
  }
  for (size_t i = 0; i < graph->node_count && !status; i++) {
    const node_t *node = &graph->nodes[i];
    if (!node->filter) continue;
    if (!node->filter->twin) status = upload_weights(&shuttle, files, node);
    if (!status) status = upload_bias(&shuttle, node);
  }
  if (status == PIPELINE_OK) status = flush(&shuttle);
  memory_free_pages(shuttle.memory, shuttle.capacity);
  return status;
}
