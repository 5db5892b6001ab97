#include "pipeline/gather.h"

#include "base/memory.h"
#include "kernels/shared/element.h"
#include "pipeline/json.h"
#include "pipeline/reading_order.h"

static json_t *quad_json(const quadrangle_t *quad) {
  json_t *corners = json_array();
  for (int i = 0; i < 4; i++) {
    const point_t *corner = &quad->corners[i];
    json_push(&corners, json_pack("[oo]", json_number(round(corner->x * 10) / 10),
                                  json_number(round(corner->y * 10) / 10)));
  }
  return corners;
}

static json_t *tensor_json(const tensor_cell_t *tensor, int axis, int32_t *next) {
  if (axis == tensor->shape.rank) {
    if (dtype_is_float(tensor->dtype))
      return json_number(load_float(tensor->host, tensor->dtype, (*next)++));
    return json_integer(load_integer(tensor->host, tensor->dtype, (*next)++));
  }
  json_t *list = json_array();
  for (int32_t i = 0; list && i < tensor->shape.dims[axis]; i++)
    json_push(&list, tensor_json(tensor, axis + 1, next));
  return list;
}

static json_t *cell_json(const cell_t *cell) {
  quadrangle_t corners;
  int32_t next = 0;
  switch (cell->kind) {
    case KIND_NUMBER:
      return json_number(cell->number);
    case KIND_TEXT:
      return json_text(cell->text);
    case KIND_QUAD:
      return quad_json(&cell->quad);
    case KIND_IMAGE:
      corners = image_view_corners(&cell->image);
      return quad_json(&corners);
    case KIND_TENSOR:
      return tensor_json(cell->tensor, 0, &next);
    default:
      return json_null();
  }
}

static json_t *value_json(request_t *request, const char *name, const cell_t *cell) {
  if (cell->kind != KIND_TENSOR || !request->outputs_on_device) return cell_json(cell);
  if (!memory_reserve(&request->kept, &request->kept_capacity, request->kept_count + 1,
                      sizeof(kept_tensor_t)))
    return NULL;
  request->kept[request->kept_count] = (kept_tensor_t){name, cell->tensor};
  return json_pack("{sI}", "tensor", (json_int_t)request->kept_count++);
}

static json_t *gather(request_t *request, const output_t *output, const scope_t *scope,
                      size_t item);

static json_t *gather_one(request_t *request, const output_t *output, const scope_t *scope,
                          size_t item) {
  if (output->slot)
    return value_json(request, output->name, request_cell(request, output->slot, scope, item));
  json_t *record = json_object();
  for (size_t i = 0; i < output->field_count; i++) {
    json_put(&record, output->fields[i].name, gather(request, &output->fields[i], scope, item));
  }
  return record;
}

/* The first item of `inner` whose ancestor in `outer` is `item` or later. */
static size_t first_within(const request_t *request, const scope_t *inner, const scope_t *outer,
                           size_t item) {
  size_t low = 0;
  size_t high = request->sets[inner->index].count;
  while (low < high) {
    size_t middle = (low + high) / 2;
    if (request_ancestor(request, inner, middle, outer) < item) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

static json_t *gather_list(request_t *request, const output_t *output, const scope_t *outer,
                           size_t parent) {
  const scope_t *scope = output->scope;
  const size_t first = first_within(request, scope, outer, parent);
  const size_t end = first_within(request, scope, outer, parent + 1);
  text_line_t *lines = arena_zeroed(&request->arena, end - first, sizeof *lines);
  if (!lines) return NULL;
  size_t count = 0;
  for (size_t item = first; item < end; item++) {
    if (!request_holds(request, &output->where, scope, item)) continue;
    const cell_t *image =
        output->reading_order ? request_cell(request, output->reading_order, scope, item) : NULL;
    if (image && image->kind == KIND_IMAGE) lines[count].quad = image_view_corners(&image->image);
    lines[count++].item = item;
  }
  if (output->reading_order) sort_in_reading_order(lines, count);
  json_t *list = json_array();
  for (size_t i = 0; i < count; i++)
    json_push(&list, gather_one(request, output, scope, lines[i].item));
  return list;
}

static json_t *gather(request_t *request, const output_t *output, const scope_t *scope,
                      size_t item) {
  if (!scope_within(scope, output->scope)) return gather_list(request, output, scope, item);
  return request_holds(request, &output->where, scope, item)
             ? gather_one(request, output, scope, item)
             : json_null();
}

json_t *gather_outputs(request_t *request) {
  const output_t *outputs = &request->definition->outputs;
  return gather_one(request, outputs, outputs->scope, 0);
}

json_t *gather_details(const request_t *request) {
  const definition_t *definition = request->definition;
  json_t *models = json_object();
  json_t *cut_short = json_array();
  json_t *milliseconds = json_object();
  for (size_t i = 0; i < definition->model_count; i++) {
    json_put(&models, definition->models[i]->name,
             json_string(definition->models[i]->session->sha256));
  }
  for (size_t i = 0; i < definition->step_count; i++) {
    const char *name = definition->steps[i]->name;
    if (request->records[i].cut_short) json_push(&cut_short, json_string(name));
    json_put(&milliseconds, name, json_real(request->records[i].seconds * 1e3));
  }
  return json_pack("{sososo}", "models", models, "cut_short", cut_short, "milliseconds",
                   milliseconds);
}
