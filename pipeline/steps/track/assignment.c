/* The Hungarian method by shortest augmenting paths, with Dijkstra's search. A pair costs minus its
 * gain, and each row has a spare column of its own, at no cost, which stands for being unpaired. */
#include "pipeline/steps/track/assignment.h"

typedef struct row {
  offers_t offers;
  size_t column;
  double potential;
} row_t;

typedef struct column {
  size_t row;
  double potential;
  /* The rest holds only in the search for the row `seen_by` - 1. */
  size_t seen_by;
  double distance;
  size_t reached_from;
  size_t heap_place; /* UNPAIRED once the distance is final. */
} column_t;

struct assignment {
  row_t *rows;
  size_t row_count;
  column_t *columns; /* The real ones, and then the spares. */
  size_t real_columns;
  size_t *heap; /* The columns that the search has reached, the nearest first. */
  size_t heap_count;
  size_t *settled; /* The paired columns whose distance is final. */
  size_t settled_count;
};

assignment_t *assignment_begin(size_t most_rows, size_t columns, arena_t *arena) {
  const size_t all = columns + most_rows;
  const assignment_t fresh = {.rows = arena_zeroed(arena, most_rows, sizeof(row_t)),
                              .columns = arena_zeroed(arena, all, sizeof(column_t)),
                              .real_columns = columns,
                              .heap = arena_zeroed(arena, all, sizeof(size_t)),
                              .settled = arena_zeroed(arena, most_rows, sizeof(size_t))};
  if (!fresh.rows || !fresh.columns || !fresh.heap || !fresh.settled) return NULL;
  for (size_t i = 0; i < all; i++) fresh.columns[i].row = UNPAIRED;
  return arena_copy(arena, &fresh, sizeof fresh);
}

size_t assignment_column(const assignment_t *assignment, size_t row) {
  const size_t column = assignment->rows[row].column;
  return column < assignment->real_columns ? column : UNPAIRED;
}

/* ---- The heap -------------------------------------------------------------------------------- */

/* Among equals a free column comes first, since it ends the search. */
static bool is_nearer(const assignment_t *assignment, size_t a, size_t b) {
  const column_t *first = &assignment->columns[a];
  const column_t *second = &assignment->columns[b];
  if (first->distance != second->distance) return first->distance < second->distance;
  return first->row == UNPAIRED && second->row != UNPAIRED;
}

static void put(assignment_t *assignment, size_t place, size_t column) {
  assignment->heap[place] = column;
  assignment->columns[column].heap_place = place;
}

static void rise(assignment_t *assignment, size_t column) {
  size_t place = assignment->columns[column].heap_place;
  for (; place && is_nearer(assignment, column, assignment->heap[(place - 1) / 2]);
       place = (place - 1) / 2) {
    put(assignment, place, assignment->heap[(place - 1) / 2]);
  }
  put(assignment, place, column);
}

static size_t take_nearest(assignment_t *assignment) {
  const size_t *heap = assignment->heap;
  const size_t nearest = heap[0];
  const size_t count = --assignment->heap_count;
  const size_t last = heap[count];
  size_t place = 0;
  for (size_t child; (child = 2 * place + 1) < count; place = child) {
    child += child + 1 < count && is_nearer(assignment, heap[child + 1], heap[child]);
    if (!is_nearer(assignment, heap[child], last)) break;
    put(assignment, place, heap[child]);
  }
  put(assignment, place, last);
  assignment->columns[nearest].heap_place = UNPAIRED;
  return nearest;
}

/* ---- The search ------------------------------------------------------------------------------ */

static void reach(assignment_t *assignment, size_t row, double row_distance, offer_t offer) {
  column_t *column = &assignment->columns[offer.column];
  const double distance =
      row_distance - offer.gain - assignment->rows[row].potential - column->potential;
  if (column->seen_by != assignment->row_count) {
    column->seen_by = assignment->row_count;
    column->heap_place = assignment->heap_count++;
  } else if (column->heap_place == UNPAIRED || distance >= column->distance) {
    return;
  }
  column->distance = distance;
  column->reached_from = row;
  rise(assignment, offer.column);
}

/* Gives the nearest free column. The new row's spare is one, so the search always ends. */
static size_t find_free_column(assignment_t *assignment, size_t row) {
  assignment->heap_count = assignment->settled_count = 0;
  for (double distance = 0;;) {
    const offers_t *offers = &assignment->rows[row].offers;
    for (size_t i = 0; i < offers->count; i++) reach(assignment, row, distance, offers->at[i]);
    reach(assignment, row, distance, (offer_t){assignment->real_columns + row});
    const size_t nearest = take_nearest(assignment);
    row = assignment->columns[nearest].row;
    if (row == UNPAIRED) return nearest;
    distance = assignment->columns[nearest].distance;
    assignment->settled[assignment->settled_count++] = nearest;
  }
}

void assignment_add_row(assignment_t *assignment, offers_t offers) {
  const size_t added = assignment->row_count++;
  assignment->rows[added] = (row_t){offers, UNPAIRED};
  size_t column = find_free_column(assignment, added);
  const double length = assignment->columns[column].distance;
  assignment->rows[added].potential = length;
  for (size_t i = 0; i < assignment->settled_count; i++) {
    column_t *settled = &assignment->columns[assignment->settled[i]];
    assignment->rows[settled->row].potential += length - settled->distance;
    settled->potential -= length - settled->distance;
  }
  while (column != UNPAIRED) {
    const size_t row = assignment->columns[column].reached_from;
    const size_t given_up = assignment->rows[row].column;
    assignment->columns[column].row = row;
    assignment->rows[row].column = column;
    column = given_up;
  }
}
