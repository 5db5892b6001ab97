#include "pipeline/run/kept_answers.h"

#include <stdlib.h>

#include "base/numbers.h"
#include "pipeline/run/stored_cells.h"

typedef struct entry {
  _Alignas(16) uint64_t id;
  double age;    /* The track's, when it was answered. */
  size_t offset; /* Of its stored cells, from the start of the shelf. */
  size_t bytes;
} entry_t;

/* A keeper's part of the state. The entries are in order of id, and their cells follow them. */
typedef struct shelf {
  size_t count;
  entry_t entries[];
} shelf_t;

/* An answer on its way to a new shelf. */
typedef struct answer {
  entry_t entry;
  const char *cells;
  struct answer *next;
} answer_t;

/* For structs that start with an id. */
static int by_id(const void *left, const void *right) {
  const uint64_t a = *(const uint64_t *)left;
  const uint64_t b = *(const uint64_t *)right;
  return (a > b) - (a < b);
}

static entry_t track_of(const request_t *request, const step_t *keeper, const scope_t *scope,
                        size_t item) {
  const slot_t *outputs = keeper->keeping.tracker->outputs;
  return (entry_t){(uint64_t)request_cell(request, &outputs[TRACK_ID], scope, item)->number,
                   request_cell(request, &outputs[TRACK_AGE], scope, item)->number};
}

static const entry_t *find_entry(const shelf_t *shelf, uint64_t id) {
  return shelf ? bsearch(&id, shelf->entries, shelf->count, sizeof(entry_t), by_id) : NULL;
}

bool track_is_due(const request_t *request, keeper_set_t keepers, const scope_t *scope,
                  size_t item) {
  for (size_t i = 0; i < request->definition->keeper_count; i++) {
    if (!(keepers >> i & 1)) continue;
    const step_t *keeper = request->definition->keepers[i];
    const entry_t track = track_of(request, keeper, scope, item);
    const entry_t *kept = find_entry(state_read(request->state, keeper), track.id);
    const int every = keeper->keeping.every;
    if (!kept || (every && track.age - kept->age >= every)) return true;
  }
  return false;
}

/* ---- A chunk --------------------------------------------------------------------------------- */

/* The item's cell for an output that is kept, or NULL for one that nothing reads. */
static cell_t *kept_cell(const request_t *request, const step_t *step, size_t output, size_t item) {
  const slot_t *slot = &step->outputs[output];
  return request_use(request, slot)->read ? request_cell(request, slot, step->scope, item) : NULL;
}

static pipeline_status_t fetch_answers(const step_batch_t *batch, pipeline_error_t *error) {
  request_t *request = batch->request;
  const size_t outputs = batch->step->output_count;
  const cell_t **cells = arena_zeroed(&request->arena, batch->count * outputs, sizeof(cell_t *));
  if (!cells) return error_no_memory(error);
  size_t count = 0;
  for (size_t i = 0; i < batch->count * outputs; i++) {
    const cell_t *cell = kept_cell(request, batch->step, i % outputs, batch->items[i / outputs]);
    if (cell) cells[count++] = cell;
  }
  return cells_fetch(request, cells, count, error);
}

static bool has_answer(const request_t *request, const step_t *step, size_t item) {
  for (size_t i = 0; i < step->output_count; i++) {
    const cell_t *cell = kept_cell(request, step, i, item);
    if (cell && cell->kind != KIND_NULL) return true;
  }
  return false;
}

static pipeline_status_t note_answer(request_t *request, const step_t *step, size_t item,
                                     pipeline_error_t *error) {
  entry_t entry = track_of(request, step, step->scope, item);
  for (size_t i = 0; i < step->output_count; i++) {
    const cell_t *cell = kept_cell(request, step, i, item);
    if (cell) entry.bytes += cell_stored_bytes(cell);
  }
  answer_t *answer = arena_take(&request->arena, sizeof *answer);
  char *to = arena_take(&request->arena, entry.bytes);
  if (!answer || !to) return error_no_memory(error);
  step_record_t *record = &request->records[step->position];
  *answer = (answer_t){entry, to, record->answers};
  record->answers = answer;
  for (size_t i = 0; i < step->output_count; i++) {
    const cell_t *cell = kept_cell(request, step, i, item);
    if (cell) cell_store(cell, &to);
  }
  return PIPELINE_OK;
}

static pipeline_status_t give_kept_answer(request_t *request, const step_t *step, size_t item,
                                          pipeline_error_t *error) {
  const shelf_t *shelf = state_read(request->state, step);
  const entry_t *entry = find_entry(shelf, track_of(request, step, step->scope, item).id);
  if (!entry) return PIPELINE_OK;
  const char *from = (const char *)shelf + entry->offset;
  pipeline_status_t status = PIPELINE_OK;
  for (size_t i = 0; i < step->output_count && !status; i++) {
    cell_t *cell = kept_cell(request, step, i, item);
    if (cell) status = cell_restore(request, &from, cell, error);
  }
  return status;
}

pipeline_status_t kept_answers_exchange(const step_batch_t *batch, item_range_t chunk,
                                        pipeline_error_t *error) {
  request_t *request = batch->request;
  if (!request->state->old) return PIPELINE_OK;
  pipeline_status_t status = batch->count ? fetch_answers(batch, error) : PIPELINE_OK;
  for (size_t item = chunk.first, k = 0; item < chunk.end && !status; item++) {
    const bool ran = k < batch->count && batch->items[k] == item;
    k += ran;
    status = ran && has_answer(request, batch->step, item)
                 ? note_answer(request, batch->step, item, error)
                 : give_kept_answer(request, batch->step, item, error);
  }
  return status;
}

/* ---- The new state --------------------------------------------------------------------------- */

/* Lists the new answers, and the old ones that still stand, in order of id. */
static answer_t *gather_answers(request_t *request, const step_t *keeper, size_t *count) {
  const shelf_t *old = state_read(request->state, keeper);
  const size_t room = request->sets[keeper->scope->index].count + (old ? old->count : 0);
  answer_t *answers = arena_zeroed(&request->arena, room, sizeof *answers);
  if (!answers) return NULL;
  size_t fresh = 0;
  for (const answer_t *at = request->records[keeper->position].answers; at; at = at->next) {
    answers[fresh++] = *at;
  }
  qsort(answers, fresh, sizeof *answers, by_id);
  *count = fresh;
  const step_t *tracker = keeper->keeping.tracker;
  const void *tracks = state_written(request->state, tracker);
  for (size_t i = 0; old && i < old->count; i++) {
    const entry_t *entry = &old->entries[i];
    if (tracker->type->has_track(tracks, entry->id) &&
        !bsearch(entry, answers, fresh, sizeof *answers, by_id)) {
      answers[(*count)++] = (answer_t){*entry, (const char *)old + entry->offset};
    }
  }
  qsort(answers, *count, sizeof *answers, by_id);
  return answers;
}

static pipeline_status_t write_shelf(request_t *request, const step_t *keeper,
                                     pipeline_error_t *error) {
  size_t count = 0;
  answer_t *answers = gather_answers(request, keeper, &count);
  if (!answers) return error_no_memory(error);
  size_t bytes = sizeof(shelf_t) + count * sizeof(entry_t);
  for (size_t i = 0; i < count; i++) {
    answers[i].entry.offset = bytes;
    bytes += answers[i].entry.bytes;
  }
  shelf_t *shelf = NULL;
  const pipeline_status_t status =
      state_write(request->state, request->definition, keeper, bytes, (void **)&shelf, error);
  if (status != PIPELINE_OK) return error_prefix(error, status, "step '%s'", keeper->name);
  shelf->count = count;
  for (size_t i = 0; i < count; i++) {
    shelf->entries[i] = answers[i].entry;
    memcpy((char *)shelf + answers[i].entry.offset, answers[i].cells, answers[i].entry.bytes);
  }
  return PIPELINE_OK;
}

pipeline_status_t kept_answers_write(request_t *request, pipeline_error_t *error) {
  pipeline_status_t status = PIPELINE_OK;
  for (size_t i = 0; i < request->definition->keeper_count && !status; i++) {
    const step_t *keeper = request->definition->keepers[i];
    if (request->records[keeper->position].answers) status = write_shelf(request, keeper, error);
  }
  return status;
}
