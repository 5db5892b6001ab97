/* One value from those of a set's items. Items whose value is null do not count. */
#include <stdlib.h>

#include "pipeline/run/tensors.h"
#include "pipeline/steps/step.h"

enum { BY_MEAN, BY_MAX, BY_MIN, BY_SUM, BY_VOTE, BY_COUNT };

static const char *const reductions[] = {"mean", "max", "min", "sum", "vote", "count", NULL};

typedef struct settings {
  int by;
  const tree_t *across;
} settings_t;

static pipeline_status_t prepare(loader_t *loader, step_t *step, const tree_t *tree) {
  const int by = ((const settings_t *)step->settings)->by;
  const slot_t *in = step->inputs[0];
  slot_t *out = step->outputs;
  if (by == BY_COUNT) return PIPELINE_OK;
  out->kind = in->kind;
  out->example = in->example;
  out->choices = in->choices;
  if (in->kind == KIND_NUMBER || in->kind == (by == BY_VOTE ? KIND_TEXT : KIND_TENSOR)) {
    return PIPELINE_OK;
  }
  return tree_error(tree_get(tree, "by"), loader->error, "'%s' takes a number or %s, not %s",
                    reductions[by], by == BY_VOTE ? "text" : "a tensor", kind_phrase(in->kind));
}

static int compare_values(const cell_t *a, const cell_t *b) {
  if (a->kind == KIND_TEXT) return strcmp(a->text, b->text);
  return (a->number > b->number) - (a->number < b->number);
}

/* Cells of one column lie in the order of their items. */
static int by_value_then_item(const void *left, const void *right) {
  const cell_t *a = *(const cell_t *const *)left;
  const cell_t *b = *(const cell_t *const *)right;
  const int order = compare_values(a, b);
  return order ? order : (a > b) - (a < b);
}

/* A tie goes to the value that came first. */
static cell_t vote(const cell_t **cells, size_t count) {
  qsort(cells, count, sizeof(cell_t *), by_value_then_item);
  const cell_t *winner = cells[0];
  size_t most = 0;
  for (size_t first = 0, end = 0; first < count; first = end) {
    while (end < count && compare_values(cells[first], cells[end]) == 0) end++;
    if (end - first < most || (end - first == most && cells[first] > winner)) continue;
    most = end - first;
    winner = cells[first];
  }
  return *winner;
}

static double reduce_numbers(int by, const cell_t *const *cells, size_t count) {
  double total = by == BY_MAX ? -INFINITY : by == BY_MIN ? INFINITY : 0;
  for (size_t i = 0; i < count; i++) {
    const double number = cells[i]->number;
    total = by == BY_MAX   ? fmax(total, number)
            : by == BY_MIN ? fmin(total, number)
                           : total + number;
  }
  return by == BY_MEAN ? total / (double)count : total;
}

static pipeline_status_t reduce_tensors(const step_call_t *call, const cell_t *const *cells,
                                        size_t count, pipeline_error_t *error) {
  const int by = ((const settings_t *)call->settings)->by;
  seat_t *seat = call->request->seat;
  view_t total;
  pipeline_status_t status = view_claim(seat, DTYPE_F32, &cells[0]->tensor->shape, &total, error);
  if (!status) status = tensor_write(seat, cells[0]->tensor, &total, error);
  const size_t edges_top = seat->edges.top;
  for (size_t i = 1; i < count && !status; i++) {
    const tensor_cell_t *tensor = cells[i]->tensor;
    if (!shape_equal(&tensor->shape, &total.shape)) {
      return error_set(error, PIPELINE_BAD_INPUT,
                       "its items' tensors differ in shape, as %s and %s do",
                       shape_text(&total.shape).text, shape_text(&tensor->shape).text);
    }
    kernel_t combine = {KERNEL_MAP, .out = total, .in = {total},
                        .map = {by == BY_MAX   ? MAP_MAXIMUM
                                : by == BY_MIN ? MAP_MINIMUM
                                               : MAP_ADD}};
    if (by == BY_MEAN && i + 1 == count) {
      combine.epilogue = (epilogue_t){.affine = true, .scale = 1.0f / (float)count};
    }
    status = tensor_view(seat, tensor, &combine.in[1], error);
    if (!status) status = kernel_launch(&seat->launcher, &combine, error);
    seat->edges.top = edges_top;
  }
  return status ? status
                : tensor_store(call->request, &(tensor_cell_t){DTYPE_F32, total.shape, total.data},
                               call->out, error);
}

static pipeline_status_t run(const step_call_t *call, pipeline_error_t *error) {
  const int by = ((const settings_t *)call->settings)->by;
  const cell_t **cells = arena_zeroed(&call->request->arena,
                                      call->members.end - call->members.first, sizeof(cell_t *));
  if (!cells) return error_no_memory(error);
  size_t count = 0;
  for (size_t member = call->members.first; member < call->members.end; member++) {
    const cell_t *cell = step_member_input(call, 0, member);
    if (cell->kind && !(cell->kind == KIND_NUMBER && isnan(cell->number))) cells[count++] = cell;
  }
  const kind_t kind = call->step->outputs->kind;
  if (by == BY_COUNT) {
    *call->out = number_cell((double)count);
  } else if (count && by == BY_VOTE) {
    *call->out = vote(cells, count);
  } else if (kind == KIND_NUMBER && (count || by == BY_SUM)) {
    *call->out = number_cell(reduce_numbers(by, cells, count));
  } else if (count) {
    return reduce_tensors(call, cells, count, error);
  }
  return PIPELINE_OK;
}

static const param_t params[] = {
    {PARAM(settings_t, by, PARAM_CHOICE), .choices = reductions, .required = true, .fixed = true},
    {PARAM(settings_t, across, PARAM_TREE), .fixed = true},
    {0},
};

const step_type_t reduce_step = {
    .name = "reduce",
    .reading = READS_SET,
    .inputs = {{"value"}},
    .outputs = {{"value", KIND_NUMBER}},
    .on_device = true,
    .params = params,
    .defaults = &(const settings_t){0},
    .settings_size = sizeof(settings_t),
    .prepare = prepare,
    .run = run,
};
