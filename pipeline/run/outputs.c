#include "pipeline/run/outputs.h"

#include "base/memory.h"
#include "base/numbers.h"
#include "kernels/shared/element.h"
#include "pipeline/definition/text_lines.h"
#include "pipeline/run/json.h"

/* A list of [x, y], rounded to 1 / `parts` of a pixel. */
static json_t *points_json(const point_t *points, size_t count, double parts) {
  json_t *list = json_array();
  for (size_t i = 0; i < count; i++) {
    json_t *point = json_array();
    json_push(&point, json_number(round(points[i].x * parts) / parts));
    json_push(&point, json_number(round(points[i].y * parts) / parts));
    json_push(&list, point);
  }
  return list;
}

static json_t *quad_json(const quadrangle_t *quad) {
  return points_json(quad->corners, 4, 10);
}

int64_t empty_rows(const shape_t *shape) {
  for (int axis = 0; axis < shape->rank; axis++) {
    if (!shape->dims[axis]) return shape_span(shape, 0, axis);
  }
  return 0;
}

static json_t *tensor_json(const tensor_cell_t *tensor, int axis, int32_t *next) {
  if (axis == tensor->shape.rank) {
    if (dtype_is_float(tensor->dtype)) {
      return json_number(load_float(tensor->host, tensor->dtype, (*next)++));
    }
    return json_integer(load_integer(tensor->host, tensor->dtype, (*next)++));
  }
  json_t *list = json_array();
  if (!axis && empty_rows(&tensor->shape) > ITEM_LIMIT) return list;
  for (int32_t i = 0; list && i < tensor->shape.dims[axis]; i++) {
    json_push(&list, tensor_json(tensor, axis + 1, next));
  }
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
    case KIND_POINTS:
      return points_json(cell->points.at, cell->points.count, 100);
    default:
      return json_null();
  }
}

static json_t *value_json(request_t *request, const char *name, const cell_t *cell) {
  const bool keeps_all = request->outputs_on_device || request->tensors_by_reference;
  if (cell->kind != KIND_TENSOR || !(keeps_all || cell->tensor->by_reference)) {
    return cell_json(cell);
  }
  if (!memory_reserve(&request->kept, &request->kept_capacity, request->kept_count + 1,
                      sizeof(kept_tensor_t))) {
    return NULL;
  }
  request->kept[request->kept_count] = (kept_tensor_t){name, cell->tensor};
  return json_pack("{sI}", "tensor", (json_int_t)request->kept_count++);
}

static json_t *collect(request_t *request, const output_t *output, const scope_t *scope,
                       size_t item);

static json_t *collect_one(request_t *request, const output_t *output, const scope_t *scope,
                           size_t item) {
  if (output->slot) {
    const cell_t *cell = request_cell(request, output->slot, scope, item);
    if (output->slot->is_whole && cell->kind) return json_integer((json_int_t)cell->number);
    return value_json(request, output->name, cell);
  }
  json_t *record = json_object();
  for (size_t i = 0; i < output->field_count; i++) {
    json_put(&record, output->fields[i].name, collect(request, &output->fields[i], scope, item));
  }
  return record;
}

static json_t *collect_list(request_t *request, const output_t *output, const scope_t *outer,
                            size_t parent) {
  const scope_t *scope = output->scope;
  const reading_order_t *order = &output->reading_order;
  const scope_t *holder = scope_holding(outer, scope);
  const item_range_t items = request_items_within(request, scope, holder,
                                                  request_ancestor(request, outer, parent, holder));
  text_line_t *lines = arena_zeroed(&request->arena, items.end - items.first, sizeof *lines);
  if (!lines) return NULL;
  size_t count = 0;
  for (size_t item = items.first; item < items.end; item++) {
    if (!request_holds(request, &output->where, scope, item)) continue;
    lines[count++] =
        text_line_of(order->outline ? request_cell(request, order->outline, scope, item) : NULL,
                     order->text ? request_cell(request, order->text, scope, item) : NULL, item);
  }
  if (order->outline && !sort_in_reading_order(lines, count, order->rules)) return NULL;
  json_t *list = json_array();
  for (size_t i = 0; i < count; i++) {
    json_push(&list, collect_one(request, output, scope, lines[i].item));
  }
  return list;
}

static json_t *collect(request_t *request, const output_t *output, const scope_t *scope,
                       size_t item) {
  if (!scope_within(scope, output->scope)) return collect_list(request, output, scope, item);
  return request_holds(request, &output->where, scope, item)
             ? collect_one(request, output, scope, item)
             : json_null();
}

json_t *request_outputs_json(request_t *request) {
  const output_t *outputs = &request->definition->outputs;
  json_t *record = json_object();
  for (size_t i = 0; i < outputs->field_count; i++) {
    if (!request->options->demand.outputs[i]) continue;
    json_put(&record, outputs->fields[i].name,
             collect(request, &outputs->fields[i], outputs->scope, 0));
  }
  return record;
}

static json_t *lanes_json(lane_set_t lanes) {
  json_t *list = json_array();
  for (int i = 0; i < LANE_COUNT; i++) {
    if (lanes >> i & 1) json_push(&list, json_integer(i));
  }
  return list;
}

json_t *request_details_json(const request_t *request) {
  const definition_t *definition = request->definition;
  json_t *models = json_object();
  json_t *cut_short = json_array();
  json_t *milliseconds = json_object();
  json_t *lanes = json_object();
  for (size_t i = 0; i < definition->model_count; i++) {
    json_put(&models, definition->models[i]->name,
             json_string(definition->models[i]->compiled->sha256));
  }
  for (size_t i = 0; i < definition->step_count; i++) {
    const char *name = definition->steps[i]->name;
    if (request->records[i].cut_short) json_push(&cut_short, json_string(name));
    json_put(&milliseconds, name, json_real(request->records[i].seconds * 1e3));
    if (request->records[i].lanes) json_put(&lanes, name, lanes_json(request->records[i].lanes));
  }
  return json_pack("{sosososo}", "models", models, "cut_short", cut_short, "milliseconds",
                   milliseconds, "lanes", lanes);
}
