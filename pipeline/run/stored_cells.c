#include "pipeline/run/stored_cells.h"

#include "base/numbers.h"
#include "pipeline/run/tensors.h"

enum { ALIGNMENT = 16 };

/* What comes before the bytes of a cell's value. */
typedef struct header {
  _Alignas(ALIGNMENT) kind_t kind;
  size_t bytes;
  /* The rest is for a tensor, and is as in tensor_cell_t. */
  dtype_t dtype;
  shape_t shape;
  int32_t classes;
  bool by_reference;
} header_t;

typedef struct span {
  const void *data;
  size_t bytes;
} span_t;

static span_t value_of(const cell_t *cell) {
  switch (cell->kind) {
    case KIND_NUMBER:
      return (span_t){&cell->number, sizeof cell->number};
    case KIND_TEXT:
      return (span_t){cell->text, strlen(cell->text) + 1};
    case KIND_QUAD:
      return (span_t){&cell->quad, sizeof cell->quad};
    case KIND_POINTS:
      return (span_t){cell->points.at, cell->points.count * sizeof(point_t)};
    case KIND_TENSOR:
      return (span_t){cell->tensor->host, tensor_bytes(cell->tensor->dtype, &cell->tensor->shape)};
    default:
      return (span_t){0};
  }
}

pipeline_status_t cells_fetch(request_t *request, const cell_t *const *cells, size_t count,
                              pipeline_error_t *error) {
  tensor_cell_t **tensors = arena_zeroed(&request->arena, count, sizeof(tensor_cell_t *));
  if (!tensors) return error_no_memory(error);
  size_t found = 0;
  for (size_t i = 0; i < count; i++) {
    if (cells[i]->kind != KIND_TENSOR) continue;
    tensor_cell_t *tensor = tensors[found++] = cells[i]->tensor;
    view_t view;
    const pipeline_status_t status = tensor_view(request->seat, tensor, &view, error);
    if (status != PIPELINE_OK) return status;
    tensor->device = view.data;
    tensor->jobs = NULL;
  }
  return tensors_fetch(request->seat, &request->arena, tensors, found, error);
}

size_t cell_stored_bytes(const cell_t *cell) {
  return sizeof(header_t) + round_up((int64_t)value_of(cell).bytes, ALIGNMENT);
}

void cell_store(const cell_t *cell, char **to) {
  const span_t value = value_of(cell);
  header_t *header = (header_t *)*to;
  *header = (header_t){cell->kind, value.bytes};
  if (cell->kind == KIND_TENSOR) {
    const tensor_cell_t *tensor = cell->tensor;
    *header = (header_t){cell->kind,    value.bytes,     tensor->dtype,
                         tensor->shape, tensor->classes, tensor->by_reference};
  }
  if (value.bytes) memcpy(header + 1, value.data, value.bytes);
  *to += cell_stored_bytes(cell);
}

pipeline_status_t cell_restore(request_t *request, const char **from, cell_t *out,
                               pipeline_error_t *error) {
  const header_t *header = (const header_t *)*from;
  const void *value = header + 1;
  *from += sizeof *header + round_up((int64_t)header->bytes, ALIGNMENT);
  *out = (cell_t){header->kind};
  if (header->kind == KIND_NUMBER) out->number = *(const double *)value;
  if (header->kind == KIND_TEXT) out->text = value;
  if (header->kind == KIND_QUAD) out->quad = *(const quadrangle_t *)value;
  if (header->kind == KIND_POINTS) {
    out->points.at = value;
    out->points.count = header->bytes / sizeof(point_t);
  }
  if (header->kind != KIND_TENSOR) return PIPELINE_OK;
  tensor_cell_t tensor = {header->dtype, header->shape, .host = value, .classes = header->classes,
                          .by_reference = header->by_reference};
  const pipeline_status_t status =
      bytes_to_device(request->seat, value, header->bytes, &tensor.device, error);
  return status ? status : tensor_store(request, &tensor, out, error);
}
