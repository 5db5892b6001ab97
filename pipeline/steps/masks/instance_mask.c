/* One object's mask, as YOLO's segmenters make it: a weighted sum of prototypes, which are maps of
 * the model's whole input. Only the part under the object's quad is summed. */
#include "base/memory.h"
#include "pipeline/steps/host_tensor.h"
#include "pipeline/steps/masks/outline.h"
#include "pipeline/steps/step.h"

enum { QUAD, WEIGHTS, PROTOTYPES };
enum { OUTLINE, AREA, MASK };
enum { LARGEST_SIDE = 4096 };

typedef struct settings {
  int height;
  int width;
} settings_t;

/* The weighted sum, over the part of the prototypes that the quad needs. */
typedef struct patch {
  relief_t sum;
  transform_t from_quad; /* From the unit square, which stands for the quad, to the sum's cells. */
} patch_t;

/* Gives the prototypes with the axes map, row and column, from 1xPxHxW or 1xHxWxP. */
static pipeline_status_t view_prototypes(const tensor_cell_t *prototypes,
                                         const tensor_cell_t *weights, view_t *out,
                                         pipeline_error_t *error) {
  const int32_t *dims = prototypes->shape.dims;
  const int64_t count = shape_elements(&weights->shape);
  if (prototypes->dtype != DTYPE_F32 || weights->dtype != DTYPE_F32 ||
      prototypes->shape.rank != 4 || dims[0] != 1 || !shape_elements(&prototypes->shape) ||
      (dims[1] != count && dims[3] != count)) {
    return error_set(
        error, PIPELINE_BAD_CONFIG,
        "there are %lld weights, so 'prototypes' must be floats of 1x%lldxHxW, not %s %s",
        (long long)count, (long long)count, dtype_name(prototypes->dtype),
        shape_text(&prototypes->shape).text);
  }
  void *data = (void *)prototypes->host;
  *out =
      dims[1] == count
          ? view_dense(data, DTYPE_F32, &(shape_t){3, {dims[1], dims[2], dims[3]}})
          : (view_t){
                data, DTYPE_F32, {3, {dims[3], dims[1], dims[2]}}, {1, dims[2] * dims[3], dims[3]}};
  return frame_expect(&prototypes->frame, error);
}

/* NaN gives `low`. */
static int32_t whole_within(double number, int32_t low, int32_t high) {
  return (int32_t)fmin(fmax(number, low), high);
}

static quadrangle_t unit_square_through(const transform_t *transform) {
  quadrangle_t quad = box_corners((box_t){0, 0, 1, 1});
  for (int i = 0; i < 4; i++) quad.corners[i] = transform_point(transform, quad.corners[i]);
  return quad;
}

static transform_t scaled_by(const transform_t *transform, point_t scale, point_t shift) {
  const transform_t scaling = transform_scaling(scale, shift);
  return transform_compose(&scaling, transform);
}

/* `to_frame` takes the quad's unit square to the frame's. The caller frees the sum's values, which
 * are NULL when out of memory. */
static patch_t sum_prototypes(const view_t *prototypes, const float *weights,
                              const transform_t *to_frame) {
  const int32_t height = prototypes->shape.dims[1];
  const int32_t width = prototypes->shape.dims[2];
  const transform_t to_cells = scaled_by(to_frame, (point_t){width, height}, (point_t){0, 0});
  const quadrangle_t quad = unit_square_through(&to_cells);
  const box_t bounds = quad_bounds(&quad);
  const int32_t left = whole_within(bounds.left - 0.5, 0, width - 1);
  const int32_t top = whole_within(bounds.top - 0.5, 0, height - 1);
  relief_t sum = {NULL, whole_within(bounds.right + 1.5, left + 1, width) - left,
                  whole_within(bounds.bottom + 1.5, top + 1, height) - top};
  sum.values = memory_zeroed((size_t)sum.width * sum.height, sizeof(float));
  const int32_t *strides = prototypes->strides;
  for (int32_t y = 0; sum.values && y < sum.height; y++) {
    float *row = sum.values + (size_t)y * sum.width;
    for (int32_t map = 0; map < prototypes->shape.dims[0]; map++) {
      const float *from = (const float *)prototypes->data + (size_t)map * strides[0] +
                          (size_t)(top + y) * strides[1] + (size_t)left * strides[2];
#pragma omp simd
      for (int32_t x = 0; x < sum.width; x++) row[x] += weights[map] * from[(size_t)x * strides[2]];
    }
  }
  return (patch_t){sum, scaled_by(&to_cells, (point_t){1, 1}, (point_t){-left, -top})};
}

/* Bilinear, with the edge repeated. */
static float interpolate(const relief_t *map, point_t point) {
  const double x = point.x > 0.5 ? (point.x < map->width ? point.x : map->width) - 0.5 : 0;
  const double y = point.y > 0.5 ? (point.y < map->height ? point.y : map->height) - 0.5 : 0;
  const int32_t left = (int32_t)x;
  const int32_t top = (int32_t)y;
  const float *upper = map->values + (size_t)top * map->width + left;
  const float *lower = top + 1 < map->height ? upper + map->width : upper;
  const int right = left + 1 < map->width;
  const double above = upper[0] + (upper[right] - upper[0]) * (x - left);
  const double below = lower[0] + (lower[right] - lower[0]) * (x - left);
  return (float)(above + (below - above) * (y - top));
}

/* The caller frees the values, which are NULL when out of memory. */
static relief_t sample_patch(const patch_t *patch, int32_t width, int32_t height) {
  const relief_t relief = {memory_zeroed((size_t)width * height, sizeof(float)), width, height};
  for (int32_t y = 0; relief.values && y < height; y++) {
    for (int32_t x = 0; x < width; x++) {
      const point_t unit = {(x + 0.5) / width, (y + 0.5) / height};
      relief.values[(size_t)y * width + x] =
          interpolate(&patch->sum, transform_point(&patch->from_quad, unit));
    }
  }
  return relief;
}

static pipeline_status_t give_outline_and_area(const step_call_t *call, const relief_t *relief,
                                               pipeline_error_t *error) {
  const quadrangle_t *quad = &call->in[QUAD]->quad;
  const size_t cells = (size_t)relief->width * relief->height;
  size_t inside = 0;
  for (size_t i = 0; i < cells; i++) inside += relief->values[i] > 0;
  call->out[AREA] = number_cell(round(quad_area(quad) * (double)inside / (double)cells));
  if (!request_use(call->request, &call->step->outputs[OUTLINE])->read) return PIPELINE_OK;
  outline_t outline;
  if (!outline_trace(relief, &call->request->arena, &outline)) return error_no_memory(error);
  const transform_t to_image = transform_to_quad(quad);
  for (point_t *point = outline.points; point && point < outline.points + outline.count; point++) {
    *point =
        transform_point(&to_image, (point_t){point->x / relief->width, point->y / relief->height});
  }
  if (outline.count) {
    call->out[OUTLINE] = (cell_t){KIND_POINTS, .points = {outline.points, outline.count}};
  }
  return PIPELINE_OK;
}

static pipeline_status_t give_mask(const step_call_t *call, const relief_t *relief,
                                   pipeline_error_t *error) {
  const size_t cells = (size_t)relief->width * relief->height;
  uint8_t *bytes = relief->values ? arena_take(&call->request->arena, cells) : NULL;
  if (!bytes) return error_no_memory(error);
  for (size_t i = 0; i < cells; i++) bytes[i] = relief->values[i] > 0;
  tensor_cell_t mask = {DTYPE_U8, {2, {relief->height, relief->width}}, .host = bytes};
  const pipeline_status_t status = host_tensor_upload(call->request->seat, &mask, error);
  return status ? status : tensor_store(call->request, &mask, &call->out[MASK], error);
}

/* `size` is the quad's, in pixels of the model's input. */
static pipeline_status_t give_outputs(const step_call_t *call, const patch_t *patch, point_t size,
                                      pipeline_error_t *error) {
  const settings_t *settings = call->settings;
  relief_t relief = sample_patch(patch, whole_within(round(size.x), 1, LARGEST_SIDE),
                                 whole_within(round(size.y), 1, LARGEST_SIDE));
  pipeline_status_t status =
      relief.values ? give_outline_and_area(call, &relief, error) : error_no_memory(error);
  if (!status && request_use(call->request, &call->step->outputs[MASK])->read) {
    if (settings->width) {
      memory_free(relief.values);
      relief = sample_patch(patch, settings->width, settings->height);
    }
    status = give_mask(call, &relief, error);
  }
  memory_free(relief.values);
  return status;
}

static pipeline_status_t run(const step_call_t *call, pipeline_error_t *error) {
  const frame_t *frame = &call->in[PROTOTYPES]->tensor->frame;
  const tensor_cell_t *weights = call->in[WEIGHTS]->tensor;
  view_t prototypes;
  pipeline_status_t status = seat_check(call->request->seat, error);
  if (!status) status = view_prototypes(call->in[PROTOTYPES]->tensor, weights, &prototypes, error);
  if (status != PIPELINE_OK) return status;
  const transform_t to_image = transform_to_quad(&call->in[QUAD]->quad);
  const transform_t from_image = transform_inverse(&frame->view.to_pixels);
  const transform_t to_frame = transform_compose(&from_image, &to_image);
  const transform_t to_samples =
      scaled_by(&to_frame, (point_t){frame->width, frame->height}, (point_t){0, 0});
  const quadrangle_t in_samples = unit_square_through(&to_samples);
  const patch_t patch = sum_prototypes(&prototypes, weights->host, &to_frame);
  if (!patch.sum.values) return error_no_memory(error);
  status = give_outputs(call, &patch, quad_size(&in_samples), error);
  memory_free(patch.sum.values);
  return status;
}

static pipeline_status_t configure(const step_t *step, void *own, const tree_t *tree,
                                   pipeline_error_t *error) {
  (void)step;
  const settings_t *settings = own;
  const step_rule_t rules[] = {
      {!settings->width, {"height"}, "with 'width'"},
      {!settings->height, {"width"}, "with 'height'"},
  };
  return step_check_rules(tree, rules, COUNT_OF(rules), error);
}

static pipeline_status_t prepare(loader_t *loader, step_t *step, const tree_t *tree) {
  const slot_t *prototypes = step->inputs[PROTOTYPES];
  if (prototypes->example.rank < 0 || prototypes->example.rank == 4) return PIPELINE_OK;
  return tree_error(tree_get(tree, "from"), loader->error, "'prototypes' must be 1xPxHxW, not %s",
                    shape_text(&prototypes->example).text);
}

static const param_t params[] = {
    {PARAM(settings_t, height, PARAM_INTEGER), 1, LARGEST_SIDE},
    {PARAM(settings_t, width, PARAM_INTEGER), 1, LARGEST_SIDE},
    {0},
};

const step_type_t instance_mask_step = {
    .name = "instance_mask",
    .inputs = {{"quad", KIND_QUAD}, {"weights", KIND_TENSOR}, {"prototypes", KIND_TENSOR}},
    .outputs = {{"outline", KIND_POINTS}, {"area", KIND_NUMBER}, {"mask", KIND_TENSOR, DTYPE_U8}},
    .params = params,
    .defaults = &(const settings_t){0},
    .settings_size = sizeof(settings_t),
    .configure = configure,
    .prepare = prepare,
    .run = run,
};
