#include "pipeline/steps/table.h"

#include "base/memory.h"
#include "pipeline/steps/model/model.h"

extern const step_type_t align_step, assign_step, classify_step, crop_step, ctc_decode_step,
    db_boxes_step, filter_step, join_step, l2_normalize_step, make_tensor_step, nms_step,
    orient_step, picodet_boxes_step, reduce_step, retinaface_boxes_step, rotate_step, scale_step,
    scrfd_boxes_step, slice_step, softmax_step, tile_step, to_number_step, to_pixels_step,
    to_tensor_step, yolo_boxes_step, yunet_boxes_step;
extern const step_type_t detr_boxes_step, instance_mask_step, masked_mean_step, nanodet_boxes_step,
    plain_boxes_step, semantic_mask_step;

/* The built-in steps whose names no program can register. */
static const step_type_t *const original[] = {
    &align_step,
    &classify_step,
    &crop_step,
    &ctc_decode_step,
    &db_boxes_step,
    &filter_step,
    &l2_normalize_step,
    &match_step,
    &nms_step,
    &reduce_step,
    &retinaface_boxes_step,
    &rotate_step,
    &scale_step,
    &scrfd_boxes_step,
    &slice_step,
    &softmax_step,
    &tile_step,
    &to_number_step,
    &to_pixels_step,
    &to_tensor_step,
    &yolo_boxes_step,
    &yunet_boxes_step,
};

/* The built-in steps that give way to a program's own step of the same name, so that adding one
 * breaks no program. */
// clang-format off
static const step_type_t *const later[] = {
    &assign_step,
    &detr_boxes_step,
    &instance_mask_step,
    &join_step,
    &make_tensor_step,
    &masked_mean_step,
    &nanodet_boxes_step,
    &orient_step,
    &picodet_boxes_step,
    &plain_boxes_step,
    &semantic_mask_step,
};
// clang-format on

static struct {
  pthread_mutex_t lock;
  const step_type_t **types;
  size_t count;
  size_t capacity;
} added = {PTHREAD_MUTEX_INITIALIZER};

/* Whether a step in `original`, or a registered one, has the name. The caller holds the lock. */
static bool is_taken(const char *name) {
  for (size_t i = 0; i < COUNT_OF(original); i++) {
    if (strcmp(original[i]->name, name) == 0) return true;
  }
  for (size_t i = 0; i < added.count; i++) {
    if (strcmp(added.types[i]->name, name) == 0) return true;
  }
  return false;
}

/* The caller holds the lock. */
static const step_type_t *type_at(size_t index) {
  if (index < COUNT_OF(original)) return original[index];
  index -= COUNT_OF(original);
  for (size_t i = 0; i < COUNT_OF(later); i++) {
    if (!is_taken(later[i]->name) && index-- == 0) return later[i];
  }
  return index < added.count ? added.types[index] : NULL;
}

static const step_type_t *find_type(const char *name, suggestion_t *suggestion) {
  const step_type_t *type;
  pthread_mutex_lock(&added.lock);
  for (size_t i = 0; (type = type_at(i)) && strcmp(type->name, name) != 0; i++) {
    if (suggestion) suggestion_offer(suggestion, type->name);
  }
  pthread_mutex_unlock(&added.lock);
  return type;
}

const step_table_t all_steps = {.model = &model_step, .find = find_type};

const step_type_t *step_type_at(size_t index) {
  pthread_mutex_lock(&added.lock);
  const step_type_t *type = type_at(index);
  pthread_mutex_unlock(&added.lock);
  return type;
}

pipeline_status_t step_type_add(const step_type_t *type, pipeline_error_t *error) {
  pipeline_status_t status = PIPELINE_OK;
  pthread_mutex_lock(&added.lock);
  if (is_taken(type->name)) {
    status = error_set(error, PIPELINE_BAD_INPUT, "that name is taken");
  } else if (memory_reserve(&added.types, &added.capacity, added.count + 1,
                            sizeof(step_type_t *))) {
    added.types[added.count++] = type;
  } else {
    status = error_no_memory(error);
  }
  pthread_mutex_unlock(&added.lock);
  return status;
}
