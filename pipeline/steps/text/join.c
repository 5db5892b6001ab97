/* One text from those of a set's items, in reading order. */
#include "pipeline/definition/text_lines.h"
#include "pipeline/steps/step.h"

enum { TEXT, IMAGE, QUAD, ROW };

typedef struct settings {
  reading_rules_t rules;
  bool sort;
  const char *separator;
  const char *row_separator;
  const tree_t *across;
} settings_t;

static bool sorts(const step_t *step, const settings_t *settings) {
  return settings->sort && !step->inputs[ROW] && (step->inputs[IMAGE] || step->inputs[QUAD]);
}

static pipeline_status_t configure(const step_t *step, void *own, const tree_t *tree,
                                   pipeline_error_t *error) {
  const step_rule_t rules[] = {
      {!sorts(step, own), {"columns", "direction"}, "where it sorts items by an image or a quad"},
      {!sorts(step, own) && !step->inputs[ROW],
       {"separator"},
       "within a row, and here each item is a row of its own; use 'row_separator'"},
  };
  return step_check_rules(tree, rules, COUNT_OF(rules), error);
}

/* Returns the length of the whole, which it writes unless `out` is NULL. */
static size_t write_lines(const settings_t *settings, const text_line_t *lines, size_t count,
                          char *out) {
  size_t length = 0;
  for (size_t i = 0; i < count; i++) {
    const char *between = lines[i].starts_row ? settings->row_separator : settings->separator;
    if (!i) between = "";
    if (out) stpcpy(stpcpy(out + length, between), lines[i].text);
    length += strlen(between) + strlen(lines[i].text);
  }
  return length;
}

static pipeline_status_t run(const step_call_t *call, pipeline_error_t *error) {
  const settings_t *settings = call->settings;
  arena_t *arena = &call->request->arena;
  text_line_t *lines = arena_zeroed(arena, call->members.end - call->members.first, sizeof *lines);
  if (!lines) return error_no_memory(error);
  const size_t outline = call->step->inputs[IMAGE] ? IMAGE : QUAD;
  size_t count = 0;
  double last_row = NAN;
  for (size_t member = call->members.first; member < call->members.end; member++) {
    lines[count] = text_line_of(step_member_input(call, outline, member),
                                step_member_input(call, TEXT, member), member);
    if (!lines[count].text || !*lines[count].text) continue;
    const cell_t *row = step_member_input(call, ROW, member);
    lines[count++].starts_row = !row->kind || row->number != last_row;
    last_row = row->kind ? row->number : NAN;
  }
  if (sorts(call->step, settings) && !sort_in_reading_order(lines, count, settings->rules)) {
    return error_no_memory(error);
  }
  char *text = arena_zeroed(arena, write_lines(settings, lines, count, NULL) + 1, 1);
  if (!text) return error_no_memory(error);
  write_lines(settings, lines, count, text);
  *call->out = text_cell(text);
  return PIPELINE_OK;
}

static const param_t params[] = {
    READING_PARAMS,
    {PARAM(settings_t, sort, PARAM_FLAG)},
    {PARAM(settings_t, separator, PARAM_TEXT)},
    {PARAM(settings_t, row_separator, PARAM_TEXT)},
    {PARAM(settings_t, across, PARAM_TREE), .fixed = true},
    {0},
};

const step_type_t join_step = {
    .name = "join",
    .reading = READS_SET,
    .inputs = {{"text", KIND_TEXT},
               {"image", KIND_IMAGE, .optional = true},
               {"quad", KIND_QUAD, .optional = true},
               {"row", KIND_NUMBER, .optional = true}},
    .outputs = {{"text", KIND_TEXT}},
    .params = params,
    .defaults = &(const settings_t){.sort = true, .separator = " ", .row_separator = "\n"},
    .settings_size = sizeof(settings_t),
    .configure = configure,
    .run = run,
};
