/* Works on horizontal runs of pixels, found from a bit for each pixel and joined by union-find, so
 * that its cost follows the text and not the page. */
#include "pipeline/steps/detect/blobs.h"

#include <math.h>

#include "base/memory.h"
#include "base/numbers.h"

typedef struct run {
  int32_t y;
  int32_t first;
  int32_t last;
  int32_t parent; /* An earlier run of the blob, or itself. */
  int32_t next;   /* The blob's next run, or 0. */
} run_t;

typedef struct runs {
  run_t *at;
  size_t count;
  size_t capacity;
} runs_t;

static int32_t root_of(run_t *runs, int32_t index) {
  while (runs[index].parent != index) index = runs[index].parent = runs[runs[index].parent].parent;
  return index;
}

static void join(run_t *runs, int32_t a, int32_t b) {
  a = root_of(runs, a);
  b = root_of(runs, b);
  runs[max_int(a, b)].parent = (int32_t)min_int(a, b);
}

static int32_t words_in_row(const heatmap_t *map) {
  return (int32_t)divide_up(map->width, MARK_BITS);
}

kernel_t heatmap_marking(const heatmap_t *map, float threshold) {
  const shape_t shape = {2, {map->height, words_in_row(map)}};
  return (kernel_t){KERNEL_FORMULA, .out = view_dense(NULL, DTYPE_I64, &shape),
                    .in = {{(void *)map->values, DTYPE_F32, shape, {map->width, MARK_BITS}}},
                    .formula = {FORMULA_MARK, .marking = {threshold, map->width}}};
}

static void add_run(runs_t *runs, int32_t y, int32_t first, int32_t end) {
  runs->at[runs->count] = (run_t){y, first, end - 1, (int32_t)runs->count, 0};
  runs->count++;
}

/* A run starts or ends wherever a pixel differs from the one to its left. `runs` must have room for
 * one in every two pixels. */
static void add_row(runs_t *runs, const heatmap_t *map, int32_t y) {
  const int32_t words = words_in_row(map);
  const uint64_t *row = map->marks + (size_t)y * words;
  const uint64_t *above = y ? row - words : row;
  uint64_t marked = 0;
  uint64_t grown = 0;
  int32_t first = 0;
  for (int32_t word = 0; word < words; word++) {
    const uint64_t was_marked = marked >> (MARK_BITS - 1);
    const uint64_t was_grown = grown >> (MARK_BITS - 1);
    marked = row[word] | above[word];
    if (!(marked | grown)) continue;
    grown = marked | marked << 1 | was_marked;
    for (uint64_t turns = grown ^ (grown << 1 | was_grown); turns; turns &= turns - 1) {
      const int bit = __builtin_ctzll(turns);
      const int32_t x = word * MARK_BITS + bit;
      if (grown >> bit & 1) {
        first = x;
      } else {
        add_run(runs, y, first, (int32_t)min_int(x, map->width));
      }
    }
  }
  if (grown >> (MARK_BITS - 1)) add_run(runs, y, first, map->width);
}

static void join_rows(run_t *runs, size_t above, size_t below, size_t end) {
  const size_t above_end = below;
  while (above < above_end && below < end) {
    if (runs[above].first <= runs[below].last + 1 && runs[below].first <= runs[above].last + 1) {
      join(runs, (int32_t)above, (int32_t)below);
    }
    if (runs[above].last < runs[below].last) {
      above++;
    } else {
      below++;
    }
  }
}

static bool find_runs(const heatmap_t *map, runs_t *runs) {
  size_t previous = 0;
  for (int32_t y = 0; y < map->height; y++) {
    const size_t start = runs->count;
    if (!memory_reserve(&runs->at, &runs->capacity, start + map->width / 2 + 1, sizeof(run_t))) {
      return false;
    }
    add_row(runs, map, y);
    join_rows(runs->at, previous, start, runs->count);
    previous = start;
  }
  return true;
}

/* Only the two ends of each row can be on the hull. `points` has room for six to a row. */
static rectangle_t rectangle_around(const run_t *runs, int32_t root, point_t *points) {
  size_t count = 0;
  for (int32_t index = root; !count || index; index = runs[index].next) {
    const run_t *run = &runs[index];
    if (!count || points[count - 1].y != run->y) {
      points[count] = (point_t){run->first, run->y};
      count += 2;
    }
    points[count - 1] = (point_t){run->last, run->y};
  }
  return smallest_rectangle(points, count, points + count);
}

pipeline_status_t find_blobs(const heatmap_t *map, blob_visitor_t *visit, void *context,
                             pipeline_error_t *error) {
  runs_t runs = {0};
  point_t *points = memory_take(sizeof *points * 6 * map->height);
  pipeline_status_t status = points && find_runs(map, &runs) ? PIPELINE_OK : error_no_memory(error);
  for (int32_t index = (int32_t)runs.count - 1; index > 0; index--) {
    run_t *root = &runs.at[root_of(runs.at, index)];
    if (root == &runs.at[index]) continue;
    runs.at[index].next = root->next;
    root->next = index;
  }
  for (int32_t index = 0; index < (int32_t)runs.count && !status; index++) {
    if (runs.at[index].parent != index) continue;
    const rectangle_t rectangle = rectangle_around(runs.at, index, points);
    status = visit(context, &rectangle, error);
  }
  memory_free(points);
  memory_free(runs.at);
  return status;
}

/* Narrows `span` to the x at which |x * slope + intercept| <= reach. */
static void narrow(double slope, double intercept, double reach, double span[2]) {
  if (fabs(slope) < 1e-9) {
    if (fabs(intercept) > reach) span[1] = -1;
    return;
  }
  const double low = (-copysign(reach, slope) - intercept) / slope;
  const double high = (copysign(reach, slope) - intercept) / slope;
  if (low > span[0]) span[0] = low;
  if (high < span[1]) span[1] = high;
}

double heatmap_mean(const heatmap_t *map, const rectangle_t *rectangle) {
  enum { ROWS_AHEAD = 2, FLOATS_A_LINE = 16 };
  const point_t centre = rectangle->centre;
  const point_t way = rectangle->direction;
  const double along = rectangle->length / 2 + 1e-6;
  const double across = rectangle->breadth / 2 + 1e-6;
  const double rise = fabs(way.y) * along + fabs(way.x) * across;
  const int32_t bottom = (int32_t)fmin(map->height - 1, floor(centre.y + rise));
  double total = 0;
  int64_t count = 0;
  for (int32_t y = (int32_t)fmax(0, ceil(centre.y - rise)); y <= bottom; y++) {
    double span[] = {0, map->width - 1};
    narrow(way.x, (y - centre.y) * way.y - centre.x * way.x, along, span);
    narrow(-way.y, (y - centre.y) * way.x + centre.x * way.y, across, span);
    if (span[0] > span[1]) continue;
    const float *row = map->values + (size_t)y * map->width;
    const int32_t first = (int32_t)ceil(span[0]);
    const int32_t end = (int32_t)span[1] + 1;
    /* The map has just come from the device, so none of it is in the cache. */
    for (int32_t x = first; x < end && y + ROWS_AHEAD <= bottom; x += FLOATS_A_LINE) {
      __builtin_prefetch(row + (size_t)ROWS_AHEAD * map->width + x);
    }
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int32_t x = first; x < end; x++) sum += row[x];
    total += sum;
    count += end - first;
  }
  return count ? total / (double)count : 0;
}
