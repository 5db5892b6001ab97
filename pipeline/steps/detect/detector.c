#include "pipeline/steps/detect/detector.h"

#include "base/memory.h"
#include "pipeline/steps/host_tensor.h"

void detector_describe(const detector_t *detector, pipeline_error_t *error) {
  error_format(error, PIPELINE_BAD_CONFIG, "for an input %d wide and %d high it reads ",
               detector->frame.width, detector->frame.height);
  for (size_t i = 0; i < detector->head_count; i++) {
    error_append(error, "%s, ", shape_text(&detector->heads[i].shape).text);
  }
  error_append(error, "but %s takes ", detector->step->type->name);
}

grid_t detector_grid(const detector_t *detector, double stride) {
  const int32_t columns = (int32_t)ceil(detector->frame.width / stride);
  return (grid_t){columns, columns * (int64_t)ceil(detector->frame.height / stride), stride};
}

const numbers_t three_strides = {3, {8, 16, 32}};
const numbers_t four_strides = {4, {8, 16, 32, 64}};

int64_t detector_cells(const detector_t *detector, const numbers_t *strides) {
  int64_t cells = 0;
  for (size_t i = 0; i < strides->count; i++) {
    cells += detector_grid(detector, strides->at[i]).cells;
  }
  return cells;
}

level_t detector_level(detector_t *detector, int64_t rows, int32_t score_columns) {
  level_t level = {0};
  for (const head_t *head = detector->heads; head < detector->heads + detector->head_count;
       head++) {
    if (head->rows != rows) continue;
    level.head_count++;
    const int32_t points = head->columns / 2;
    if (head->columns == score_columns && level.score_count < COUNT_OF(level.scores)) {
      level.scores[level.score_count++] = head;
    } else if (head->columns == 4 && !level.boxes) {
      level.boxes = head;
    } else if (points > 2 && points <= MOST_LANDMARKS && head->columns % 2 == 0 &&
               !level.landmarks &&
               (!detector->landmark_count || detector->landmark_count == points)) {
      level.landmarks = head;
      detector->landmark_count = points;
    } else {
      return (level_t){0};
    }
  }
  return level;
}

int32_t best_field(fields_t scores, int32_t count) {
  int32_t best = 0;
  double highest = -INFINITY;
  for (int32_t i = 0; i < count; i++) {
    if (!(field(scores, i) > highest)) continue;
    best = i;
    highest = field(scores, i);
  }
  return best;
}

pipeline_status_t detector_read_class(const detector_t *detector, double number, int first,
                                      int32_t *out, pipeline_error_t *error) {
  const int32_t count = detector_class_count(detector);
  if (number != floor(number)) {
    return error_set(error, PIPELINE_BAD_CONFIG,
                     "the model gives %g as a class, which is not a whole number", number);
  }
  if (number < first || number >= first + count) {
    return error_set(error, PIPELINE_BAD_CONFIG,
                     "the model gives class %g, but the labels are those of classes %d to %d",
                     number, first, first + count - 1);
  }
  *out = (int32_t)(number - first);
  return PIPELINE_OK;
}

static void place_landmarks(const detector_t *detector, const candidate_t *candidate,
                            point_t *out) {
  for (int32_t i = 0; i < detector->landmark_count; i++) {
    const fields_t own = fields_from(candidate->landmarks, i * (2 + detector->has_visibility));
    out[i] = frame_point(&detector->frame,
                         (point_t){candidate->origin.x + field(own, 0) * candidate->scale.x,
                                   candidate->origin.y + field(own, 1) * candidate->scale.y});
  }
}

/* The corners in the model's input. A slanted box's top is the side that is nearest to level. */
static quadrangle_t corners_of(const candidate_t *candidate) {
  const box_t box = candidate->box;
  if (candidate->angle == 0) return box_corners(box);
  const double quarters = round(candidate->angle / M_PI_2);
  const double rest = candidate->angle - quarters * M_PI_2;
  const double sides[] = {box.right - box.left, box.bottom - box.top};
  const bool sideways = fmod(quarters, 2) != 0;
  return rectangle_corners(&(rectangle_t){{(box.left + box.right) / 2, (box.top + box.bottom) / 2},
                                          {cos(rest), sin(rest)},
                                          sides[sideways],
                                          sides[!sideways]});
}

static quadrangle_t quad_of(const detector_t *detector, const candidate_t *candidate) {
  quadrangle_t quad = corners_of(candidate);
  for (int i = 0; i < 4; i++) quad.corners[i] = frame_point(&detector->frame, quad.corners[i]);
  return quad;
}

/* False if nothing is left. A slanted box stays whole, since a part of it would be no rectangle. */
static bool clip(candidate_t *candidate, box_t content) {
  if (candidate->angle == 0) {
    candidate->box = box_intersection(candidate->box, content);
    return box_has_area(candidate->box);
  }
  const quadrangle_t quads[] = {corners_of(candidate), box_corners(content)};
  return quad_shared_area(&quads[0], &quads[1]) > 0;
}

void detector_offer(detector_t *detector, double score, candidate_t candidate) {
  const detector_settings_t *settings = detector->settings;
  if (!points_are_sane(quad_of(detector, &candidate).corners, 4)) return;
  if (!box_has_area(candidate.box)) return;
  if (settings->clip && !clip(&candidate, detector->frame.content)) return;
  if (candidate.landmarks.first) {
    point_t landmarks[MOST_LANDMARKS];
    place_landmarks(detector, &candidate, landmarks);
    if (!points_are_sane(landmarks, detector->landmark_count)) return;
  }
  if (!memory_reserve(&detector->candidates, &detector->capacity, detector->count + 1,
                      sizeof candidate)) {
    detector->out_of_memory = true;
    return;
  }
  candidate.rank = (ranked_t){score, detector->count};
  detector->candidates[detector->count++] = candidate;
}

static pipeline_status_t add_head(detector_t *detector, dtype_t dtype, const shape_t *shape,
                                  const void *data, pipeline_error_t *error) {
  if (dtype != DTYPE_F32 || shape->rank < 2 || !shape_elements(shape)) {
    return error_set(error, PIPELINE_BAD_CONFIG, "%s takes a detector's outputs, not %s %s",
                     detector->step->type->name, dtype_name(dtype), shape_text(shape).text);
  }
  detector->heads[detector->head_count++] =
      (head_t){*shape, data, shape_span(shape, 0, shape->rank - 1), shape->dims[shape->rank - 1]};
  return PIPELINE_OK;
}

pipeline_status_t detector_prepare(loader_t *loader, step_t *step, const tree_t *tree) {
  const detector_settings_t *settings = step->settings;
  detector_t detector = {step, settings, step->inputs[0]->example_frame, .checks_only = true};
  pipeline_status_t status = PIPELINE_OK;
  for (size_t i = 0; i < step->input_count && !status; i++) {
    const slot_t *head = step->inputs[i];
    if (head->example.rank < 0 || !detector.frame.width) return PIPELINE_OK;
    status = add_head(&detector, head->dtype, &head->example, NULL, loader->error);
  }
  if (!status) status = settings->decode(&detector, loader->error);
  return tree_locate(tree_get(tree, "from"), status, loader->error);
}

pipeline_status_t detector_load_labels(loader_t *loader, step_t *step, const tree_t *labels) {
  const pipeline_status_t status = load_labels(loader, step, labels);
  if (status != PIPELINE_OK) return status;
  step->outputs[DETECTED_LABEL].choices = step->words.at;
  return step->words.count ? PIPELINE_OK : tree_error(labels, loader->error, "there are no labels");
}

pipeline_status_t detector_prepare_labelled(loader_t *loader, step_t *step, const tree_t *tree,
                                            const tree_t *labels) {
  const pipeline_status_t status = detector_load_labels(loader, step, labels);
  return status ? status : detector_prepare(loader, step, tree);
}

static pipeline_status_t add_item(const step_call_t *call, const detector_t *detector,
                                  const candidate_t *candidate, pipeline_error_t *error) {
  cell_t *out = NULL;
  pipeline_status_t status = step_add_item(call, &out, error);
  if (status != PIPELINE_OK) return status;
  out[DETECTED_QUAD] = (cell_t){KIND_QUAD, .quad = quad_of(detector, candidate)};
  out[DETECTED_SCORE] = number_cell(candidate->rank.score);
  if (call->step->words.at) {
    out[DETECTED_LABEL] = text_cell(call->step->words.at[candidate->class_index]);
    out[DETECTED_INDEX] = number_cell(candidate->class_index);
  }
  if (!candidate->landmarks.first) return PIPELINE_OK;
  point_t *points = arena_zeroed(&call->request->arena, detector->landmark_count, sizeof *points);
  if (!points) return error_no_memory(error);
  place_landmarks(detector, candidate, points);
  out[call->step->words.at ? DETECTED_LANDMARKS : DETECTED_FACE_LANDMARKS] =
      (cell_t){KIND_POINTS, .points = {points, detector->landmark_count}};
  return PIPELINE_OK;
}

static fields_t visibility_of(const candidate_t *candidate) {
  return (fields_t){fields_from(candidate->landmarks, 2).first, 3 * candidate->landmarks.step};
}

static fields_t mask_weights_of(const candidate_t *candidate) {
  return candidate->mask_weights;
}

/* Gives each of the last `count` items of the set a tensor of `length` numbers, if it is read. */
static pipeline_status_t add_tensors(const detector_t *detector, size_t count, int port,
                                     int32_t length, fields_t (*numbers_of)(const candidate_t *),
                                     pipeline_error_t *error) {
  request_t *request = detector->call->request;
  const slot_t *slot = &detector->step->outputs[port];
  if (!count || !request_use(request, slot)->read) return PIPELINE_OK;
  float *numbers = arena_take(&request->arena, count * length * sizeof *numbers);
  if (!numbers) return error_no_memory(error);
  for (size_t k = 0; k < count; k++) {
    const fields_t own = numbers_of(&detector->candidates[k]);
    for (int32_t i = 0; i < length; i++) numbers[k * length + i] = (float)field(own, i);
  }
  tensor_cell_t all = {DTYPE_F32, {2, {(int32_t)count, length}}, .host = numbers};
  pipeline_status_t status = host_tensor_upload(request->seat, &all, error);
  const size_t first = request->sets[slot->scope->index].count - count;
  for (size_t k = 0; k < count && !status; k++) {
    const tensor_cell_t row = {
        DTYPE_F32, {1, {length}}, (const float *)all.device + k * length, numbers + k * length};
    status =
        tensor_store(request, &row, request_cell(request, slot, slot->scope, first + k), error);
  }
  return status;
}

pipeline_status_t detector_finish(detector_t *detector, pipeline_status_t status,
                                  pipeline_error_t *error) {
  const detector_settings_t *settings = detector->settings;
  const size_t count = min_int(detector->count, settings->max_boxes);
  if (!status && detector->out_of_memory) status = error_no_memory(error);
  sort_by_score(detector->candidates, detector->count, sizeof(candidate_t));
  step_note_cut_short(detector->call, detector->count > count);
  for (size_t i = 0; i < count && !status; i++) {
    status = add_item(detector->call, detector, &detector->candidates[i], error);
  }
  if (!status && detector->has_visibility) {
    status = add_tensors(detector, count, DETECTED_VISIBILITY, detector->landmark_count,
                         visibility_of, error);
  }
  if (!status && detector->mask_weight_count) {
    status = add_tensors(detector, count, DETECTED_MASK_WEIGHTS, detector->mask_weight_count,
                         mask_weights_of, error);
  }
  memory_free(detector->candidates);
  return status;
}

pipeline_status_t detector_run(const step_call_t *call, pipeline_error_t *error) {
  const detector_settings_t *settings = call->settings;
  detector_t detector = {call->step, settings, call->in[0]->tensor->frame, .call = call};
  pipeline_status_t status = frame_expect(&detector.frame, error);
  for (size_t i = 0; i < call->step->input_count && !status; i++) {
    const tensor_cell_t *head = call->in[i]->tensor;
    status = add_head(&detector, head->dtype, &head->shape,
                      call->step->on_device ? NULL : head->host, error);
  }
  if (!status) status = settings->decode(&detector, error);
  return detector_finish(&detector, status, error);
}
