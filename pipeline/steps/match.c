/* The entry of a gallery that is nearest to an embedding, by cosine similarity, and a set of the
 * nearest few. */
#include <strings.h>

#include "base/memory.h"
#include "pipeline/run/tensors.h"
#include "pipeline/steps/gallery.h"
#include "pipeline/steps/step.h"

/* The step has these outputs, and so has each item of its set. */
enum { ID, SCORE, INDEX, ENTRY_PORTS };

typedef struct settings {
  const tree_t *gallery;
  const tree_t *ids;
  double threshold;
  const char *unknown;
  int top;
} settings_t;

static pipeline_status_t check_length(const gallery_t *gallery, const shape_t *shape,
                                      pipeline_error_t *error) {
  if (!gallery->count || shape_elements(shape) == gallery->length) return PIPELINE_OK;
  return error_set(
      error, PIPELINE_BAD_CONFIG,
      "the gallery's rows have %d numbers, but the embedding is %s, so it was made for "
      "another recognizer",
      gallery->length, shape_text(shape).text);
}

static pipeline_status_t check_recognizer(const gallery_t *gallery, const model_t *model,
                                          pipeline_error_t *error) {
  if (!model ||
      (gallery->recognizer && strcasecmp(gallery->recognizer, model->compiled->sha256) == 0)) {
    return PIPELINE_OK;
  }
  if (gallery->recognizer) {
    return error_set(error, PIPELINE_BAD_CONFIG,
                     "the gallery was made for another recognizer: its SHA-256 is %s, but that of "
                     "model '%s' is %s; make the gallery again",
                     gallery->recognizer, model->name, model->compiled->sha256);
  }
  return error_set(error, PIPELINE_BAD_CONFIG,
                   "the gallery's ids do not say which recognizer made it; if model '%s' did, put "
                   "this line first: " GALLERY_HEADING " %s",
                   model->name, model->compiled->sha256);
}

/* `given` is from a swap, and stands in for `tree`. With neither, the path is NULL. */
static pipeline_status_t find_file(loader_t *loader, const step_t *step, const char *given,
                                   const tree_t *tree, const char **out) {
  *out = NULL;
  if (given) return loader_find_given_file(loader, given, step->tree, PIPELINE_BAD_CONFIG, out);
  if (tree && tree->kind != TREE_SCALAR) {
    return tree_error(tree, loader->error, "this must be the path of a file");
  }
  return tree ? loader_find_file(loader, tree, PIPELINE_BAD_CONFIG, out) : PIPELINE_OK;
}

static pipeline_status_t open_gallery(loader_t *loader, step_t *step) {
  const settings_t *settings = step->settings;
  const definition_source_t *source = loader->source;
  const bool swaps = source_is_swap(source);
  const bool named = source->swap.step ? strcmp(source->swap.step, step->name) == 0
                                       : loader_swaps_model(loader, slot_model(step->inputs[0]));
  if (swaps && !(named && source->swap.gallery_path)) {
    step->state = gallery_retain(definition_step(source->previous, step->name)->state);
    return PIPELINE_OK;
  }
  const char *path = NULL;
  const char *ids = NULL;
  pipeline_status_t status =
      find_file(loader, step, source->swap.gallery_path, settings->gallery, &path);
  if (!status) {
    status = find_file(loader, step, source->swap.ids_path, swaps ? NULL : settings->ids, &ids);
  }
  if (status || !path) return status;
  gallery_t *gallery = NULL;
  status = gallery_open(loader->definition, path, ids, &gallery, loader->error);
  step->state = gallery;
  return tree_locate(step->tree, status, loader->error);
}

static pipeline_status_t prepare(loader_t *loader, step_t *step, const tree_t *tree) {
  const slot_t *embedding = step->inputs[0];
  const step_rule_t rule = {!tree_get(tree, "gallery"), {"ids"}, "with 'gallery'"};
  pipeline_status_t status = step_check_rules(tree, &rule, 1, loader->error);
  if (!status) status = open_gallery(loader, step);
  const gallery_t *gallery = step->state;
  if (status || !gallery) return status;
  if (embedding->example.rank >= 0) {
    status = check_length(gallery, &embedding->example, loader->error);
  }
  if (!status) status = check_recognizer(gallery, slot_model(embedding), loader->error);
  return tree_locate(tree, status, loader->error);
}

static void release(void *state) {
  gallery_release(state);
}

static pipeline_status_t find_nearest(const step_batch_t *batch, int32_t wanted, nearest_t *nearest,
                                      pipeline_error_t *error) {
  const gallery_t *gallery = batch->step->state;
  seat_t *seat = batch->request->seat;
  view_t queries;
  pipeline_status_t status = view_claim(
      seat, DTYPE_F32, &(shape_t){2, {(int32_t)batch->count, gallery->length}}, &queries, error);
  for (size_t first = 0, count = 0; first < batch->count && !status; first += count) {
    view_t head;
    status = step_batch_stack(batch, first, &count, &head, error);
    if (!status) status = check_length(gallery, &head.shape, error);
    if (status != PIPELINE_OK) break;
    const view_t to = view_rows(&queries, (int32_t)first, (int32_t)count);
    const view_t from = view_dense(head.data, head.dtype, &to.shape);
    status = view_normalize(seat, &to, &from, error);
  }
  return status ? status : gallery_search(gallery, seat, &queries, wanted, nearest, error);
}

static void put_entry(const gallery_t *gallery, nearest_t entry, cell_t *out) {
  out[ID] = text_cell(gallery->ids.at[entry.index]);
  out[SCORE] = number_cell(entry.score);
  out[INDEX] = number_cell(entry.index);
}

/* Gives the batch's item `k` its own outputs, and the first `listed` of its nearest as a set. */
static pipeline_status_t give_nearest(const step_batch_t *batch, size_t k, const nearest_t *nearest,
                                      int32_t listed, pipeline_error_t *error) {
  const gallery_t *gallery = batch->step->state;
  if (nearest->index < 0) return PIPELINE_OK;
  cell_t *out = step_batch_outputs(batch, k);
  out[SCORE] = number_cell(nearest->score);
  if (nearest->score >= ((const settings_t *)batch->settings)->threshold) {
    put_entry(gallery, *nearest, out);
  }
  pipeline_status_t status = PIPELINE_OK;
  for (int32_t i = 0; i < listed && nearest[i].index >= 0 && !status; i++) {
    status = request_add_item(batch->request, batch->step->makes, batch->items[k], &out, error);
    if (status == PIPELINE_OK) put_entry(gallery, nearest[i], out);
  }
  return status;
}

static pipeline_status_t run_batch(const step_batch_t *batch, pipeline_error_t *error) {
  const settings_t *settings = batch->settings;
  const gallery_t *gallery = batch->step->state;
  for (size_t k = 0; k < batch->count; k++) {
    step_batch_outputs(batch, k)[ID] = text_cell(settings->unknown);
  }
  if (!gallery || !gallery->count) return PIPELINE_OK;
  const bool lists = batch->request->options->demand.scopes[batch->step->makes->index];
  const int32_t wanted = lists ? settings->top : 1;
  nearest_t *nearest = memory_zeroed(batch->count * wanted, sizeof *nearest);
  if (!nearest) return error_no_memory(error);
  pipeline_status_t status = find_nearest(batch, wanted, nearest, error);
  for (size_t k = 0; k < batch->count && !status; k++) {
    status = give_nearest(batch, k, nearest + k * wanted, lists ? wanted : 0, error);
  }
  memory_free(nearest);
  return status;
}

static const param_t params[] = {
    {PARAM(settings_t, gallery, PARAM_TREE), .fixed = true},
    {PARAM(settings_t, ids, PARAM_TREE), .fixed = true},
    {PARAM(settings_t, threshold, PARAM_NUMBER), -1, 1, .required = true},
    {PARAM(settings_t, unknown, PARAM_TEXT)},
    {PARAM(settings_t, top, PARAM_INTEGER), 1, MOST_NEAREST},
    {0},
};

const step_type_t match_step = {
    .name = "match",
    .inputs = {{"embedding", KIND_TENSOR}},
    .outputs = {{"id", KIND_TEXT},
                {"score", KIND_NUMBER},
                {"index", KIND_NUMBER},
                {"top_id", KIND_TEXT},
                {"top_score", KIND_NUMBER},
                {"top_index", KIND_NUMBER}},
    .makes_set = true,
    .own_outputs = ENTRY_PORTS,
    .on_device = true,
    .params = params,
    .defaults = &(const settings_t){.unknown = "unknown", .top = 5},
    .settings_size = sizeof(settings_t),
    .prepare = prepare,
    .release = release,
    .run_batch = run_batch,
};
