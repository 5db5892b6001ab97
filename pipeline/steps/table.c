#include "base/memory.h"
#include "pipeline/steps/step.h"

extern const step_type_t align_step, classify_step, crop_step, ctc_decode_step, db_boxes_step,
    filter_step, l2_normalize_step, make_tensor_step, nms_step, reduce_step, retinaface_boxes_step,
    rotate_step, scale_step, scrfd_boxes_step, slice_step, softmax_step, tile_step, to_number_step,
    to_pixels_step, to_tensor_step, yolo_boxes_step, yunet_boxes_step;

static const step_type_t *const built_in[] = {
    &align_step,     &classify_step,         &crop_step,        &ctc_decode_step, &db_boxes_step,
    &filter_step,    &l2_normalize_step,     &make_tensor_step, &match_step,      &nms_step,
    &reduce_step,    &retinaface_boxes_step, &rotate_step,      &scale_step,      &scrfd_boxes_step,
    &slice_step,     &softmax_step,          &tile_step,        &to_number_step,  &to_pixels_step,
    &to_tensor_step, &yolo_boxes_step,       &yunet_boxes_step,
};

static struct {
  pthread_mutex_t lock;
  const step_type_t **types;
  size_t count;
  size_t capacity;
} added = {PTHREAD_MUTEX_INITIALIZER};

/* The caller holds the lock. */
static const step_type_t *type_at(size_t index) {
  if (index < COUNT_OF(built_in)) return built_in[index];
  index -= COUNT_OF(built_in);
  return index < added.count ? added.types[index] : NULL;
}

/* Likewise. */
static const step_type_t *find(const char *name, suggestion_t *suggestion) {
  const step_type_t *type;
  for (size_t i = 0; (type = type_at(i)); i++) {
    if (strcmp(type->name, name) == 0) return type;
    if (suggestion) suggestion_offer(suggestion, type->name);
  }
  return NULL;
}

const step_type_t *step_type_find(const char *name, suggestion_t *suggestion) {
  pthread_mutex_lock(&added.lock);
  const step_type_t *type = find(name, suggestion);
  pthread_mutex_unlock(&added.lock);
  return type;
}

const step_type_t *step_type_at(size_t index) {
  pthread_mutex_lock(&added.lock);
  const step_type_t *type = type_at(index);
  pthread_mutex_unlock(&added.lock);
  return type;
}

pipeline_status_t step_type_add(const step_type_t *type, pipeline_error_t *error) {
  pipeline_status_t status = PIPELINE_OK;
  pthread_mutex_lock(&added.lock);
  if (find(type->name, NULL)) {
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
