/* YOLOX, as it is published. Its table has a row for each cell of each stride's grid: the centre's
 * offset from the cell's corner and the logarithm of the size, both in strides, then an objectness
 * and a score for each class.
 *
 * The scores are most of the table, and only each row's best matters. So the step reads the table
 * on the device, and fetches seven numbers for each row, which for COCO is a twelfth of it. */
#include "pipeline/run/tensors.h"
#include "pipeline/steps/detect/yolo.h"

enum { LEADING_FIELDS = BOX_FIELDS + 1, BEST_FIELDS = 2 };

typedef struct digest {
  yolo_table_t leading; /* Each row's box and objectness. */
  const float *best;    /* Each row's best class, as KERNEL_ARGMAX gives it. */
} digest_t;

/* The digest lasts as long as `arena` and the seat's edges do. */
static pipeline_status_t fetch_digest(const detector_t *detector, size_t head, arena_t *arena,
                                      digest_t *out, pipeline_error_t *error) {
  seat_t *seat = detector->call->request->seat;
  const int32_t rows = (int32_t)detector->heads[head].rows;
  const int32_t fields = detector->heads[head].columns;
  view_t table;
  view_t both;
  pipeline_status_t status = tensor_view(seat, detector->call->in[head]->tensor, &table, error);
  if (!status) {
    status = view_claim(seat, DTYPE_F32, &(shape_t){2, {rows, LEADING_FIELDS + BEST_FIELDS}}, &both,
                        error);
  }
  if (status != PIPELINE_OK) return status;
  const view_t best = view_dense(both.data, DTYPE_F32, &(shape_t){2, {rows, BEST_FIELDS}});
  const view_t leading = view_dense((float *)both.data + (size_t)rows * BEST_FIELDS, DTYPE_F32,
                                    &(shape_t){2, {rows, LEADING_FIELDS}});
  const view_t scores = {(float *)table.data + LEADING_FIELDS,
                         DTYPE_F32,
                         {2, {rows, fields - LEADING_FIELDS}},
                         {fields, 1}};
  tensor_cell_t fetched = {DTYPE_F32, both.shape, both.data};
  status = kernel_launch(&seat->launcher, &(kernel_t){KERNEL_ARGMAX, .out = best, .in = {scores}},
                         error);
  if (!status) {
    status = view_copy(seat, &leading, &(view_t){table.data, DTYPE_F32, leading.shape, {fields, 1}},
                       error);
  }
  if (!status) status = tensors_fetch(seat, arena, (tensor_cell_t *[]){&fetched}, 1, error);
  if (status != PIPELINE_OK) return status;
  const float *numbers = fetched.host;
  *out = (digest_t){
      {head, rows, LEADING_FIELDS, numbers + (size_t)rows * BEST_FIELDS, LEADING_FIELDS, 1},
      numbers};
  return PIPELINE_OK;
}

/* The grid's cells are the rows from `first` on. */
static void offer_grid(detector_t *detector, const digest_t *digest, const grid_t *grid,
                       int64_t first, survey_t *survey) {
  for (int64_t cell = 0; cell < grid->cells; cell++) {
    const fields_t row = yolo_row(&digest->leading, first + cell);
    const float *best = digest->best + (first + cell) * BEST_FIELDS;
    const double score = field(row, BOX_FIELDS) * best[ARGMAX_VALUE];
    if (!detector_wants(detector, score)) continue;
    survey_note(survey, row, score);
    const point_t origin = grid_origin(grid, cell);
    const point_t centre = {origin.x + field(row, 0) * grid->stride,
                            origin.y + field(row, 1) * grid->stride};
    const box_t box =
        box_around(centre, exp(field(row, 2)) * grid->stride, exp(field(row, 3)) * grid->stride);
    detector_offer(detector, score, (candidate_t){.box = box, (int32_t)best[ARGMAX_POSITION]});
  }
}

static pipeline_status_t offer_rows(detector_t *detector, const digest_t *digest,
                                    pipeline_error_t *error) {
  const numbers_t *strides = &((const yolo_settings_t *)detector->settings)->strides;
  const yolo_table_t *table = &digest->leading;
  survey_t survey = {0};
  for (int64_t i = 0; i < table->rows; i += survey_spacing(table->rows)) {
    survey_note(&survey, yolo_row(table, i), field(yolo_row(table, i), BOX_FIELDS));
  }
  int64_t first = 0;
  for (size_t level = 0; level < strides->count; level++) {
    const grid_t grid = detector_grid(detector, strides->at[level]);
    offer_grid(detector, digest, &grid, first, &survey);
    first += grid.cells;
  }
  return yolo_check_numbers(detector, table, &survey, error);
}

pipeline_status_t yolox_decode(detector_t *detector, pipeline_error_t *error) {
  const int64_t cells =
      detector_cells(detector, &((const yolo_settings_t *)detector->settings)->strides);
  const int32_t classes = detector_class_count(detector);
  for (size_t i = 0; i < detector->head_count; i++) {
    const head_t *head = &detector->heads[i];
    if (head->rows != cells || head->columns != LEADING_FIELDS + classes) continue;
    if (detector->checks_only) return PIPELINE_OK;
    arena_t arena = {0};
    digest_t digest;
    pipeline_status_t status = fetch_digest(detector, i, &arena, &digest, error);
    if (!status) status = offer_rows(detector, &digest, error);
    arena_clear(&arena);
    return status;
  }
  (void)detector_refuse(detector, error,
                        "1x%lldx%d for 'layout: yolox', its 'strides' and its %d labels",
                        (long long)cells, LEADING_FIELDS + classes, classes);
  yolo_suggest_layout(detector, error);
  return PIPELINE_BAD_CONFIG;
}
