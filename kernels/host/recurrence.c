/* KERNEL_RECURRENCE on the host. A task takes some rows of one direction through all the steps, so
 * that each weight is fetched once a step for all of them. */
#include "kernels/host/host_kernels.h"

/* A tile of sums is TILE_ROWS rows by TILE_UNITS weights' rows. */
enum { TILE_ROWS = MOST_DOT_ROWS, TILE_UNITS = 4, MOST_TASK_ROWS = 4 * TILE_ROWS, LEAST_TASKS = 4 };

typedef struct rows {
  const kernel_t *kernel;
  const float *weights;
  int64_t units;
  int count; /* Of the rows that have not ended, which the arrays list. */
  cells_t cells[MOST_TASK_ROWS];
  float *outs[MOST_TASK_ROWS];
} rows_t;

SHARED_INLINE float *part_of(const cells_t *cells, int part) {
  return cells->state + part * cells->pitch;
}

/* `count` is a constant where this is inlined. */
SHARED_INLINE void multiply_tile(const rows_t *rows, const cells_t *cells, int count, int part,
                                 int64_t first, int64_t end) {
  const float *weights[TILE_UNITS];
  UNROLLED(u, TILE_UNITS) {
    weights[u] = rows->weights + min_int(first + u, end - 1) * rows->kernel->in[1].strides[1];
  }
  const float *states[TILE_ROWS];
  floats4_t totals[TILE_ROWS];
  UNROLLED(r, count) states[r] = part_of(&cells[r], part);
  dot_with_four(states, count, weights, rows->units, totals);
  UNROLLED(r, count)
  UNROLLED(u, TILE_UNITS) cells[r].sums[min_int(first + u, end - 1)] = totals[r][u];
}

/* Sets the sums of gates `first` to `end` - 1 to their weights times a part of the state. */
SHARED_INLINE void multiply_gates(const rows_t *rows, int part, int64_t first, int64_t end) {
  end *= rows->units;
  for (int64_t next = first * rows->units; next < end; next += TILE_UNITS) {
    int row = 0;
    for (; row + TILE_ROWS <= rows->count; row += TILE_ROWS) {
      multiply_tile(rows, &rows->cells[row], TILE_ROWS, part, next, end);
    }
    for (; row < rows->count; row++) multiply_tile(rows, &rows->cells[row], 1, part, next, end);
  }
}

SHARED_INLINE void take_step(const rows_t *rows) {
  const recurrence_t *how = &rows->kernel->recurrence;
  const bool resets = resets_before_product(how);
  const bool prepares = resets || how->rounds_hidden;
  if (resets) multiply_gates(rows, STATE_HIDDEN, 0, GRU_CANDIDATE);
  for (const cells_t *row = rows->cells; prepares && row < rows->cells + rows->count; row++) {
    const float *hidden = part_of(row, STATE_HIDDEN);
    if (resets) {
      apply_reset(how, *row, hidden, part_of(row, STATE_OPERAND));
    } else {
      round_hidden(hidden, row->count, 0, row->count, part_of(row, STATE_OPERAND));
    }
  }
  multiply_gates(rows, prepares ? STATE_OPERAND : STATE_HIDDEN, resets ? GRU_CANDIDATE : 0,
                 rows->kernel->in[1].shape.dims[1] / rows->units);
  for (int row = 0; row < rows->count; row++) {
    step_cells(how, rows->cells[row]);
    memcpy(rows->outs[row], part_of(&rows->cells[row], STATE_HIDDEN), rows->units * sizeof(float));
  }
}

static int64_t rows_in_task(const kernel_t *kernel) {
  const int32_t *dims = kernel->out.shape.dims;
  const int64_t share = (int64_t)dims[0] * dims[1] / LEAST_TASKS;
  return share < TILE_ROWS ? 1 : min_int(share - share % TILE_ROWS, MOST_TASK_ROWS);
}

static float *run_at(const view_t *view, int64_t direction, int64_t row, int64_t time) {
  return (float *)view->data + direction * view->strides[0] + row * view->strides[1] +
         time * view->strides[2];
}

SHARED_INLINE void recur(const kernel_t *kernel, int64_t task) {
  const view_t *in = kernel->in;
  const int32_t *dims = kernel->out.shape.dims;
  const int32_t direction = (int32_t)(task % dims[0]);
  const int64_t first = task / dims[0] * rows_in_task(kernel);
  const int64_t end = min_int(first + rows_in_task(kernel), dims[1]);
  rows_t rows = {kernel, run_at(&in[1], direction, 0, 0), dims[3]};
  for (int32_t step = 0; step < dims[2]; step++) {
    rows.count = 0;
    for (int64_t row = first; row < end; row++) {
      const int32_t time = time_of_step(&kernel->recurrence, in, direction, (int32_t)row, step);
      if (time < 0) continue;
      float *state = run_at(&in[2], direction, row, 0);
      rows.outs[rows.count] = run_at(&kernel->out, direction, row, time);
      rows.cells[rows.count++] =
          (cells_t){state + STATE_SUMS * rows.units, run_at(&in[0], direction, row, time), state,
                    dims[3], dims[3]};
    }
    take_step(&rows);
  }
}

WIDELY_VECTORISED_TASK(recurrence_task, recur)

void host_recurrence(workers_t *workers, const kernel_t *kernel) {
  const int32_t *dims = kernel->out.shape.dims;
  workers_run_flushing(workers, recurrence_task, kernel,
                       dims[0] * divide_up(dims[1], rows_in_task(kernel)));
}
