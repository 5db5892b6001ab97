/* The class with the highest score. Several rows, as from several windows, are averaged first. */
#include "pipeline/steps/step.h"

enum { LABEL, SCORE, INDEX };

typedef struct settings {
  const tree_t *labels;
} settings_t;

static pipeline_status_t check_scores(const words_t *words, dtype_t dtype, const shape_t *shape,
                                      pipeline_error_t *error) {
  int first_class_axis = shape->rank > 1;
  if (dtype == DTYPE_F32 && shape_elements(shape) &&
      shape_span(shape, first_class_axis, shape->rank) == (int64_t)words->count) {
    return PIPELINE_OK;
  }
  return error_set(error, PIPELINE_BAD_CONFIG, "there are %zu labels, but the scores are %s %s",
                   words->count, dtype_name(dtype), shape_text(shape).text);
}

static pipeline_status_t prepare(loader_t *loader, step_t *step, const tree_t *tree) {
  (void)tree;
  const settings_t *settings = step->settings;
  const slot_t *scores = step->inputs[0];
  pipeline_status_t status = load_words(loader, step, settings->labels);
  /* A line of blanks is an entry only in an alphabet. */
  for (words_t *words = &step->words; !status && words->count; words->at[--words->count] = NULL) {
    const char *last = words->at[words->count - 1];
    if (!*last || last[strspn(last, " \t")]) break;
  }
  step->outputs[LABEL].choices = step->words.at;
  if (status != PIPELINE_OK || scores->example.rank < 0) return status;
  status = check_scores(&step->words, scores->dtype, &scores->example, loader->error);
  if (status != PIPELINE_OK) tree_locate_error(settings->labels, status, loader->error);
  return status;
}

static pipeline_status_t run(const step_call_t *call, pipeline_error_t *error) {
  const words_t *words = &call->step->words;
  const tensor_cell_t *tensor = call->in[0]->tensor;
  pipeline_status_t status = check_scores(words, tensor->dtype, &tensor->shape, error);
  if (status != PIPELINE_OK) return status;
  const float *scores = tensor->host;
  const size_t classes = words->count;
  const size_t rows = shape_elements(&tensor->shape) / classes;
  size_t best = 0;
  double best_sum = NAN;
  for (size_t index = 0; index < classes; index++) {
    double sum = 0;
    for (size_t row = 0; row < rows; row++) sum += scores[row * classes + index];
    if (index && !(sum > best_sum)) continue;
    best = index;
    best_sum = sum;
  }
  call->out[LABEL] = (cell_t){KIND_TEXT, .text = words->at[best]};
  call->out[SCORE] = (cell_t){KIND_NUMBER, .number = best_sum / (double)rows};
  call->out[INDEX] = (cell_t){KIND_NUMBER, .number = (double)best};
  return PIPELINE_OK;
}

const step_type_t classify_step = {
    .name = "classify",
    .inputs = {{"scores", KIND_TENSOR}},
    .outputs = {{"label", KIND_TEXT}, {"score", KIND_NUMBER}, {"index", KIND_NUMBER}},
    .params = (const param_t[]){{PARAM(settings_t, labels, PARAM_TREE), .required = true}, {0}},
    .defaults = &(const settings_t){0},
    .settings_size = sizeof(settings_t),
    .prepare = prepare,
    .run = run,
};
