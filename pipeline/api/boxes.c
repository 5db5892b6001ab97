#include "pipeline/api/boxes.h"

#include "base/dtype.h"
#include "base/numbers.h"
#include "kernels/shared/element.h"
#include "pipeline/api/arguments.h"

enum { SIDES = 4, SIDES_AND_SCORE = 5, CORNERS = 8 };

pipeline_status_t boxes_check(const pipeline_input_t *input, shape_t *shape,
                              pipeline_error_t *error) {
  static const shape_t forms[] = {
      {2, {-1, SIDES}}, {2, {-1, SIDES_AND_SCORE}}, {3, {-1, 4, 2}}, {1, {0}}};
  if (input->kind != PIPELINE_INPUT_TENSOR || input->memory != PIPELINE_MEMORY_HOST ||
      input->dtype == PIPELINE_BOOL || !dtype_exists(input->dtype)) {
    return error_set(error, PIPELINE_BAD_INPUT,
                     "input '%s' takes boxes, as a tensor of numbers on the host", input->name);
  }
  pipeline_status_t status =
      read_tensor_input(input, (dtype_t)input->dtype, &(shape_t){-1}, shape, error);
  if (status != PIPELINE_OK) return status;
  if (shape->dims[0] > ITEM_LIMIT) {
    return error_set(error, PIPELINE_BAD_INPUT, "input '%s' has %d boxes, but the limit is %d",
                     input->name, shape->dims[0], ITEM_LIMIT);
  }
  for (size_t i = 0; i < COUNT_OF(forms); i++) {
    if (shape_matches(&forms[i], shape)) return PIPELINE_OK;
  }
  return error_set(error, PIPELINE_BAD_INPUT,
                   "input '%s' is %s, but boxes are Nx4 (left, top, right, bottom), Nx5 (then a "
                   "score) or Nx4x2 (corners)",
                   input->name, shape_text(shape).text);
}

/* Makes a quad from a box's `count` numbers. False if they do not describe a box. */
static bool read_numbers(const double *numbers, int count, quadrangle_t *quad) {
  const box_t box = {numbers[0], numbers[1], numbers[2], numbers[3]};
  *quad = box_corners(box);
  if (count == CORNERS) memcpy(quad->corners, numbers, sizeof quad->corners);
  return points_are_sane(quad->corners, 4) &&
         (count == CORNERS || (box.right >= box.left && box.bottom >= box.top));
}

pipeline_status_t boxes_enter(request_t *request, const scope_t *set, const pipeline_input_t *input,
                              const shape_t *shape, pipeline_error_t *error) {
  const int count = (int)shape_span(shape, 1, shape->rank);
  for (int32_t box = 0; box < shape->dims[0]; box++) {
    double numbers[CORNERS] = {[SIDES] = 1};
    for (int i = 0; i < count; i++) {
      numbers[i] = load_float(input->data, (dtype_t)input->dtype, box * count + i);
    }
    quadrangle_t quad;
    if (!read_numbers(numbers, count, &quad)) {
      return error_set(error, PIPELINE_BAD_INPUT,
                       "box %d of input '%s' starts %g, %g, %g, %g, but it must be finite pixels, "
                       "and its sides come as left, top, right, bottom",
                       box, input->name, numbers[0], numbers[1], numbers[2], numbers[3]);
    }
    cell_t *row = NULL;
    pipeline_status_t status = request_add_item(request, set, 0, &row, error);
    if (status != PIPELINE_OK) return status;
    row[BOX_QUAD] = (cell_t){KIND_QUAD, .quad = quad};
    row[BOX_SCORE] = number_cell(count == CORNERS ? 1 : numbers[SIDES]);
    row[BOX_INDEX] = number_cell(box);
  }
  return PIPELINE_OK;
}
