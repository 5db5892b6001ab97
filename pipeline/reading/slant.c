#include "pipeline/reading/slant.h"

#include <math.h>
#include <stdlib.h>

#include "base/numbers.h"

/* A ballot has SLOPE_STEPS slopes on each side of zero, and there is one for each of the fans. */
enum { SLOPE_STEPS = 32, SLOPES = 2 * SLOPE_STEPS + 1, FAN_STEPS = 6, FANS = 2 * FAN_STEPS + 1 };
/* A line is compared with this many of those below it. */
enum { NEIGHBOURS = 24 };

/* How far a detector's corners stray, as a share of the line's height. */
static const double CORNER_ERROR = 0.35;
/* How far the middles of two lines in one row stray, and the ends of two on one margin, as shares
 * of a line's height. */
static const double ROW_ERROR = 0.4;
static const double MARGIN_ERROR = 0.25;
static const double STEEPEST = 0.15;
static const double WIDEST_FAN = 0.06;

/* Straight lines that may spread as a fan's ribs do. The one that passes `position` from the middle
 * of the page has the slope `middle` + `spread` * position. */
typedef struct fan {
  double middle;
  double spread;
} fan_t;

/* Votes for the slopes from -`reach` to `reach`. Until they are counted the arrays hold second
 * differences, so that a vote for a wide range of slopes costs no more than for a narrow one. */
typedef struct ballot {
  double reach;
  double votes[SLOPES + 1];
  double positions[SLOPES + 1]; /* Summed by the votes' weights. */
} ballot_t;

/* Two points that may lie on one row or one margin, which would pass `position`. */
typedef struct pair {
  double along;
  double off;
  double error;
  double position;
} pair_t;

static double slope_at(const ballot_t *ballot, int index) {
  return (index - SLOPE_STEPS) * ballot->reach / SLOPE_STEPS;
}

/* From the fractional index `start` on, adds `rise` more votes to each slope than to the last. */
static inline void add_ramp(ballot_t *ballot, double start, double rise, double position) {
  if (start >= SLOPES - 1) return;
  const int before = start < 0 ? -1 : (int)start;
  const double late = (start - before) * rise;
  ballot->votes[before + 1] += rise - late;
  ballot->votes[before + 2] += late;
  ballot->positions[before + 1] += (rise - late) * position;
  ballot->positions[before + 2] += late * position;
}

/* The pair gives a whole vote to each slope that leaves it within half its error of being in line,
 * and less to those that leave it within the error. Whole votes make a ballot count pairs, so that
 * one more row in line outweighs any noise. It votes in `count` ballots of one reach, in each of
 * which it is first straightened by that one's spread. */
static inline void vote(ballot_t *ballots, const double *spreads, int count, pair_t pair) {
  const double along = fabs(pair.along);
  if (!(along > pair.error)) return;
  const double steps = SLOPE_STEPS / (ballots->reach * pair.along);
  const double half = (pair.error * fabs(steps) + 0.5) / 2;
  const double rise = 1 / half;
  for (int i = 0; i < count; i++) {
    const double off = pair.off - spreads[i] * pair.position * pair.along;
    if (!(fabs(off) < along * ballots->reach + pair.error)) continue;
    const double centre = off * steps + SLOPE_STEPS;
    add_ramp(&ballots[i], centre - 2 * half, rise, pair.position);
    add_ramp(&ballots[i], centre - half, -rise, pair.position);
    add_ramp(&ballots[i], centre + half, -rise, pair.position);
    add_ramp(&ballots[i], centre + 2 * half, rise, pair.position);
  }
}

static void count_votes(ballot_t *ballot) {
  for (int pass = 0; pass < 2; pass++) {
    for (int i = 1; i < SLOPES; i++) {
      ballot->votes[i] += ballot->votes[i - 1];
      ballot->positions[i] += ballot->positions[i - 1];
    }
  }
}

/* A tie, to within rounding, goes to the least slope. */
static int winner_of(const ballot_t *ballot) {
  const double rounding = 1e-6;
  int best = SLOPE_STEPS;
  for (int away = 1; away <= SLOPE_STEPS; away++) {
    for (int i = SLOPE_STEPS - away; i <= SLOPE_STEPS + away; i += 2 * away) {
      if (ballot->votes[i] > ballot->votes[best] + rounding) best = i;
    }
  }
  return best;
}

/* ---- Margins --------------------------------------------------------------------------------- */

static void vote_for_margin(ballot_t halves[2], double x, double other_x, pair_t pair) {
  pair.off = other_x - x;
  pair.position = (x + other_x) / 2;
  vote(&halves[pair.position > 0], &(double){0}, 1, pair);
}

/* The fan through the straightest margin of each half of the page. `*support` grows to 1 with those
 * margins' votes. */
static fan_t find_margins(const text_line_t *lines, size_t count, double half_width,
                          double *support) {
  ballot_t halves[2] = {{STEEPEST}, {STEEPEST}};
  for (size_t i = 0; i < count; i++) {
    for (size_t k = i + 1; k < count && k <= i + 3 * NEIGHBOURS; k += 1 + (k - i) / 3) {
      const placed_t *a = &lines[i].placed;
      const placed_t *b = &lines[k].placed;
      const pair_t pair = {b->y - a->y, .error = MARGIN_ERROR * lesser(a->height, b->height)};
      if (pair.along * STEEPEST < 2 * pair.error) continue; /* Any slope would suit them. */
      vote_for_margin(halves, a->left, b->left, pair);
      vote_for_margin(halves, a->right, b->right, pair);
    }
  }
  double votes[2];
  point_t ribs[2]; /* Position and slope. */
  for (int half = 0; half < 2; half++) {
    count_votes(&halves[half]);
    const int best = winner_of(&halves[half]);
    votes[half] = halves[half].votes[best];
    ribs[half] =
        (point_t){halves[half].positions[best] / votes[half], slope_at(&halves[half], best)};
  }
  *support = fmin(1, (votes[0] + votes[1]) / (double)count);
  const bool both = fmin(votes[0], votes[1]) >= fmax(3, 0.4 * fmax(votes[0], votes[1])) &&
                    ribs[1].x - ribs[0].x > half_width / 2;
  if (!both) return (fan_t){ribs[votes[1] > votes[0]].y, 0};
  const double spread = (ribs[1].y - ribs[0].y) / (ribs[1].x - ribs[0].x);
  return (fan_t){ribs[0].y - spread * ribs[0].x, spread};
}

/* ---- Rows ------------------------------------------------------------------------------------ */

/* A ballot for each of several spreads. */
typedef struct election {
  double spreads[FANS];
  ballot_t ballots[FANS];
} election_t;

/* The spread that the lines' own slopes suggest, by least squares, and how wrong that may be,
 * decide what is put to the vote. False if no line is long and tall enough to have a slope. */
static bool open_election(election_t *election, const text_line_t *lines, size_t count,
                          double half_height) {
  double areas = 0;
  double squares = 0;
  double moment = 0;
  double inertia = 0;
  for (size_t i = 0; i < count; i++) {
    const placed_t *line = &lines[i].placed;
    const double square = placed_width(line) * placed_width(line);
    if (!(fabs(line->slope) < 2 * STEEPEST)) continue;
    areas += placed_width(line) * line->height;
    squares += square;
    moment += square * line->y * line->slope;
    inertia += square * (line->y * line->y + line->height * line->height);
  }
  if (!(areas >= 1)) return false;
  const double reach = fmin(STEEPEST, CORNER_ERROR * areas / squares);
  const double suggested = moment / inertia;
  const double step = fmin(reach, WIDEST_FAN) / half_height / FAN_STEPS;
  const double nearest = step * round(suggested / step); /* So that 0 itself may be among them. */
  for (int fan = 0; fan < FANS; fan++) {
    election->spreads[fan] = nearest + (fan - FAN_STEPS) * step;
    election->ballots[fan] = (ballot_t){reach};
  }
  return true;
}

static void vote_for_row(election_t *election, pair_t pair) {
  vote(election->ballots, election->spreads, FANS, pair);
}

/* A slope that pairs each word with the next row's price lines up nearly as many rows as the right
 * one does. `square`, the slope at right angles to the margins, decides between them. */
static fan_t find_rows(const text_line_t *lines, size_t count, double half_height, double square,
                       double support) {
  const double square_votes = 0.9 * support; /* Just under one row's. */
  const double square_error = 0.03;
  const double cost_of_spread = 0.05 * (double)count * half_height / WIDEST_FAN;
  election_t election;
  if (!open_election(&election, lines, count, half_height)) return (fan_t){0, 0};
  for (size_t i = 0; i < count; i++) {
    const placed_t *a = &lines[i].placed;
    const double width = placed_width(a);
    vote_for_row(&election, (pair_t){width, width * a->slope, CORNER_ERROR * a->height, a->y});
    for (size_t k = i + 1; k < count && k <= i + NEIGHBOURS; k++) {
      const placed_t *b = &lines[k].placed;
      const pair_t pair = {placed_middle(b) - placed_middle(a), b->y - a->y,
                           ROW_ERROR * lesser(a->height, b->height), (a->y + b->y) / 2};
      const bool apart = a->right < b->left || b->right < a->left;
      if (apart && pair.off < STEEPEST * fabs(pair.along)) vote_for_row(&election, pair);
    }
  }
  fan_t best = {0, 0};
  double most = 0;
  for (int fan = 0; fan < FANS; fan++) {
    ballot_t *ballot = &election.ballots[fan];
    count_votes(ballot);
    for (int i = 0; i < SLOPES; i++) {
      ballot->votes[i] +=
          square_votes * (1 - lesser(1, fabs(slope_at(ballot, i) - square) / square_error));
    }
    const int winner = winner_of(ballot);
    const double votes = ballot->votes[winner] - cost_of_spread * fabs(election.spreads[fan]);
    if (!(votes > most)) continue;
    most = votes;
    best = (fan_t){slope_at(ballot, winner), election.spreads[fan]};
  }
  return best;
}

/* ---- Both ------------------------------------------------------------------------------------ */

/* Moves the origin to the middle of the text, and returns half its width and height. */
static point_t centre_lines(text_line_t *lines, size_t count) {
  box_t bounds = {INFINITY, lines[0].placed.y, -INFINITY, lines[count - 1].placed.y};
  for (size_t i = 0; i < count; i++) {
    bounds.left = fmin(bounds.left, lines[i].placed.left);
    bounds.right = fmax(bounds.right, lines[i].placed.right);
  }
  const point_t half = {(bounds.right - bounds.left) / 2, (bounds.bottom - bounds.top) / 2};
  for (size_t i = 0; i < count; i++) {
    lines[i].placed.left -= bounds.left + half.x;
    lines[i].placed.right -= bounds.left + half.x;
    lines[i].placed.y -= bounds.top + half.y;
  }
  return (point_t){half.x, fmax(half.y, lines[0].placed.height)};
}

/* The position of the rib that passes through a point, `along` the fan and `across` it. */
static double rib_through(fan_t fan, double along, double across) {
  return (across - fan.middle * along) / fmax(0.5, 1 + fan.spread * along);
}

void remove_slant(text_line_t *lines, size_t count) {
  const point_t half = centre_lines(lines, count);
  double support = 0;
  const fan_t margins = find_margins(lines, count, half.x, &support);
  const fan_t rows = find_rows(lines, count, half.y, -margins.middle, support);
  for (size_t i = 0; i < count; i++) {
    placed_t *line = &lines[i].placed;
    const placed_t before = *line;
    const double half_drop = (rows.middle + rows.spread * before.y) * placed_width(&before) / 2;
    line->left = rib_through(margins, before.y - half_drop, before.left);
    line->right = rib_through(margins, before.y + half_drop, before.right);
    line->y = rib_through(rows, placed_middle(&before), before.y);
  }
}
