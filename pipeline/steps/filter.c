/* The items of a set that pass some tests, or the best of those. */
#include <float.h>

#include "pipeline/steps/ranking.h"

enum { SCORE, LABEL, QUAD };
enum { BY_SCORE, BY_SIZE };

typedef struct settings {
  double min_score;
  const tree_t *classes;
  double min_size;
  double max_size;
  const tree_t *where;
  int best;
  int by;
  const tree_t *across;
} settings_t;

static pipeline_status_t configure(const step_t *step, void *own, const tree_t *tree,
                                   pipeline_error_t *error) {
  const settings_t *settings = own;
  const step_rule_t rules[] = {
      {!step->inputs[SCORE],
       {"min_score", settings->by == BY_SCORE ? "best" : NULL},
       "to items with a score; name one, as 'from: {score: ...}'"},
      {!step->inputs[LABEL],
       {"classes"},
       "to items with a label; name one, as 'from: {label: ...}'"},
      {!step->inputs[QUAD],
       {"min_size", "max_size", settings->by == BY_SIZE ? "by" : NULL},
       "to items with a quad; name one, as 'from: {quad: ...}'"},
      {!settings->best, {"by"}, "with 'best'"},
      {settings->min_size > settings->max_size, {"min_size"}, "up to 'max_size'"},
  };
  pipeline_status_t status = step_check_rules(tree, rules, COUNT_OF(rules), error);
  return status || !settings->classes ? status
                                      : check_texts(settings->classes, step->inputs[LABEL], error);
}

static pipeline_status_t prepare(loader_t *loader, step_t *step, const tree_t *tree) {
  (void)tree;
  const tree_t *where = ((const settings_t *)step->settings)->where;
  const scope_t *scope = step->reads;
  pipeline_status_t status =
      where ? load_condition(loader, where, "its 'where'", &scope, &step->where) : PIPELINE_OK;
  if (status || scope == step->reads) return status;
  return tree_error(where, loader->error,
                    "step '%s' chooses among the items of '%s', but this tests those of '%s'",
                    step->name, step->reads->name, scope->name);
}

/* A test fails on a value that is null or NaN. */
static bool passes(const step_call_t *call, ranked_t *member) {
  const settings_t *settings = call->settings;
  const cell_t *given = step_member_input(call, SCORE, member->index);
  const cell_t *quad = step_member_input(call, QUAD, member->index);
  const double score = given->kind ? given->number : NAN;
  const point_t size = quad->kind ? quad_size(&quad->quad) : (point_t){NAN, NAN};
  member->score = settings->by == BY_SIZE ? size.x * size.y : score;
  return (isinf(settings->min_score) || score >= settings->min_score) &&
         (settings->min_size == 0 || fmin(size.x, size.y) >= settings->min_size) &&
         (isinf(settings->max_size) || fmax(size.x, size.y) <= settings->max_size) &&
         (!settings->best || !isnan(member->score)) &&
         (!settings->classes ||
          label_is_listed(settings->classes, step_member_input(call, LABEL, member->index))) &&
         request_holds(call->request, &call->step->where, call->step->reads, member->index);
}

static pipeline_status_t run(const step_call_t *call, pipeline_error_t *error) {
  const size_t best = ((const settings_t *)call->settings)->best;
  ranked_t *kept =
      arena_zeroed(&call->request->arena, call->members.end - call->members.first, sizeof *kept);
  if (!kept) return error_no_memory(error);
  size_t count = 0;
  for (size_t member = call->members.first; member < call->members.end; member++) {
    kept[count].index = member;
    count += passes(call, &kept[count]);
  }
  if (best && count > best) {
    sort_by_score(kept, count, sizeof *kept);
    count = best;
  }
  return keep_members(call, kept, count, error);
}

static const char *const measures[] = {"score", "size", NULL};

static const param_t params[] = {
    {PARAM(settings_t, min_score, PARAM_NUMBER), -FLT_MAX, FLT_MAX},
    {PARAM(settings_t, classes, PARAM_TREE)},
    {PARAM(settings_t, min_size, PARAM_NUMBER), 0, 1e9},
    {PARAM(settings_t, max_size, PARAM_NUMBER), 0, 1e9},
    {PARAM(settings_t, where, PARAM_TREE), .fixed = true},
    {PARAM(settings_t, best, PARAM_INTEGER), 1, ITEM_LIMIT},
    {PARAM(settings_t, by, PARAM_CHOICE), .choices = measures},
    {PARAM(settings_t, across, PARAM_TREE), .fixed = true},
    {0},
};

const step_type_t filter_step = {
    .name = "filter",
    .reading = READS_SET,
    .inputs = {{"score", KIND_NUMBER, .optional = true},
               {"label", KIND_TEXT, .optional = true},
               {"quad", KIND_QUAD, .optional = true}},
    .makes_set = true,
    .params = params,
    .defaults = &(const settings_t){.min_score = -INFINITY, .max_size = INFINITY},
    .settings_size = sizeof(settings_t),
    .configure = configure,
    .prepare = prepare,
    .run = run,
};
