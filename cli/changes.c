/* How far one result is from another. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "cli/cli.h"

/* What has been seen at one path. A path has a child for each field of the records there. */
typedef struct tally {
  const char *name;
  struct tally *children, *next;
  double squared_change, squared_size;
  size_t numbers, texts, changed_texts;
  bool reshaped;
} tally_t;

/* NULL when out of memory. */
static tally_t *child_named(tally_t *parent, const char *name) {
  tally_t **link = &parent->children;
  while (*link && strcmp((*link)->name, name) != 0) link = &(*link)->next;
  if (!*link && (*link = calloc(1, sizeof **link))) (*link)->name = name;
  return *link;
}

static void add_numbers(tally_t *tally, double before, double after) {
  const bool same = before == after || (isnan(before) && isnan(after));
  tally->numbers++;
  if (!same) tally->squared_change += (after - before) * (after - before);
  if (isfinite(before)) tally->squared_size += before * before;
}

/* False when out of memory. */
static bool add_values(tally_t *tally, const pipeline_value_t *before,
                       const pipeline_value_t *after) {
  const pipeline_value_kind_t kind = pipeline_result_kind(before);
  const size_t count = pipeline_result_count(before);
  if (kind != pipeline_result_kind(after) || count != pipeline_result_count(after)) {
    tally->reshaped = true;
    return true;
  }
  if (kind == PIPELINE_VALUE_NUMBER) {
    add_numbers(tally, pipeline_result_number(before), pipeline_result_number(after));
  } else if (kind == PIPELINE_VALUE_TEXT) {
    tally->texts++;
    tally->changed_texts += strcmp(pipeline_result_text(before), pipeline_result_text(after)) != 0;
  }
  for (size_t i = 0; i < count; i++) {
    tally_t *child = kind == PIPELINE_VALUE_RECORD
                         ? child_named(tally, pipeline_result_field_name(before, i))
                         : tally;
    if (!child || !add_values(child, child_of(before, i), child_of(after, i))) return false;
  }
  return true;
}

/* NULL for a path that has only records or nulls. JSON has no infinity, so that distance is null.
 */
static json_t *change_of(const tally_t *tally) {
  if (tally->reshaped) return json_pack("{sb}", "reshaped", true);
  if (tally->texts) {
    return json_pack("{sIsI}", "changed", (json_int_t)tally->changed_texts, "count",
                     (json_int_t)tally->texts);
  }
  if (!tally->numbers) return NULL;
  const double change = tally->squared_change;
  return json_pack("{so?}", "distance",
                   json_real(change == 0 ? 0 : sqrt(change / tally->squared_size)));
}

/* Adds the children of `parent`, whose own path is `prefix`, to `changes`, and frees them. */
static void take_children(json_t *changes, tally_t *parent, const char *prefix) {
  for (tally_t *tally; (tally = parent->children); free(tally)) {
    parent->children = tally->next;
    char *path = format_text("%s%s%s", prefix, *prefix ? "." : "", tally->name);
    json_object_set_new(changes, path, change_of(tally));
    take_children(changes, tally, path ? path : "");
    free(path);
  }
}

json_t *changes_between(const pipeline_value_t *before, const pipeline_value_t *after) {
  tally_t root = {0};
  json_t *changes = add_values(&root, before, after) ? json_object() : NULL;
  take_children(changes, &root, "");
  return changes;
}

short_text_t show_change(const json_t *change) {
  short_text_t shown = {"-"};
  const json_t *distance = json_object_get(change, "distance");
  const json_t *count = json_object_get(change, "count");
  if (json_object_get(change, "reshaped")) return (short_text_t){"other items"};
  if (json_is_null(distance)) return (short_text_t){"infinite"};
  if (distance) snprintf(shown.text, sizeof shown.text, "%.2g", json_real_value(distance));
  if (count) {
    snprintf(shown.text, sizeof shown.text, "%lld of %lld",
             json_integer_value(json_object_get(change, "changed")), json_integer_value(count));
  }
  return shown;
}
