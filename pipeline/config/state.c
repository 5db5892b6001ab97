/* What a config says of state between requests: the limits of sequences, the steps that keep their
 * answers, and which state a new version may carry on from. */
#include <stdatomic.h>
#include <strings.h>

#include "base/numbers.h"
#include "pipeline/config/loader.h"
#include "pipeline/definition/hash.h"

enum { SEQUENCE_LIMIT = 1 << 16, EVERY_LIMIT = 1 << 30 };

const param_t sequence_params[] = {
    {PARAM(sequence_limits_t, max, PARAM_INTEGER), 1, SEQUENCE_LIMIT},
    {PARAM(sequence_limits_t, idle_seconds, PARAM_NUMBER), 0.001, 1e9},
    {PARAM(sequence_limits_t, max_state, PARAM_SIZE)},
    {0},
};

const param_t per_track_params[] = {
    {PARAM(keeping_t, every, PARAM_INTEGER), 1, EVERY_LIMIT, .required = true},
    {0},
};

/* ---- One step -------------------------------------------------------------------------------- */

static const tree_t *per_track_of(const step_t *step) {
  return step_has_setting(step->type, "per_track") ? NULL : tree_get(step->tree, "per_track");
}

/* The tracker that makes the scope, or a set of which it is a subset; otherwise NULL. */
static const step_t *tracker_of(const definition_t *definition, const scope_t *scope) {
  for (; scope && scope->is_subset; scope = scope->parent) {
    const step_t *maker = definition_step(definition, scope->name);
    if (maker && maker->type->has_track) return maker;
  }
  return NULL;
}

static pipeline_status_t load_keeping(loader_t *loader, step_t *step, const tree_t *tree,
                                      const char *subject) {
  definition_t *definition = loader->definition;
  keeping_t keeping = {tracker_of(definition, step->scope), .index = definition->keeper_count};
  if (tree->kind == TREE_MAP) {
    const pipeline_status_t status =
        params_read(tree, "'per_track'", per_track_params, NULL, &keeping, loader->error);
    if (status != PIPELINE_OK) return status;
  } else if (strcasecmp(tree->text, "once") != 0) {
    return tree_error(tree, loader->error, "'per_track' must be 'once' or {every: FRAMES}");
  }
  if (!keeping.tracker) {
    return tree_error(tree, loader->error,
                      "%s has 'per_track', so it must run for each item of a 'track' step, but it "
                      "runs for each %s%s%s",
                      subject, step->scope->name ? "item of '" : "request",
                      step->scope->name ? step->scope->name : "", step->scope->name ? "'" : "");
  }
  if (definition->keeper_count == KEEPER_LIMIT) {
    return tree_error(tree, loader->error, "at most %d steps may have 'per_track'", KEEPER_LIMIT);
  }
  step->keeping = keeping;
  definition->keepers[definition->keeper_count++] = step;
  return PIPELINE_OK;
}

pipeline_status_t load_step_state(loader_t *loader, step_t *step, const char *subject) {
  if (step->scope->parent && step->feedback_count) {
    return tree_error(tree_get(step->tree, "feedback"), loader->error,
                      "%s has 'feedback', so it must run once for each request, but it runs for "
                      "each item of '%s'",
                      subject, step->scope->name);
  }
  if (step->scope->parent && step->type->has_track) {
    return tree_error(step->tree, loader->error,
                      "%s must see all of a frame's items at once, but it runs for each item of "
                      "'%s'; name the outermost set in its 'across'",
                      subject, step->scope->name);
  }
  const tree_t *per_track = per_track_of(step);
  return per_track ? load_keeping(loader, step, per_track, subject) : PIPELINE_OK;
}

/* ---- Keys ------------------------------------------------------------------------------------ */

static uint64_t mix_number(uint64_t key, uint64_t number) {
  return hash_bytes(key, &number, sizeof number);
}

static uint64_t mix_text(uint64_t key, const char *text) {
  return hash_bytes(key, text, strlen(text) + 1);
}

static uint64_t mix_tree(uint64_t key, const tree_t *tree) {
  key = mix_number(mix_text(key, tree->text), tree->count);
  for (size_t i = 0; i < tree->count; i++) {
    if (tree->kind == TREE_MAP) key = mix_text(key, tree->keys[i]->text);
    key = mix_tree(key, tree->items[i]);
  }
  return key;
}

/* Mixes in all that decides a step's answers. What a step holds of its own, such as a gallery or a
 * program's code, cannot be compared, so it is taken to differ in every version. */
static uint64_t mix_step(uint64_t key, const step_t *step) {
  static atomic_uint_least64_t unique;
  key = mix_tree(key, step->tree);
  if (step->model) {
    key = mix_text(key, step->model->compiled->sha256);
    key = mix_number(key, step->model->compiled->options.precision);
  }
  for (size_t i = 0; i < step->words.count; i++) key = mix_text(key, step->words.at[i]);
  return step->state ? mix_number(key, ++unique) : key;
}

/* Answers last while the steps that lead from the tracks to them stay the same. */
static uint64_t mix_keeper(uint64_t key, const loader_t *loader, const step_t *keeper) {
  const step_t *tracker = keeper->keeping.tracker;
  key = mix_step(mix_text(key, tracker->name), keeper);
  for (size_t i = 0; i < loader->step_trees->count; i++) {
    const step_t *step = &loader->steps[i];
    const bool finds_tracks = step == tracker || loader_dependencies(loader, tracker)[i];
    if (loader_dependencies(loader, keeper)[i] && !finds_tracks) key = mix_step(key, step);
  }
  for (size_t i = 0; i < keeper->output_count; i++) {
    key = mix_number(key, loader->definition->demand.slots[keeper->outputs[i].index].read);
  }
  return key;
}

static uint64_t key_of(const loader_t *loader, const step_t *step) {
  uint64_t key = mix_text(mix_text(HASH_START, step->name), step->type->name);
  if (step->keeping.tracker) {
    key = mix_keeper(key, loader, step);
  } else if (step->feedback_count) {
    key = mix_text(mix_tree(key, tree_get(step->tree, "feedback")), step->model->compiled->sha256);
  } else if (!step->type->has_track) {
    return 0;
  }
  return key | 1;
}

/* ---- The whole config ------------------------------------------------------------------------ */

static pipeline_status_t check_can_keep(const loader_t *loader, const step_t *step) {
  const demand_t *demand = &loader->definition->demand;
  bool gives_items = step->makes && demand->scopes[step->makes->index];
  for (const slot_t *slot = step->outputs; slot < step->outputs + step->output_count; slot++) {
    if (!demand->slots[slot->index].read) continue;
    gives_items |= slot->scope != step->scope;
    if (slot->kind != KIND_IMAGE) continue;
    return tree_error(per_track_of(step), loader->error,
                      "step '%s' makes an image, which cannot outlast its frame; give 'per_track' "
                      "to the last step of the chain, and those before it are skipped too",
                      step->name);
  }
  if (!gives_items) return PIPELINE_OK;
  return tree_error(per_track_of(step), loader->error,
                    "step '%s' can keep one value of each output for a track, but not a set of "
                    "items; read only its single values, or give 'per_track' to a later step",
                    step->name);
}

pipeline_status_t load_sequences(loader_t *loader, const tree_t *sequences) {
  definition_t *definition = loader->definition;
  definition->sequences = (sequence_limits_t){.max = 1024, .idle_seconds = 60, 16 * MIB};
  pipeline_status_t status = sequences ? params_read(sequences, "'sequences'", sequence_params,
                                                     NULL, &definition->sequences, loader->error)
                                       : PIPELINE_OK;
  for (size_t i = 0; i < definition->step_count && !status; i++) {
    step_t *step = definition->steps[i];
    if (!definition->demand.steps[i]) continue;
    step->state_key = key_of(loader, step);
    definition->has_state |= step->state_key != 0;
    if (step->keeping.tracker) status = check_can_keep(loader, step);
  }
  return status;
}
