/* Greedy CTC decoding. Only each position's argmax comes to the host: a model gives just that, and
 * for any other tensor this step has the device find it. */
#include "pipeline/definition/text_lines.h"
#include "pipeline/run/tensors.h"
#include "pipeline/steps/model/model.h"
#include "pipeline/steps/step.h"
#include "pipeline/steps/text/alphabet.h"
#include "pipeline/steps/text/bidi.h"

/* The step has the first two as outputs, and each character all three. */
enum { TEXT, SCORE, QUAD };

typedef struct settings {
  const tree_t *alphabet;
  int blank;
  bool logits;
  int direction;
  bool trim;
} settings_t;

/* What KERNEL_ARGMAX gave for each position. */
typedef struct positions {
  const float *fields;
  int32_t
      /* The fields to a position. A model that ends in a softmax gives no ARGMAX_PROBABILITY. */
      width;
  int32_t count;
  int32_t classes;
} positions_t;

static float field_at(const positions_t *positions, int32_t at, int field) {
  return positions->fields[(size_t)at * positions->width + field];
}

/* Probabilities lie from 0 to 1. The least of a position's values is not known here, but if none is
 * negative, then the mean of their exponentials is at least 1. A position with NaN has no say. */
static bool can_be_probabilities(const positions_t *positions) {
  const float rounding = 0.01f;
  for (int32_t at = 0; at < positions->count; at++) {
    const float best = field_at(positions, at, ARGMAX_VALUE);
    const float mean_exponential =
        expf(best) / (field_at(positions, at, ARGMAX_PROBABILITY) * (float)positions->classes);
    if (isfinite(best) && (best < 0 || best > 1 + rounding || mean_exponential < 1 - rounding)) {
      return false;
    }
  }
  return true;
}

/* Merges repeats and drops blanks. `out` has room for a character at each position. */
static size_t collapse(const alphabet_t *alphabet, const positions_t *positions, int score_field,
                       character_t *out) {
  size_t found = 0;
  for (int32_t first = 0, end = 0; first < positions->count; first = end) {
    const float index = field_at(positions, end++, ARGMAX_POSITION);
    while (end < positions->count && field_at(positions, end, ARGMAX_POSITION) == index) end++;
    const char *entry = alphabet_entry(alphabet, (int32_t)index);
    if (!entry) continue;
    const float score = clip_float(field_at(positions, first, score_field), 0, 1);
    out[found++] = (character_t){entry, score, first, end};
  }
  return found;
}

static pipeline_status_t read_line(const step_call_t *call, const positions_t *positions,
                                   characters_t *line, pipeline_error_t *error) {
  const settings_t *settings = call->settings;
  arena_t *arena = &call->request->arena;
  alphabet_t alphabet;
  pipeline_status_t status =
      alphabet_fit(&call->step->words, settings->blank, positions->classes, &alphabet, error);
  if (status != PIPELINE_OK) return status;
  const bool logits =
      positions->width == ARGMAX_FIELDS && (settings->logits || !can_be_probabilities(positions));
  const int score_field = logits ? ARGMAX_PROBABILITY : ARGMAX_VALUE;
  line->at = arena_take(arena, (positions->count + (size_t)1) * sizeof *line->at);
  if (!line->at) return error_no_memory(error);
  line->count = collapse(&alphabet, positions, score_field, line->at);
  if (characters_are_white(line)) line->count = 0;
  if (settings->direction == TEXT_RIGHT_TO_LEFT) status = bidi_to_logical(line, arena, error);
  if (!status && settings->trim && !characters_trim(line, arena)) status = error_no_memory(error);
  return status;
}

/* Positions divide the model's input evenly. */
static pipeline_status_t add_characters(const step_call_t *call, const characters_t *line,
                                        const frame_t *frame, int32_t positions,
                                        pipeline_error_t *error) {
  for (const character_t *character = line->at; character < line->at + line->count; character++) {
    cell_t *out = NULL;
    pipeline_status_t status = step_add_item(call, &out, error);
    if (status != PIPELINE_OK) return status;
    out[TEXT] = text_cell(character->text);
    out[SCORE] = number_cell(character->score);
    if (!frame->view.pixels) continue;
    const double pitch = (double)frame->width / positions;
    box_t box = frame->content;
    box.left = fmin(fmax(character->first * pitch, box.left), box.right);
    box.right = fmin(fmax(character->end * pitch, box.left), box.right);
    out[QUAD] = (cell_t){KIND_QUAD, .quad = frame_quad(frame, box)};
  }
  return PIPELINE_OK;
}

/* `best` is the batch's tensor `k` in the form OUTPUT_ARGMAX, on the host. */
static pipeline_status_t decode(const step_batch_t *batch, size_t k, const tensor_cell_t *best,
                                pipeline_error_t *error) {
  const step_call_t call = {batch->request, batch->step, batch->settings, batch->items[k],
                            .out = step_batch_outputs(batch, k)};
  const int last = best->shape.rank - 1;
  const positions_t positions = {best->host, best->shape.dims[last],
                                 (int32_t)shape_span(&best->shape, 0, last), best->classes};
  characters_t line;
  pipeline_status_t status = read_line(&call, &positions, &line, error);
  if (status != PIPELINE_OK) return status;
  const char *text = characters_text(&line, &batch->request->arena);
  if (!text) return error_no_memory(error);
  call.out[TEXT] = text_cell(text);
  call.out[SCORE] = number_cell(characters_score(&line));
  if (!step_items_are_needed(&call)) return PIPELINE_OK;
  return add_characters(&call, &line, &best->frame, positions.count, error);
}

static pipeline_status_t check_shape(const step_t *step, const shape_t *shape,
                                     pipeline_error_t *error) {
  const settings_t *settings = step->settings;
  alphabet_t alphabet;
  if (shape->rank && shape->dims[shape->rank - 1]) {
    return alphabet_fit(&step->words, settings->blank, shape->dims[shape->rank - 1], &alphabet,
                        error);
  }
  return error_set(error, PIPELINE_BAD_CONFIG, "the tensor is %s, which has no axis of classes",
                   shape_text(shape).text);
}

/* Has the device bring `*count` tensors, from `first` on, into the form OUTPUT_ARGMAX. */
static pipeline_status_t find_argmax(const step_batch_t *batch, size_t first, size_t *count,
                                     tensor_cell_t *best, pipeline_error_t *error) {
  view_t scores;
  pipeline_status_t status = step_batch_stack(batch, first, count, &scores, error);
  if (!status) status = check_shape(batch->step, &scores.shape, error);
  if (status != PIPELINE_OK) return status;
  const int32_t classes = scores.shape.dims[scores.shape.rank - 1];
  const int32_t positions = (int32_t)(shape_elements(&scores.shape) / classes);
  const view_t rows =
      view_dense(scores.data, scores.dtype, &(shape_t){2, {(int32_t)*count * positions, classes}});
  view_t out;
  status = view_argmax(batch->request->seat, &rows, &out, error);
  for (size_t k = 0; k < *count && !status; k++) {
    const view_t own = view_rows(&out, (int32_t)k * positions, positions);
    best[first + k] = (tensor_cell_t){DTYPE_F32, own.shape, own.data,
                                      .frame = step_batch_input(batch, 0, first + k)->tensor->frame,
                                      .classes = classes};
  }
  return status;
}

static pipeline_status_t decode_whole_tensors(const step_batch_t *batch, pipeline_error_t *error) {
  request_t *request = batch->request;
  tensor_cell_t best[CHUNK_ITEMS];
  tensor_cell_t *wanted[CHUNK_ITEMS];
  pipeline_status_t status = PIPELINE_OK;
  for (size_t first = 0, count = 0; first < batch->count && !status; first += count) {
    status = find_argmax(batch, first, &count, best, error);
  }
  for (size_t k = 0; k < batch->count; k++) wanted[k] = &best[k];
  if (!status) status = tensors_fetch(request->seat, &request->arena, wanted, batch->count, error);
  for (size_t k = 0; k < batch->count && !status; k++) status = decode(batch, k, &best[k], error);
  return status;
}

static pipeline_status_t run_batch(const step_batch_t *batch, pipeline_error_t *error) {
  if (batch->step->on_device) return decode_whole_tensors(batch, error);
  pipeline_status_t status = PIPELINE_OK;
  for (size_t k = 0; k < batch->count && !status; k++) {
    status = decode(batch, k, step_batch_input(batch, 0, k)->tensor, error);
  }
  return status;
}

static pipeline_status_t configure(const step_t *step, void *own, const tree_t *tree,
                                   pipeline_error_t *error) {
  (void)step;
  const settings_t *settings = own;
  if (settings->direction != TEXT_RIGHT_TO_LEFT) return PIPELINE_OK;
  return tree_locate(tree_get(tree, "direction"), bidi_open(error), error);
}

static pipeline_status_t prepare(loader_t *loader, step_t *step, const tree_t *tree) {
  const settings_t *settings = step->settings;
  const shape_t *example = &step->inputs[0]->example;
  slot_t *argmax = model_step_argmax(loader, step->inputs[0]);
  step->on_device = !argmax;
  if (argmax) step->inputs[0] = argmax;
  pipeline_status_t status = load_words(loader, step, settings->alphabet);
  if (status != PIPELINE_OK) return status;
  const tree_t *blank = tree_get(tree, "blank");
  status = alphabet_check_blank(&step->words, settings->blank, loader->error);
  if (status) return tree_locate(blank ? blank : settings->alphabet, status, loader->error);
  if (example->rank < 0) return PIPELINE_OK;
  return tree_locate(settings->alphabet, check_shape(step, example, loader->error), loader->error);
}

static const param_t params[] = {
    {PARAM(settings_t, alphabet, PARAM_TREE), .required = true, .fixed = true},
    {PARAM(settings_t, blank, PARAM_CHOICE), .choices = blank_place_names, .fixed = true},
    {PARAM(settings_t, logits, PARAM_FLAG)},
    {PARAM(settings_t, direction, PARAM_CHOICE), .choices = direction_names},
    {PARAM(settings_t, trim, PARAM_FLAG)},
    {0},
};

const step_type_t ctc_decode_step = {
    .name = "ctc_decode",
    .inputs = {{"scores", KIND_TENSOR}},
    .outputs = {{"text", KIND_TEXT},
                {"score", KIND_NUMBER},
                {"character", KIND_TEXT},
                {"character_score", KIND_NUMBER},
                {"character_quad", KIND_QUAD}},
    .makes_set = true,
    .own_outputs = 2,
    .params = params,
    .defaults = &(const settings_t){.blank = BLANK_UNSTATED},
    .settings_size = sizeof(settings_t),
    .configure = configure,
    .prepare = prepare,
    .run_batch = run_batch,
};
