/* Greedy CTC decoding. Class 0 is the blank, the alphabet follows, and one more class is a space.
 */
#include "pipeline/steps/characters.h"
#include "pipeline/steps/step.h"

/* The step has the first two as outputs, and each character all three. */
enum { TEXT, SCORE, QUAD };

typedef struct settings {
  const tree_t *alphabet;
  bool trim;
} settings_t;

/* What OUTPUT_BEST holds for each position. */
typedef struct best {
  float index;
  float score;
} best_t;

static pipeline_status_t check_classes(const words_t *words, int32_t classes,
                                       pipeline_error_t *error) {
  size_t count = words->count;
  if ((size_t)classes == count + 1 || (size_t)classes == count + 2) return PIPELINE_OK;
  const bool ends_blank = count && strchr(" \t", *words->at[count - 1]);
  return error_set(error, PIPELINE_BAD_CONFIG,
                   "the alphabet has %zu entries, but the model has %d classes, which calls for %d "
                   "(or %d, counting the space)%s",
                   count, classes, classes - 2, classes - 1,
                   ends_blank ? "; its last line has only blanks, and counts as the space" : "");
}

static pipeline_status_t prepare(loader_t *loader, step_t *step, const tree_t *tree) {
  (void)tree;
  const settings_t *settings = step->settings;
  const shape_t *example = &(step->inputs[0] - OUTPUT_BEST)->example;
  pipeline_status_t status = load_words(loader, step, settings->alphabet);
  if (status != PIPELINE_OK || example->rank < 1) return status;
  status = check_classes(&step->words, example->dims[example->rank - 1], loader->error);
  return tree_locate(settings->alphabet, status, loader->error);
}

/* Repeats are merged and blanks dropped. With `out` NULL it only counts. */
static size_t collapse(const words_t *words, const best_t *positions, int32_t count,
                       character_t *out) {
  size_t found = 0;
  for (int32_t first = 0, end = 0; first < count; first = end) {
    end++;
    while (end < count && positions[end].index == positions[first].index) end++;
    const size_t index = (size_t)positions[first].index;
    if (!index) continue;
    const char *entry = index <= words->count ? words->at[index - 1] : " ";
    if (out) out[found] = (character_t){entry, positions[first].score, first, end};
    found++;
  }
  return found;
}

/* Positions divide the model's input evenly. */
static pipeline_status_t add_characters(const step_call_t *call, const characters_t *line,
                                        int32_t positions, pipeline_error_t *error) {
  const frame_t *frame = &call->in[0]->tensor->frame;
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

static pipeline_status_t run(const step_call_t *call, pipeline_error_t *error) {
  const settings_t *settings = call->settings;
  const words_t *words = &call->step->words;
  const tensor_cell_t *tensor = call->in[0]->tensor;
  arena_t *arena = &call->request->arena;
  pipeline_status_t status = check_classes(words, tensor->classes, error);
  if (status != PIPELINE_OK) return status;
  const int32_t positions = (int32_t)(shape_elements(&tensor->shape) / 2);
  characters_t line = {.count = collapse(words, tensor->host, positions, NULL)};
  line.at = arena_zeroed(arena, line.count + 1, sizeof *line.at);
  if (!line.at) return error_no_memory(error);
  collapse(words, tensor->host, positions, line.at);
  if (characters_are_white(&line)) line.count = 0;
  if (settings->trim && !characters_trim(&line, arena)) return error_no_memory(error);
  const char *text = characters_text(&line, arena);
  if (!text) return error_no_memory(error);
  call->out[TEXT] = text_cell(text);
  call->out[SCORE] = number_cell(characters_score(&line));
  return step_items_are_needed(call) ? add_characters(call, &line, positions, error) : PIPELINE_OK;
}

const step_type_t ctc_decode_step = {
    .name = "ctc_decode",
    .inputs = {{"scores", KIND_TENSOR, .takes_best = true}},
    .outputs = {{"text", KIND_TEXT},
                {"score", KIND_NUMBER},
                {"character", KIND_TEXT},
                {"character_score", KIND_NUMBER},
                {"character_quad", KIND_QUAD}},
    .makes_set = true,
    .own_outputs = 2,
    .params = (const param_t[]){{PARAM(settings_t, alphabet, PARAM_TREE), .required = true,
                                 .fixed = true},
                                {PARAM(settings_t, trim, PARAM_FLAG)},
                                {0}},
    .defaults = &(const settings_t){0},
    .settings_size = sizeof(settings_t),
    .prepare = prepare,
    .run = run,
};
