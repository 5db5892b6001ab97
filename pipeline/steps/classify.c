/* The class with the highest score, and a set of the best few. Several rows, as from several
 * windows, are averaged first. */
#include "base/memory.h"
#include "pipeline/steps/ranking.h"

/* The step has these outputs, and so has each item of its set. */
enum { LABEL, SCORE, INDEX, CLASS_PORTS };

typedef struct settings {
  const tree_t *labels;
  int top;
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
  pipeline_status_t status = load_labels(loader, step, settings->labels);
  step->outputs[LABEL].choices = step->outputs[CLASS_PORTS + LABEL].choices = step->words.at;
  if (status != PIPELINE_OK || scores->example.rank < 0) return status;
  status = check_scores(&step->words, scores->dtype, &scores->example, loader->error);
  return tree_locate(settings->labels, status, loader->error);
}

static size_t row_count(const words_t *words, const tensor_cell_t *tensor) {
  return shape_elements(&tensor->shape) / words->count;
}

static void put_class(const words_t *words, ranked_t class, cell_t *out) {
  out[LABEL] = text_cell(words->at[class.index]);
  out[SCORE] = number_cell(class.score);
  out[INDEX] = number_cell((double)class.index);
}

/* Gives the best class as the step's own outputs, and the best few as its items. */
static pipeline_status_t rank_classes(const step_call_t *call, pipeline_error_t *error) {
  const words_t *words = &call->step->words;
  const tensor_cell_t *tensor = call->in[0]->tensor;
  ranked_t *classes = memory_zeroed(words->count, sizeof *classes);
  if (!classes) return error_no_memory(error);
  for (size_t i = 0; i < words->count; i++) {
    classes[i] = (ranked_t){mean_score(tensor->host, row_count(words, tensor), words->count, i), i};
  }
  sort_by_score(classes, words->count, sizeof *classes);
  put_class(words, classes[0], call->out);
  pipeline_status_t status = PIPELINE_OK;
  for (int64_t i = 0;
       i < min_int(words->count, ((const settings_t *)call->settings)->top) && !status; i++) {
    cell_t *out = NULL;
    status = step_add_item(call, &out, error);
    if (status == PIPELINE_OK) put_class(words, classes[i], out);
  }
  memory_free(classes);
  return status;
}

static bool restate_when(const step_t *step, const condition_t *condition,
                         const tensor_cell_t *input, class_test_t *out) {
  const words_t *words = &step->words;
  if (!input->device || check_scores(words, input->dtype, &input->shape, NULL) != PIPELINE_OK ||
      words->count > TESTED_CLASSES || row_count(words, input) > TESTED_ROWS) {
    return false;
  }
  *out = (class_test_t){input->device,
                        -INFINITY,
                        INFINITY,
                        UINT32_MAX,
                        (uint8_t)words->count,
                        (uint8_t)row_count(words, input)};
  for (const test_t *test = condition->tests; test < condition->tests + condition->count; test++) {
    const size_t port = test->slot - step->outputs;
    if (port == SCORE) {
      out->bounded = true;
      out->low = fmax(out->low, test->low);
      out->high = fmin(out->high, test->high);
    }
    for (size_t index = 0; index < words->count && port != SCORE; index++) {
      cell_t cells[CLASS_PORTS];
      put_class(words, (ranked_t){0, index}, cells);
      if (port >= CLASS_PORTS) return false;
      if (!test_passes(test, &cells[port])) out->passing &= ~(1U << index);
    }
  }
  return true;
}

static pipeline_status_t run(const step_call_t *call, pipeline_error_t *error) {
  const words_t *words = &call->step->words;
  const tensor_cell_t *tensor = call->in[0]->tensor;
  pipeline_status_t status = check_scores(words, tensor->dtype, &tensor->shape, error);
  if (status != PIPELINE_OK) return status;
  if (step_items_are_needed(call)) return rank_classes(call, error);
  ranked_t best;
  best.index = top_class(tensor->host, row_count(words, tensor), words->count, &best.score);
  put_class(words, best, call->out);
  return PIPELINE_OK;
}

static const param_t params[] = {
    {PARAM(settings_t, labels, PARAM_TREE), .required = true, .fixed = true},
    {PARAM(settings_t, top, PARAM_INTEGER), 1, ITEM_LIMIT},
    {0},
};

const step_type_t classify_step = {
    .name = "classify",
    .inputs = {{"scores", KIND_TENSOR}},
    .outputs = {{"label", KIND_TEXT},
                {"score", KIND_NUMBER},
                {"index", KIND_NUMBER},
                {"top_label", KIND_TEXT},
                {"top_score", KIND_NUMBER},
                {"top_index", KIND_NUMBER}},
    .makes_set = true,
    .own_outputs = CLASS_PORTS,
    .params = params,
    .defaults = &(const settings_t){.top = 5},
    .settings_size = sizeof(settings_t),
    .prepare = prepare,
    .deferred_when = restate_when,
    .run = run,
};
