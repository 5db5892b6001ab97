/* Text boxes from the probability map of a DB (differentiable binarization) detector. */
#include "base/memory.h"
#include "pipeline/reading/reading_order.h"
#include "pipeline/run/tensors.h"
#include "pipeline/steps/detect/blobs.h"
#include "pipeline/steps/step.h"

enum { QUAD, SCORE };

typedef struct settings {
  double threshold;
  double box_threshold;
  double unclip;
  double min_size;
  int max_boxes;
} settings_t;

typedef struct search {
  const settings_t *settings;
  heatmap_t map;
  const image_view_t *frame;
  text_line_t *lines;
  double *scores; /* By each line's item. */
  size_t line_capacity;
  size_t score_capacity;
  size_t count;
  bool cut_short;
} search_t;

static pipeline_status_t check_map(dtype_t dtype, const shape_t *shape, pipeline_error_t *error) {
  if (dtype == DTYPE_F32 && shape->rank >= 2 && shape_span(shape, 0, shape->rank - 2) == 1) {
    return PIPELINE_OK;
  }
  return error_set(error, PIPELINE_BAD_CONFIG, "db_boxes takes one map of probabilities, not %s %s",
                   dtype_name(dtype), shape_text(shape).text);
}

static pipeline_status_t prepare(loader_t *loader, step_t *step, const tree_t *tree) {
  const slot_t *map = step->inputs[0];
  pipeline_status_t status =
      map->example.rank < 0 ? PIPELINE_OK : check_map(map->dtype, &map->example, loader->error);
  return tree_locate(tree_get(tree, "from"), status, loader->error);
}

/* The detector marks a shrunken core of each line; this grows it back, in the input image. Pixel
 * centres are not moved to +0.5, because growing the blob right and down has done that. */
static quadrangle_t unclipped(const search_t *search, rectangle_t core) {
  core.length += 1;
  core.breadth += 1;
  double growth =
      core.length * core.breadth * search->settings->unclip / (core.length + core.breadth);
  core.length += growth;
  core.breadth += growth;
  quadrangle_t quad = rectangle_corners(&core);
  const pixels_t *pixels = search->frame->pixels;
  for (int i = 0; i < 4; i++) {
    point_t unit = {quad.corners[i].x / search->map.width, quad.corners[i].y / search->map.height};
    point_t corner = transform_point(&search->frame->to_pixels, unit);
    quad.corners[i] =
        (point_t){fmin(fmax(corner.x, 0), pixels->width), fmin(fmax(corner.y, 0), pixels->height)};
  }
  return quad;
}

static pipeline_status_t consider(void *context, const rectangle_t *core, pipeline_error_t *error) {
  search_t *search = context;
  const settings_t *settings = search->settings;
  if (search->cut_short || fmin(core->length, core->breadth) < settings->min_size) {
    return PIPELINE_OK;
  }
  const double score = heatmap_mean(&search->map, core);
  if (!(score >= settings->box_threshold)) return PIPELINE_OK;
  search->cut_short = search->count == (size_t)settings->max_boxes;
  if (search->cut_short) return PIPELINE_OK;
  if (!memory_reserve(&search->lines, &search->line_capacity, search->count + 1,
                      sizeof(text_line_t)) ||
      !memory_reserve(&search->scores, &search->score_capacity, search->count + 1, sizeof score)) {
    return error_no_memory(error);
  }
  search->lines[search->count] = (text_line_t){unclipped(search, *core), search->count};
  search->scores[search->count++] = score;
  return PIPELINE_OK;
}

static pipeline_status_t add_items(const step_call_t *call, search_t *search,
                                   pipeline_error_t *error) {
  sort_by_rows(search->lines, search->count);
  step_note_cut_short(call, search->cut_short);
  for (size_t i = 0; i < search->count; i++) {
    cell_t *out = NULL;
    pipeline_status_t status = step_add_item(call, &out, error);
    if (status != PIPELINE_OK) return status;
    out[QUAD] = (cell_t){KIND_QUAD, .quad = search->lines[i].quad};
    out[SCORE] = number_cell(search->scores[search->lines[i].item]);
  }
  return PIPELINE_OK;
}

static heatmap_t heatmap_at(const void *values, const void *marks, const shape_t *shape) {
  return (heatmap_t){values, marks, shape->dims[shape->rank - 1], shape->dims[shape->rank - 2]};
}

/* With the marks, the host reads the map itself only inside the boxes. */
static pipeline_status_t digest(seat_t *seat, const void *settings, const tensor_cell_t *tensor,
                                tensor_cell_t *out, pipeline_error_t *error) {
  view_t values;
  pipeline_status_t status = check_map(tensor->dtype, &tensor->shape, error);
  if (status == PIPELINE_OK) status = tensor_view(seat, tensor, &values, error);
  if (status != PIPELINE_OK) return status;
  const heatmap_t map = heatmap_at(values.data, NULL, &values.shape);
  kernel_t marking = heatmap_marking(&map, (float)((const settings_t *)settings)->threshold);
  *out = (tensor_cell_t){marking.out.dtype, marking.out.shape};
  status = view_claim(seat, out->dtype, &out->shape, &marking.out, error);
  out->device = marking.out.data;
  return status ? status : kernel_launch(&seat->launcher, &marking, error);
}

static pipeline_status_t run(const step_call_t *call, pipeline_error_t *error) {
  const tensor_cell_t *tensor = call->in[0]->tensor;
  pipeline_status_t status = frame_expect(&tensor->frame, error);
  if (status != PIPELINE_OK) return status;
  search_t search = {call->settings, heatmap_at(tensor->host, call->digest->host, &tensor->shape),
                     &tensor->frame.view};
  status = find_blobs(&search.map, consider, &search, error);
  if (status == PIPELINE_OK) status = add_items(call, &search, error);
  memory_free(search.lines);
  memory_free(search.scores);
  return status;
}

static const param_t params[] = {
    {PARAM(settings_t, threshold, PARAM_NUMBER), 0, 1},
    {PARAM(settings_t, box_threshold, PARAM_NUMBER), 0, 1},
    {PARAM(settings_t, unclip, PARAM_NUMBER), 0, 10},
    {PARAM(settings_t, min_size, PARAM_NUMBER), 0, 1000},
    {PARAM(settings_t, max_boxes, PARAM_INTEGER), 1, ITEM_LIMIT},
    {0},
};

const step_type_t db_boxes_step = {
    .name = "db_boxes",
    .inputs = {{"map", KIND_TENSOR}},
    .outputs = {{"quad", KIND_QUAD}, {"score", KIND_NUMBER}},
    .makes_set = true,
    .params = params,
    .defaults = &(const settings_t){.threshold = 0.3,
                                    .box_threshold = 0.5,
                                    .unclip = 1.6,
                                    .min_size = 3,
                                    .max_boxes = 5000},
    .settings_size = sizeof(settings_t),
    .prepare = prepare,
    .digest = digest,
    .run = run,
};
