#include "pipeline/definition/params.h"

#include <ctype.h>
#include <math.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "base/numbers.h"

static bool same_letter(char a, char b) {
  return tolower((unsigned char)a) == tolower((unsigned char)b);
}

/* How many slips turn one name into the other, ignoring case. A slip is a character that is added,
 * dropped or replaced, or two neighbours that are swapped. Only the starts of long names count. */
static size_t edit_distance(const char *a, const char *b) {
  enum { LONGEST = 64 };
  const size_t rows = strnlen(a, LONGEST);
  const size_t columns = strnlen(b, LONGEST);
  uint8_t slips[LONGEST + 1][LONGEST + 1]; /* Between the first i of `a` and the first k of `b`. */
  for (size_t i = 0; i <= rows; i++) {
    for (size_t k = 0; k <= columns; k++) {
      if (!i || !k) {
        slips[i][k] = i + k;
        continue;
      }
      const bool swapped =
          i > 1 && k > 1 && same_letter(a[i - 1], b[k - 2]) && same_letter(a[i - 2], b[k - 1]);
      slips[i][k] = min_int(slips[i - 1][k - 1] + !same_letter(a[i - 1], b[k - 1]),
                            min_int(slips[i - 1][k], slips[i][k - 1]) + 1);
      if (swapped) slips[i][k] = min_int(slips[i][k], slips[i - 2][k - 2] + 1);
    }
  }
  return slips[rows][columns];
}

void suggestion_offer(suggestion_t *suggestion, const char *name) {
  const size_t used = strlen(suggestion->all);
  const bool fits = used + strlen(name) + sizeof ", , ..." <= sizeof suggestion->all;
  if (!suggestion->cut_short) {
    snprintf(suggestion->all + used, sizeof suggestion->all - used, "%s%s", used ? ", " : "",
             fits ? name : "...");
  }
  suggestion->cut_short |= !fits;
  size_t distance = edit_distance(suggestion->wrong, name);
  if (suggestion->nearest && distance >= suggestion->distance) return;
  suggestion->nearest = name;
  suggestion->distance = distance;
}

/* With more than one slip in three characters, the nearest name is just another word. */
static bool is_close(const suggestion_t *suggestion) {
  const size_t slips = suggestion->distance;
  return 3 * slips <= strlen(suggestion->wrong) && 3 * slips <= strlen(suggestion->nearest);
}

pipeline_status_t suggestion_append(const suggestion_t *suggestion, pipeline_error_t *error) {
  if (suggestion->nearest && is_close(suggestion)) {
    error_append(error, "; did you mean '%s'?", suggestion->nearest);
  } else if (suggestion->nearest) {
    error_append(error, "; the choices are %s", suggestion->all);
  }
  return PIPELINE_BAD_CONFIG;
}

pipeline_status_t expect_map(const tree_t *tree, const char *subject, pipeline_error_t *error) {
  if (tree->kind == TREE_MAP) return PIPELINE_OK;
  return tree_error(tree, error, "%s must be a map of keys and values", subject);
}

static pipeline_status_t read_number(const tree_t *tree, const param_t *param, double *out,
                                     pipeline_error_t *error) {
  bool whole = param->kind == PARAM_INTEGER;
  if (parse_number(tree->text, out) && *out >= param->low && *out <= param->high &&
      (!whole || *out == floor(*out))) {
    return PIPELINE_OK;
  }
  return tree_error(tree, error, "'%s' must be a %snumber from %.10g to %.10g, not '%s'",
                    param->name, whole ? "whole " : "", param->low, param->high, tree->text);
}

static pipeline_status_t read_triple(const tree_t *tree, const param_t *param, double *out,
                                     pipeline_error_t *error) {
  bool listed = tree->kind == TREE_LIST;
  if (listed && tree->count != 3) {
    return tree_error(tree, error, "'%s' takes one number or three", param->name);
  }
  pipeline_status_t status = PIPELINE_OK;
  for (int i = 0; i < 3 && !status; i++) {
    status = read_number(listed ? tree->items[i] : tree, param, &out[i], error);
  }
  return status;
}

static pipeline_status_t add_numbers(const tree_t *tree, const param_t *param, size_t entry,
                                     numbers_t *out, pipeline_error_t *error) {
  if (tree->kind == TREE_LIST && tree->count) {
    pipeline_status_t status = PIPELINE_OK;
    for (size_t i = 0; i < tree->count && !status; i++) {
      status = add_numbers(tree->items[i], param, entry == SIZE_MAX ? i : entry, out, error);
    }
    return status;
  }
  if (out->count == NUMBERS_LIMIT) {
    return tree_error(tree, error, "'%s' takes at most %d numbers", param->name, NUMBERS_LIMIT);
  }
  out->entry[out->count] = entry == SIZE_MAX ? 0 : (uint8_t)entry;
  return read_number(tree, param, &out->at[out->count++], error);
}

const char *const flag_words[] = {"false", "true", "no", "yes", "off", "on", NULL};

static pipeline_status_t read_flag(const tree_t *tree, const param_t *param, bool *out,
                                   pipeline_error_t *error) {
  for (size_t i = 0; flag_words[i]; i++) {
    if (strcasecmp(tree->text, flag_words[i]) != 0) continue;
    *out = i % 2;
    return PIPELINE_OK;
  }
  return tree_error(tree, error, "'%s' must be true or false, not '%s'", param->name, tree->text);
}

static pipeline_status_t read_choice(const tree_t *tree, const param_t *param, int *out,
                                     pipeline_error_t *error) {
  suggestion_t suggestion = {tree->text};
  for (*out = 0; param->choices[*out]; ++*out) {
    if (strcasecmp(tree->text, param->choices[*out]) == 0) return PIPELINE_OK;
    suggestion_offer(&suggestion, param->choices[*out]);
  }
  (void)tree_error(tree, error, "'%s' cannot be '%s'", param->name, tree->text);
  return suggestion_append(&suggestion, error);
}

static pipeline_status_t read_param(const tree_t *tree, const param_t *param, void *out,
                                    pipeline_error_t *error) {
  if (param->kind == PARAM_TREE) {
    *(const tree_t **)out = tree;
    return PIPELINE_OK;
  }
  if (param->kind == PARAM_TRIPLE) return read_triple(tree, param, out, error);
  if (param->kind == PARAM_NUMBERS) {
    ((numbers_t *)out)->count = 0;
    return add_numbers(tree, param, SIZE_MAX, out, error);
  }
  if (tree->kind != TREE_SCALAR) {
    return tree_error(tree, error, "'%s' takes a single value", param->name);
  }
  double number = 0;
  pipeline_status_t status = PIPELINE_OK;
  switch (param->kind) {
    case PARAM_INTEGER:
      status = read_number(tree, param, &number, error);
      if (status == PIPELINE_OK) *(int *)out = (int)number;
      return status;
    case PARAM_NUMBER:
      return read_number(tree, param, out, error);
    case PARAM_FLAG:
      return read_flag(tree, param, out, error);
    case PARAM_CHOICE:
      return read_choice(tree, param, out, error);
    case PARAM_SIZE:
      if (parse_size(tree->text, out)) return PIPELINE_OK;
      return tree_error(tree, error, "'%s' must be a size such as 512MiB, not '%s'", param->name,
                        tree->text);
    default:
      *(const char **)out = tree->text;
      return PIPELINE_OK;
  }
}

pipeline_status_t params_check_key(const tree_t *key, const char *subject, const param_t *table,
                                   const char *const *other_keys, pipeline_error_t *error) {
  suggestion_t suggestion = {key->text};
  for (const param_t *param = table; param->name; param++) {
    if (strcmp(param->name, key->text) == 0) return PIPELINE_OK;
    suggestion_offer(&suggestion, param->name);
  }
  for (; other_keys && *other_keys; other_keys++) {
    if (strcmp(*other_keys, key->text) == 0) return PIPELINE_OK;
    suggestion_offer(&suggestion, *other_keys);
  }
  (void)tree_error(key, error, "%s has no setting '%s'", subject, key->text);
  /* Within braces, "a: 0,5" and "a:5" each end in a key. */
  if (isdigit((unsigned char)*key->text)) {
    error_append(error, "; write a fraction with a point, and a list in brackets");
    return PIPELINE_BAD_CONFIG;
  }
  if (strpbrk(key->text, ":=")) {
    error_append(error, "; write a colon and a space between a key and its value");
    return PIPELINE_BAD_CONFIG;
  }
  return suggestion_append(&suggestion, error);
}

pipeline_status_t params_check_keys(const tree_t *map, const char *subject, const param_t *table,
                                    const char *const *other_keys, pipeline_error_t *error) {
  pipeline_status_t status = expect_map(map, subject, error);
  for (size_t i = 0; i < map->count && !status; i++) {
    status = params_check_key(map->keys[i], subject, table, other_keys, error);
  }
  return status;
}

pipeline_status_t params_read_values(const tree_t *map, const char *subject, const param_t *table,
                                     void *out, pipeline_error_t *error) {
  pipeline_status_t status = PIPELINE_OK;
  for (const param_t *param = table; param->name && !status; param++) {
    const tree_t *given = tree_get(map, param->name);
    if (given) status = read_param(given, param, (char *)out + param->offset, error);
    if (!given && param->required) {
      status = tree_error(map, error, "%s needs '%s'", subject, param->name);
    }
  }
  return status;
}

pipeline_status_t params_read(const tree_t *map, const char *subject, const param_t *table,
                              const char *const *other_keys, void *out, pipeline_error_t *error) {
  pipeline_status_t status = params_check_keys(map, subject, table, other_keys, error);
  return status ? status : params_read_values(map, subject, table, out, error);
}
