/* Each place where lines start is tried as a gutter's right side. The rows that cross that place
 * cut the page into stretches. So do the tables and headings that span the columns without
 * happening to cross it. Each stretch loses its header and footer, and is then judged by the lines
 * that are nearest to the gutter on its two sides. */
#include "pipeline/reading/gutters.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "pipeline/reading/page_frame.h"

enum { LEFT, RIGHT, SIDES };
enum { MOST_PLACES = 512, MOST_HEADER_ROWS = 3, LEAST_TABLE_ROWS = 3 };

/* The share of its height by which a detector's outline reaches past the ink. */
static const double OUTLINE_MARGIN = 0.35;
/* The widest that a gutter is taken to be, in heights of a line. */
static const double WIDEST_GUTTER = 3.5;
/* From one row to the next, in pitches: a space that sets text off, and one that sets it apart. */
static const double BREAK = 1.35;
static const double WIDE_BREAK = 2.4;

/* A row of the page, as the place that is being tried sees it. */
typedef struct row {
  size_t first; /* The row's lines are those from `first` up to `end`. */
  size_t end;
  double y;
  double right;                      /* Where its last line ends. */
  const text_line_t *nearest[SIDES]; /* NULL for a side with no line. */
  bool spans;                        /* Whether the row belongs to no one column. */
} row_t;

typedef struct row_range {
  size_t first;
  size_t end;
} row_range_t;

struct gutter_search {
  double pitch;
  double x; /* The place that is being tried. */
  double next_y;
  double right; /* Where the longest row ends. */
  double *starts;
  size_t row_count;
  row_t rows[];
};

/* What the nearest lines on one side of a stretch are like. */
typedef struct side {
  size_t lines;
  size_t paragraphs; /* A line that stands alone counts as one. */
  size_t justified;  /* Lines that wrap, and end where the last such line did. */
  double wraps;
  size_t long_wraps; /* Lines that surely wrap, and are too long for a cell. */
  double widest;
  double extent; /* From the gutter to the far end of that side's rows. */
  double last_y;
} side_t;

gutter_search_t *gutter_search_create(size_t count, double pitch) {
  gutter_search_t *search = memory_take(sizeof *search + count * (sizeof(row_t) + sizeof(double)));
  if (search) *search = (gutter_search_t){pitch, .starts = (double *)(search->rows + count)};
  return search;
}

static double ink_start(const text_line_t *line) {
  return line->placed.left + OUTLINE_MARGIN * line->placed.height;
}

static double ink_end(const text_line_t *line) {
  return line->placed.right - OUTLINE_MARGIN * line->placed.height;
}

static double length_in_heights(const text_line_t *line) {
  return placed_width(&line->placed) / line->placed.height;
}

static void look_at_row(row_t *row, const text_line_t *lines, double x) {
  const text_line_t **nearest = row->nearest;
  nearest[LEFT] = nearest[RIGHT] = NULL;
  row->spans = false;
  for (const text_line_t *line = lines + row->first; line < lines + row->end; line++) {
    if (ink_start(line) >= x) {
      if (!nearest[RIGHT] || line->placed.left < nearest[RIGHT]->placed.left) nearest[RIGHT] = line;
    } else if (ink_end(line) < x) {
      if (!nearest[LEFT] || line->placed.right > nearest[LEFT]->placed.right) nearest[LEFT] = line;
    } else {
      row->spans = true;
    }
  }
}

static bool has_both_sides(const row_t *row) {
  return row->nearest[LEFT] && row->nearest[RIGHT];
}

static bool has_prose(const row_t *row) {
  return (row->nearest[LEFT] && row->nearest[LEFT]->in_paragraph) ||
         (row->nearest[RIGHT] && row->nearest[RIGHT]->in_paragraph);
}

/* From the row above to this one, in pitches. `row` may be one past the last. */
static double space_above(const gutter_search_t *search, size_t row) {
  if (row == 0) return INFINITY;
  const double y = row < search->row_count ? search->rows[row].y : search->next_y;
  return (y - search->rows[row - 1].y) / search->pitch;
}

/* Whether the row has something on the right that does not start where that column does, as a page
 * number has. */
static bool strays(const gutter_search_t *search, const row_t *row) {
  const text_line_t *line = row->nearest[RIGHT];
  return line && line->placed.left - search->x > 4 * line->placed.height;
}

/* ---- What spans the columns ------------------------------------------------------------------ */

/* Cells that touch the gutter from both sides belong to two tables, one in each column. */
static bool has_cells(const gutter_search_t *search, const row_t *row) {
  const double longest_cell = 6;
  const text_line_t *left = row->nearest[LEFT];
  const text_line_t *right = row->nearest[RIGHT];
  if (!left || !right) return false;
  const bool touch = ink_start(right) - search->x < right->placed.height / 2 &&
                     search->x - ink_end(left) < WIDEST_GUTTER * left->placed.height;
  return !touch && fmin(length_in_heights(left), length_in_heights(right)) < longest_cell;
}

/* A table is a run of rows with no prose, set off above and below, most of which have cells on both
 * sides. */
static void mark_tables(gutter_search_t *search) {
  row_t *rows = search->rows;
  for (size_t first = 0, end = 0; first < search->row_count; first = max_int(end, first + 1)) {
    size_t with_cells = 0;
    for (end = first; end < search->row_count && !rows[end].spans && !has_prose(&rows[end]);
         end++) {
      with_cells += has_cells(search, &rows[end]);
    }
    const bool set_off = space_above(search, first) >= BREAK && space_above(search, end) >= BREAK;
    if (!set_off || with_cells < LEAST_TABLE_ROWS || 2 * with_cells <= end - first) continue;
    for (size_t row = first; row < end; row++) rows[row].spans = true;
  }
}

/* A heading may be too short to cross the gutter. It shows in both columns ending above it and
 * starting again, level, below it. */
static bool is_short_heading(const gutter_search_t *search, size_t index) {
  const size_t most_uneven_rows = 4;
  const row_t *row = &search->rows[index];
  if (row->nearest[RIGHT] || has_prose(row) || index + 1 == search->row_count ||
      space_above(search, index) < BREAK || space_above(search, index + 1) < BREAK ||
      !has_both_sides(row + 1) || strays(search, row + 1)) {
    return false;
  }
  for (size_t back = 1; back <= index && back <= most_uneven_rows; back++) {
    if ((row - back)->nearest[RIGHT]) return !strays(search, row - back);
  }
  return false;
}

/* ---- Headers and footers --------------------------------------------------------------------- */

/* A running head or foot has its right part at the page's edge, or has no other. A centred caption
 * beside the other column's heading has neither. */
static bool runs_across(const gutter_search_t *search, const row_t *row) {
  return strays(search, row) &&
         (!row->nearest[LEFT] || search->right - row->right < 2 * search->pitch);
}

static row_range_t without_header(const gutter_search_t *search, row_range_t range) {
  const size_t end = min_int(range.first + MOST_HEADER_ROWS, range.end - 1);
  for (size_t row = range.first; row < end && !has_prose(&search->rows[row]); row++) {
    const double space = space_above(search, row + 1);
    const bool comes_first_anyway = row == range.first && !search->rows[row].nearest[RIGHT];
    if (comes_first_anyway || space >= WIDE_BREAK ||
        (space >= BREAK && runs_across(search, &search->rows[row]))) {
      range.first = row + 1;
    }
  }
  return range;
}

/* Whether a row that is set off under the columns is no part of them. On the left that shows in
 * both columns ending just above it, or in its being about as near to what follows as to them. */
static bool follows_the_columns(const gutter_search_t *search, size_t index) {
  const row_t *row = &search->rows[index];
  if (row->nearest[RIGHT]) return runs_across(search, row);
  return row[-1].nearest[RIGHT] ||
         space_above(search, index + 1) < 1.2 * space_above(search, index);
}

static row_range_t without_footer(const gutter_search_t *search, row_range_t range) {
  const size_t first = max_int((int64_t)range.end - MOST_HEADER_ROWS, range.first + 1);
  for (size_t row = range.end - 1; row >= first && !has_prose(&search->rows[row]); row--) {
    const double space = space_above(search, row);
    if (space >= WIDE_BREAK || (space >= BREAK && follows_the_columns(search, row))) {
      range.end = row;
    }
  }
  return range;
}

/* ---- Judging a stretch ----------------------------------------------------------------------- */

static double widest_wrapping_line(const gutter_search_t *search, row_range_t range, int which) {
  double widest = 0;
  for (size_t row = range.first; row < range.end; row++) {
    const text_line_t *line = search->rows[row].nearest[which];
    if (line && line->wraps > 0) widest = fmax(widest, placed_width(&line->placed));
  }
  return widest;
}

/* Prose wraps because it has reached its column's edge, so only lines that come near it count. */
static side_t survey(const gutter_search_t *search, const text_line_t *lines, row_range_t range,
                     int which) {
  const double longest_cell = 14;
  const double sign = which == LEFT ? -1 : 1;
  const double full = 0.7 * widest_wrapping_line(search, range, which);
  side_t side = {0};
  double last_end = NAN;
  for (const row_t *row = search->rows + range.first; row < search->rows + range.end; row++) {
    const text_line_t *line = row->nearest[which];
    if (!line) continue;
    side.lines++;
    side.paragraphs += line->wraps == 0;
    side.widest = fmax(side.widest, placed_width(&line->placed));
    side.last_y = row->y;
    if (line->wraps > 0 && placed_width(&line->placed) >= full) {
      side.wraps += line->wraps;
      side.long_wraps += line->wraps == 1 && length_in_heights(line) >= longest_cell;
      side.justified += fabs(line->placed.right - last_end) < line->placed.height / 3;
      last_end = line->placed.right;
    }
    for (line = lines + row->first; line < lines + row->end; line++) {
      const double far = which == LEFT ? line->placed.left : line->placed.right;
      side.extent = fmax(side.extent, sign * (far - search->x));
    }
  }
  return side;
}

static bool is_prose(const side_t *side) {
  return side->long_wraps >= 3 || (side->wraps >= 1.5 && side->wraps >= 0.35 * (double)side->lines);
}

/* Whether what lies beside prose is a column of its own, such as a figure, a listing or the last
 * few lines, and not the other cells of rows that each hold some prose. */
static bool stands_alone(const side_t *other, const side_t *prose, size_t level_rows,
                         double middle_y) {
  const bool as_wide = other->widest >= 0.7 * prose->widest && other->widest <= 1.4 * prose->widest;
  const bool justified = prose->justified >= 4 && (double)prose->justified >= 0.7 * prose->wraps;
  if (as_wide && other->wraps >= 1) return true;
  if (other->extent < 0.4 * prose->widest) return false;
  if ((justified && other->extent >= 0.7 * prose->widest) || other->last_y < middle_y) return true;
  const bool level = 4 * level_rows >= 3 * other->lines;
  const bool one_for_each = fabs((double)other->lines / (double)prose->paragraphs - 1) <= 0.35;
  return !level && !one_for_each;
}

/* How much speaks for reading the stretch as two columns; 0 if it should be read by rows. */
static double weigh(const gutter_search_t *search, const text_line_t *lines, row_range_t range) {
  const row_t *rows = search->rows;
  const side_t left = survey(search, lines, range, LEFT);
  const side_t right = survey(search, lines, range, RIGHT);
  if (!left.lines || !right.lines) return 0;
  const size_t level_rows = left.lines + right.lines - (range.end - range.first);
  const double middle_y = (rows[range.first].y + rows[range.end - 1].y) / 2;
  const bool columns = is_prose(&left)
                           ? is_prose(&right) || stands_alone(&right, &left, level_rows, middle_y)
                           : is_prose(&right) && stands_alone(&left, &right, level_rows, middle_y);
  const double height = (rows[range.end - 1].y - rows[range.first].y) / search->pitch;
  return columns ? height + left.wraps + right.wraps : 0;
}

/* Replaces `*best` if a stretch at `search->x` outweighs it. */
static void try_place(gutter_search_t *search, const text_line_t *lines, gutter_t *best,
                      double *best_weight) {
  row_t *rows = search->rows;
  for (size_t i = 0; i < search->row_count; i++) look_at_row(&rows[i], lines, search->x);
  mark_tables(search);
  for (size_t i = 0; i < search->row_count; i++) {
    rows[i].spans = rows[i].spans || is_short_heading(search, i);
  }
  for (size_t first = 0, end = 0; first < search->row_count; first = ++end) {
    while (end < search->row_count && !rows[end].spans) end++;
    if (end - first < 2) continue;
    const row_range_t range =
        without_footer(search, without_header(search, (row_range_t){first, end}));
    const double weight = weigh(search, lines, range);
    if (weight <= *best_weight) continue;
    *best_weight = weight;
    *best = (gutter_t){search->x, rows[range.first].first, rows[range.end - 1].end};
  }
}

static int ascending(const void *left, const void *right) {
  const double a = *(const double *)left;
  const double b = *(const double *)right;
  return (a > b) - (a < b);
}

bool find_gutter(gutter_search_t *search, const text_line_t *lines, size_t count, double next_y,
                 gutter_t *out) {
  if (count < 3 || !(search->pitch > 0)) return false;
  search->next_y = next_y;
  search->row_count = 0;
  for (size_t first = 0, end = 0; first < count; first = end) {
    end = row_end(lines, count, first);
    const double y = (lines[first].placed.y + lines[end - 1].placed.y) / 2;
    double right = -INFINITY;
    for (size_t i = first; i < end; i++) right = fmax(right, lines[i].placed.right);
    search->right = first ? fmax(search->right, right) : right;
    search->rows[search->row_count++] = (row_t){first, end, y, right};
  }
  double *starts = search->starts;
  for (size_t i = 0; i < count; i++) starts[i] = ink_start(&lines[i]);
  qsort(starts, count, sizeof *starts, ascending);
  const double step = fmax(search->pitch / 3, (starts[count - 1] - starts[0]) / MOST_PLACES);
  double weight = 0;
  search->x = starts[0];
  for (size_t i = 1; i < count; i++) {
    if (starts[i] < search->x + step) continue;
    search->x = starts[i];
    try_place(search, lines, out, &weight);
  }
  return weight > 0;
}
