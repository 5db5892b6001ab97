/* The class of each pixel. A model's scores are many times the size of the answer, so the best
 * class is found on the device, and only that is fetched. */
#include "pipeline/steps/host_tensor.h"
#include "pipeline/steps/ranking.h"

enum { MASK, QUAD, OWN_PORTS };
enum { LABEL, INDEX, SHARE };
enum { MOST_CLASSES = UINT8_MAX + 1, ARGMAX_PAIR = 2 };

typedef struct settings {
  const tree_t *labels;
  double threshold; /* NaN if it is not given. */
} settings_t;

/* Gives the model's output, without its address, with the axes row, column and class. */
static pipeline_status_t view_scores(const step_t *step, dtype_t dtype, const shape_t *shape,
                                     view_t *out, pipeline_error_t *error) {
  const int32_t classes = dtype_is_float(dtype) ? (int32_t)step->words.count : 1;
  const int32_t *dims = shape->dims;
  const bool is_one_image = shape_elements(shape) && (shape->rank == 2 || dims[0] == 1);
  for (int k = 0; is_one_image && shape->rank == 4 && k < 2; k++) {
    const int32_t maps = k ? 1 : classes;
    if (dims[1] == maps) {
      *out = (view_t){NULL, dtype, {3, {dims[2], dims[3], maps}}, {dims[3], 1, dims[2] * dims[3]}};
      return PIPELINE_OK;
    }
    *out = view_dense(NULL, dtype, &(shape_t){3, {dims[1], dims[2], dims[3]}});
    if (dims[3] == maps) return PIPELINE_OK;
  }
  if (is_one_image && (shape->rank == 2 || shape->rank == 3)) {
    *out =
        view_dense(NULL, dtype, &(shape_t){3, {dims[shape->rank - 2], dims[shape->rank - 1], 1}});
    return PIPELINE_OK;
  }
  return error_set(error, PIPELINE_BAD_CONFIG,
                   "it reads %s %s, but semantic_mask takes one map, or scores of 1x%zuxHxW or "
                   "1xHxWx%zu for its labels",
                   dtype_name(dtype), shape_text(shape).text, step->words.count, step->words.count);
}

/* Narrows the view to the cells that show the image, and returns where they lie in the frame. */
static box_t leave_out_padding(const frame_t *frame, view_t *view) {
  const double starts[] = {frame->content.top, frame->content.left};
  const double ends[] = {frame->content.bottom, frame->content.right};
  const double sides[] = {frame->height, frame->width};
  double kept[2][2];
  for (int axis = 0; axis < 2; axis++) {
    const int32_t cells = view->shape.dims[axis];
    const double cell = sides[axis] / cells;
    const int64_t first = clamp_int(lround(starts[axis] / cell), 0, cells - 1);
    const int64_t end = clamp_int(lround(ends[axis] / cell), first + 1, cells);
    advance_address(&view->data, first * view->strides[axis] * dtype_bytes(view->dtype));
    view->shape.dims[axis] = (int32_t)(end - first);
    kept[axis][0] = (double)first * cell;
    kept[axis][1] = (double)end * cell;
  }
  return (box_t){kept[1][0], kept[0][0], kept[1][1], kept[0][1]};
}

/* Fetches a row for each pixel, which starts with its best class, or with the one map's number. */
static pipeline_status_t fetch_pixels(seat_t *seat, const view_t *scores, arena_t *arena,
                                      tensor_cell_t *out, pipeline_error_t *error) {
  const int32_t *dims = scores->shape.dims;
  view_t rows;
  pipeline_status_t status = view_claim(seat, DTYPE_F32, &scores->shape, &rows, error);
  if (!status) status = view_copy(seat, &rows, scores, error);
  if (status != PIPELINE_OK) return status;
  rows = view_dense(rows.data, DTYPE_F32, &(shape_t){2, {dims[0] * dims[1], dims[2]}});
  if (dims[2] > 1) {
    kernel_t argmax = {KERNEL_ARGMAX, .in = {rows}};
    status = view_claim(seat, DTYPE_F32, &(shape_t){2, {dims[0] * dims[1], ARGMAX_PAIR}},
                        &argmax.out, error);
    if (!status) status = kernel_launch(&seat->launcher, &argmax, error);
    rows = argmax.out;
  }
  *out = (tensor_cell_t){DTYPE_F32, rows.shape, rows.data};
  return status ? status : tensors_fetch(seat, arena, &out, 1, error);
}

static pipeline_status_t read_two_classes(const settings_t *settings, const float *numbers,
                                          size_t count, uint8_t *out, pipeline_error_t *error) {
  const bool is_given = !isnan(settings->threshold);
  size_t strays = 0;
  for (size_t i = 0; i < count; i++) {
    out[i] = numbers[i] > (is_given ? settings->threshold : 0.5);
    strays += numbers[i] < 0 || numbers[i] > 1;
  }
  if (is_given || 4 * strays <= count) return PIPELINE_OK;
  return error_set(error, PIPELINE_BAD_CONFIG,
                   "the model's map is not of probabilities; for logits, set 'threshold: 0'");
}

static pipeline_status_t read_classes(const step_call_t *call, const view_t *scores,
                                      const tensor_cell_t *pixels, uint8_t *out,
                                      pipeline_error_t *error) {
  const size_t classes = call->step->words.count;
  const size_t count = pixels->shape.dims[0];
  const float *numbers = pixels->host;
  if (classes == 2 && scores->shape.dims[2] == 1 && dtype_is_float(scores->dtype)) {
    return read_two_classes(call->settings, numbers, count, out, error);
  }
  for (size_t i = 0; i < count; i++) {
    const float number = numbers[i * pixels->shape.dims[1]];
    if (!(number >= 0 && number < (float)classes && number == (float)(int)number)) {
      return error_set(error, PIPELINE_BAD_CONFIG,
                       "the model gives %g as a pixel's class, but the labels are those of classes "
                       "0 to %zu",
                       number, classes - 1);
    }
    out[i] = (uint8_t)number;
  }
  return PIPELINE_OK;
}

static pipeline_status_t add_classes(const step_call_t *call, const uint8_t *mask, size_t count,
                                     pipeline_error_t *error) {
  ranked_t classes[MOST_CLASSES];
  for (size_t i = 0; i < MOST_CLASSES; i++) classes[i] = (ranked_t){0, i};
  for (size_t i = 0; i < count; i++) classes[mask[i]].score++;
  sort_by_score(classes, MOST_CLASSES, sizeof *classes);
  for (size_t i = 0; i < MOST_CLASSES && classes[i].score > 0; i++) {
    cell_t *out = NULL;
    const pipeline_status_t status = step_add_item(call, &out, error);
    if (status != PIPELINE_OK) return status;
    out[LABEL] = text_cell(call->step->words.at[classes[i].index]);
    out[INDEX] = number_cell((double)classes[i].index);
    out[SHARE] = number_cell(classes[i].score / (double)count);
  }
  return PIPELINE_OK;
}

/* Fills `mask` with a class for each of the scores' pixels. */
static pipeline_status_t classify_pixels(const step_call_t *call, const view_t *scores,
                                         uint8_t *mask, pipeline_error_t *error) {
  seat_t *seat = call->request->seat;
  const size_t edges_top = seat->edges.top;
  arena_t arena = {0};
  tensor_cell_t pixels;
  pipeline_status_t status = fetch_pixels(seat, scores, &arena, &pixels, error);
  if (!status) status = read_classes(call, scores, &pixels, mask, error);
  arena_clear(&arena);
  seat->edges.top = edges_top;
  return status;
}

static pipeline_status_t run(const step_call_t *call, pipeline_error_t *error) {
  request_t *request = call->request;
  const tensor_cell_t *tensor = call->in[0]->tensor;
  view_t scores;
  view_t whole;
  pipeline_status_t status = frame_expect(&tensor->frame, error);
  if (!status) status = view_scores(call->step, tensor->dtype, &tensor->shape, &scores, error);
  if (!status) status = tensor_view(request->seat, tensor, &whole, error);
  if (status != PIPELINE_OK) return status;
  scores.data = whole.data;
  const box_t place = leave_out_padding(&tensor->frame, &scores);
  call->out[QUAD] = (cell_t){KIND_QUAD, .quad = frame_quad(&tensor->frame, place)};
  const size_t count = shape_span(&scores.shape, 0, 2);
  uint8_t *bytes = arena_take(&request->arena, count);
  if (!bytes) return error_no_memory(error);
  status = classify_pixels(call, &scores, bytes, error);
  if (!status && step_items_are_needed(call)) status = add_classes(call, bytes, count, error);
  if (status || !request_use(request, &call->step->outputs[MASK])->read) return status;
  tensor_cell_t mask = {DTYPE_U8, {2, {scores.shape.dims[0], scores.shape.dims[1]}}, .host = bytes};
  status = host_tensor_upload(request->seat, &mask, error);
  return status ? status : tensor_store(request, &mask, &call->out[MASK], error);
}

static pipeline_status_t prepare(loader_t *loader, step_t *step, const tree_t *tree) {
  const tree_t *labels = ((const settings_t *)step->settings)->labels;
  const slot_t *scores = step->inputs[0];
  pipeline_status_t status = load_labels(loader, step, labels);
  if (status != PIPELINE_OK) return status;
  if (step->words.count < 2 || step->words.count > MOST_CLASSES) {
    return tree_error(labels, loader->error,
                      "a mask has from 2 to %d classes, with its background, but there are %zu "
                      "labels",
                      MOST_CLASSES, step->words.count);
  }
  step->outputs[OWN_PORTS + LABEL].choices = step->words.at;
  const step_rule_t rule = {step->words.count != 2, {"threshold"}, "to one map, with two labels"};
  status = step_check_rules(tree, &rule, 1, loader->error);
  if (status || scores->example.rank < 0) return status;
  view_t view;
  status = view_scores(step, scores->dtype, &scores->example, &view, loader->error);
  return tree_locate(tree_get(tree, "from"), status, loader->error);
}

static const param_t params[] = {
    {PARAM(settings_t, labels, PARAM_TREE), .required = true, .fixed = true},
    {PARAM(settings_t, threshold, PARAM_NUMBER), -1000, 1000},
    {0},
};

const step_type_t semantic_mask_step = {
    .name = "semantic_mask",
    .inputs = {{"scores", KIND_TENSOR}},
    .outputs = {{"mask", KIND_TENSOR, DTYPE_U8},
                {"quad", KIND_QUAD},
                {"class_label", KIND_TEXT},
                {"class_index", KIND_NUMBER},
                {"class_share", KIND_NUMBER}},
    .makes_set = true,
    .own_outputs = OWN_PORTS,
    .on_device = true,
    .params = params,
    .defaults = &(const settings_t){.threshold = NAN},
    .settings_size = sizeof(settings_t),
    .prepare = prepare,
    .run = run,
};
