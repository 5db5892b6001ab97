#include "pipeline/run/request.h"

#include "base/memory.h"
#include "base/numbers.h"

pipeline_status_t request_init(request_t *request, const definition_t *definition,
                               const request_options_t *options, seat_t *seat,
                               pipeline_error_t *error) {
  *request = (request_t){definition, options, seat};
  request->sets = arena_zeroed(&request->arena, definition->scope_count, sizeof(set_t));
  request->records = arena_zeroed(&request->arena, definition->step_count, sizeof(step_record_t));
  if (!request->sets || !request->records) return error_no_memory(error);
  cell_t *row = NULL;
  return request_add_item(request, definition->scopes[0], 0, &row, error);
}

void request_clear(request_t *request) {
  for (size_t i = 0; request->sets && i < request->definition->scope_count; i++) {
    memory_free(request->sets[i].parents);
    memory_free(request->sets[i].cells);
  }

  memory_free(request->kept);
  arena_clear(&request->arena);
}

pipeline_status_t request_add_item(request_t *request, const scope_t *scope, size_t parent,
                                   cell_t **row, pipeline_error_t *error) {
  set_t *set = &request->sets[scope->index];
  const size_t row_bytes = scope->column_count * sizeof(cell_t);
  if (set->count == ITEM_LIMIT) {
    return error_set(error, PIPELINE_BAD_INPUT, "it finds more than the limit of %d items",
                     ITEM_LIMIT);
  }
  if (!memory_reserve(&set->parents, &set->parent_capacity, set->count + 1, sizeof parent) ||
      !memory_reserve(&set->cells, &set->row_capacity, set->count + 1, max_int(row_bytes, 1))) {
    return error_no_memory(error);
  }
  *row = memset(set->cells + set->count * scope->column_count, 0, row_bytes);
  set->parents[set->count++] = parent;
  return PIPELINE_OK;
}

size_t request_ancestor(const request_t *request, const scope_t *scope, size_t item,
                        const scope_t *outer) {
  for (; scope != outer; scope = scope->parent) item = request->sets[scope->index].parents[item];
  return item;
}

/* The first item of `inner` whose ancestor in `outer` is `item` or later. */
static size_t first_within(const request_t *request, const scope_t *inner, const scope_t *outer,
                           size_t item) {
  size_t low = 0;
  size_t high = request->sets[inner->index].count;
  while (low < high) {
    size_t middle = (low + high) / 2;
    if (request_ancestor(request, inner, middle, outer) < item) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

item_range_t request_items_within(const request_t *request, const scope_t *inner,
                                  const scope_t *outer, size_t item) {
  return (item_range_t){first_within(request, inner, outer, item),
                        first_within(request, inner, outer, item + 1)};
}

cell_t *request_cell(const request_t *request, const slot_t *slot, const scope_t *scope,
                     size_t item) {
  size_t row = request_ancestor(request, scope, item, slot->scope);
  return &request->sets[slot->scope->index].cells[row * slot->scope->column_count + slot->column];
}

bool test_passes(const test_t *test, const cell_t *cell) {
  if (cell->kind == KIND_NUMBER) return cell->number >= test->low && cell->number <= test->high;
  for (const char *const *text = test->texts; cell->kind == KIND_TEXT && *text; text++) {
    if (strcmp(*text, cell->text) == 0) return true;
  }
  return false;
}

bool request_holds(const request_t *request, const condition_t *condition, const scope_t *scope,
                   size_t item) {
  for (size_t i = 0; i < condition->count; i++) {
    const test_t *test = &condition->tests[i];
    if (!test_passes(test, request_cell(request, test->slot, scope, item))) return false;
  }
  return true;
}
