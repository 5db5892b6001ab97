#include "pipeline/steps/detect/detector.h"

#include "base/memory.h"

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

static void place_landmarks(const detector_t *detector, const candidate_t *candidate,
                            point_t *out) {
  const float *numbers = candidate->landmarks;
  for (int32_t i = 0; i < detector->landmark_count; i++, numbers += 2) {
    out[i] = frame_point(&detector->frame,
                         (point_t){candidate->origin.x + numbers[0] * candidate->scale,
                                   candidate->origin.y + numbers[1] * candidate->scale});
  }
}

void detector_offer(detector_t *detector, double score, candidate_t candidate) {
  const detector_settings_t *settings = detector->settings;
  if (!points_are_sane(frame_quad(&detector->frame, candidate.box).corners, 4)) return;
  if (settings->clip) candidate.box = box_intersection(candidate.box, detector->frame.content);
  if (!box_has_area(candidate.box)) return;
  if (candidate.landmarks) {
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

pipeline_status_t detector_prepare_labelled(loader_t *loader, step_t *step, const tree_t *tree,
                                            const tree_t *labels) {
  pipeline_status_t status = load_labels(loader, step, labels);
  if (status != PIPELINE_OK) return status;
  if (!step->words.count) return tree_error(labels, loader->error, "there are no labels");
  step->outputs[DETECTED_LABEL].choices = step->words.at;
  return detector_prepare(loader, step, tree);
}

static pipeline_status_t add_item(const step_call_t *call, const detector_t *detector,
                                  const candidate_t *candidate, pipeline_error_t *error) {
  cell_t *out = NULL;
  pipeline_status_t status = step_add_item(call, &out, error);
  if (status != PIPELINE_OK) return status;
  out[DETECTED_QUAD] = (cell_t){KIND_QUAD, .quad = frame_quad(&detector->frame, candidate->box)};
  out[DETECTED_SCORE] = number_cell(candidate->rank.score);
  if (call->step->words.at) {
    out[DETECTED_LABEL] = text_cell(call->step->words.at[candidate->class_index]);
    out[DETECTED_INDEX] = number_cell(candidate->class_index);
  }
  if (!candidate->landmarks) return PIPELINE_OK;
  point_t *points = arena_zeroed(&call->request->arena, detector->landmark_count, sizeof *points);
  if (!points) return error_no_memory(error);
  place_landmarks(detector, candidate, points);
  out[DETECTED_LANDMARKS] = (cell_t){KIND_POINTS, .points = {points, detector->landmark_count}};
  return PIPELINE_OK;
}

pipeline_status_t detector_run(const step_call_t *call, pipeline_error_t *error) {
  const detector_settings_t *settings = call->settings;
  detector_t detector = {call->step, settings, call->in[0]->tensor->frame};
  pipeline_status_t status = frame_expect(&detector.frame, error);
  for (size_t i = 0; i < call->step->input_count && !status; i++) {
    const tensor_cell_t *head = call->in[i]->tensor;
    status = add_head(&detector, head->dtype, &head->shape, head->host, error);
  }
  if (!status) status = settings->decode(&detector, error);
  if (!status && detector.out_of_memory) status = error_no_memory(error);
  sort_by_score(detector.candidates, detector.count, sizeof(candidate_t));
  step_note_cut_short(call, detector.count > (size_t)settings->max_boxes);
  for (int64_t i = 0; i < min_int(detector.count, settings->max_boxes) && !status; i++) {
    status = add_item(call, &detector, &detector.candidates[i], error);
  }
  memory_free(detector.candidates);
  return status;
}
