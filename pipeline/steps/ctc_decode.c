/* Greedy CTC decoding. Class 0 is the blank, the alphabet follows, and one more class is a space.
 */
#include "pipeline/steps/step.h"

enum { TEXT, SCORE };

typedef struct settings {
  const tree_t *alphabet;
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
  return error_set(error, PIPELINE_BAD_CONFIG,
                   "the alphabet has %zu entries, but the model has %d classes, which calls for %d "
                   "(or %d, counting the space)",
                   count, classes, classes - 2, classes - 1);
}

static pipeline_status_t prepare(loader_t *loader, step_t *step, const tree_t *tree) {
  (void)tree;
  const settings_t *settings = step->settings;
  const shape_t *example = &(step->inputs[0] - OUTPUT_BEST)->example;
  pipeline_status_t status = load_words(loader, step, settings->alphabet);
  if (status != PIPELINE_OK || example->rank < 1) return status;
  status = check_classes(&step->words, example->dims[example->rank - 1], loader->error);
  if (status != PIPELINE_OK) tree_locate_error(settings->alphabet, status, loader->error);
  return status;
}

/* The entry that position `at` emits, or NULL for a blank or a repeat. */
static const char *emitted(const words_t *words, const best_t *positions, int64_t at) {
  size_t index = (size_t)positions[at].index;
  if (!index || (at && positions[at - 1].index == positions[at].index)) return NULL;
  return index <= words->count ? words->at[index - 1] : " ";
}

static pipeline_status_t run(const step_call_t *call, pipeline_error_t *error) {
  const words_t *words = &call->step->words;
  const tensor_cell_t *tensor = call->in[0]->tensor;
  pipeline_status_t status = check_classes(words, tensor->classes, error);
  if (status != PIPELINE_OK) return status;
  const best_t *positions = tensor->host;
  const int64_t count = shape_elements(&tensor->shape) / 2;
  size_t bytes = 1;
  for (int64_t at = 0; at < count; at++) {
    const char *entry = emitted(words, positions, at);
    if (entry) bytes += strlen(entry);
  }
  char *text = arena_zeroed(&call->request->arena, bytes, 1);
  if (!text) return error_no_memory(error);
  char *end = text;
  double total = 0;
  int64_t entries = 0;
  for (int64_t at = 0; at < count; at++) {
    const char *entry = emitted(words, positions, at);
    if (!entry) continue;
    end = stpcpy(end, entry);
    total += positions[at].score;
    entries++;
  }
  call->out[TEXT] = (cell_t){KIND_TEXT, .text = text};
  call->out[SCORE] = (cell_t){KIND_NUMBER, .number = entries ? total / (double)entries : 0};
  return PIPELINE_OK;
}

const step_type_t ctc_decode_step = {
    .name = "ctc_decode",
    .inputs = {{"scores", KIND_TENSOR, .takes_best = true}},
    .outputs = {{"text", KIND_TEXT}, {"score", KIND_NUMBER}},
    .params = (const param_t[]){{PARAM(settings_t, alphabet, PARAM_TREE), .required = true}, {0}},
    .defaults = &(const settings_t){0},
    .settings_size = sizeof(settings_t),
    .prepare = prepare,
    .run = run,
};
