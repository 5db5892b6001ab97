/* A 3 by 3 convolution by Winograd's F(2 x 2, 3 x 3), which takes 16 multiplications for a *square*
 * of four outputs in place of 36. The square's 4 by 4 inputs and the weights are each transformed
 * to 16 *places*, multiplied place by place, and transformed back. The transforms only add and
 * halve, so results are about as exact as the direct ones.
 *
 * The weights are transformed as they are used, so a model needs no more memory for them. */
#include <stdatomic.h>

#include "kernels/host/conv_ending.h"

/* A task has these many squares and outputs, and takes the inputs a run at a time. All that it
 * transforms then stays in the second cache. */
enum { TASK_SQUARES = 48, TASK_PANELS = 4, RUN = 64, PLACES = 16 };
enum { NARROW_SQUARES = 6, WIDE_SQUARES = 8 };
enum { PANEL_GROUPS = HOST_PANEL / CHANNEL_GROUP };
/* Without it, a value's 16 places would compete for one set of the first cache. */
enum { STAGGER = 16 };

typedef struct workspace {
  float inputs[PLACES][TASK_SQUARES * RUN + STAGGER];
  float weights[PLACES][RUN * HOST_PANEL + STAGGER];
  float sums[TASK_PANELS][PLACES][TASK_SQUARES * HOST_PANEL + STAGGER];
} workspace_t;

typedef struct job {
  const kernel_t *kernel;
  int64_t rows; /* Of squares, in an image. */
  int64_t columns;
  int64_t squares;
  int64_t panels;
  int64_t panel_blocks;
  int64_t tasks;
  atomic_int_least64_t *next_task;
} job_t;

/* Its first output pixel. */
typedef struct square {
  int32_t image;
  int32_t row;
  int32_t column;
} square_t;

static job_t job_for(const kernel_t *kernel) {
  const int32_t *dims = kernel->out.shape.dims;
  job_t job = {kernel, divide_up(dims[1], 2), divide_up(dims[2], 2)};
  job.squares = dims[0] * job.rows * job.columns;
  job.panels = divide_up(dims[3], HOST_PANEL);
  job.panel_blocks = divide_up(job.panels, TASK_PANELS);
  job.tasks = divide_up(job.squares, TASK_SQUARES) * job.panel_blocks;
  return job;
}

size_t host_winograd_workspace(const kernel_t *kernel, int threads) {
  enum { FEWEST_CHANNELS = 24, FEWEST_PIXELS = 36 };
  const window_t *window = &kernel->conv.window;
  const int32_t *dims = kernel->out.shape.dims;
  bool suits = kernel->conv.groups == 1 && (int64_t)dims[1] * dims[2] >= FEWEST_PIXELS &&
               min_int(kernel->in[0].shape.dims[3], dims[3]) >= FEWEST_CHANNELS;
  for (int axis = 0; axis < 2; axis++) {
    suits &= window->size[axis] == 3 && window->stride[axis] == 1 && window->dilation[axis] == 1 &&
             dims[1 + axis] > 1;
  }
  return suits ? sizeof(workspace_t) * min_int(threads, job_for(kernel).tasks) : 0;
}

/* ---- The transforms, each along one axis of values that lie `step` apart --------------------- */

SHARED_INLINE void transform_four_inputs(floats8_t *x, int64_t step) {
  const floats8_t a = x[0], b = x[step], c = x[2 * step], d = x[3 * step];
  x[0] = a - c;
  x[step] = b + c;
  x[2 * step] = c - b;
  x[3 * step] = b - d;
}

SHARED_INLINE void transform_three_taps(floats8_t *x, int64_t step) {
  const floats8_t ends = (x[0] + x[2 * step]) * 0.5f, middle = x[step] * 0.5f;
  x[3 * step] = x[2 * step];
  x[step] = ends + middle;
  x[2 * step] = ends - middle;
}

SHARED_INLINE void transform_four_sums(floats8_t *x, int64_t step) {
  x[0] += x[step] + x[2 * step];
  x[step] -= x[2 * step] + x[3 * step];
}

/* ---- The parts of a task --------------------------------------------------------------------- */

SHARED_INLINE void transform_inputs(const kernel_t *kernel, square_t square, int64_t first,
                                    int64_t count, workspace_t *room, int64_t slot) {
  static const float zeros[RUN];
  const view_t *in = &kernel->in[0];
  const float *sources[PLACES];
  for (int place = 0; place < PLACES; place++) {
    const int64_t row = square.row - kernel->conv.window.pad_before[0] + place / 4;
    const int64_t column = square.column - kernel->conv.window.pad_before[1] + place % 4;
    const bool inside =
        row >= 0 && row < in->shape.dims[1] && column >= 0 && column < in->shape.dims[2];
    sources[place] = inside ? (const float *)in->data + (int64_t)square.image * in->strides[0] +
                                  row * in->strides[1] + column * in->strides[2] + first
                            : zeros;
  }
  for (int64_t channel = 0; channel < count; channel += CHANNEL_GROUP) {
    floats8_t x[PLACES];
    UNROLLED(i, 4) {
      UNROLLED(k, 4) x[i * 4 + k] = *(const floats8_t *)(sources[i * 4 + k] + channel);
      transform_four_inputs(x + i * 4, 1);
    }
    UNROLLED(i, 4) {
      transform_four_inputs(x + i, 4);
      UNROLLED(k, 4) * (floats8_t *)&room->inputs[k * 4 + i][slot * RUN + channel] = x[k * 4 + i];
    }
  }
}

SHARED_INLINE void transform_weights(const kernel_t *kernel, int64_t panel, int64_t first,
                                     int64_t count, workspace_t *room) {
  const int64_t tap = (int64_t)kernel->in[0].shape.dims[3] * HOST_PANEL;
  const float *from = (const float *)kernel->in[1].data + panel * 9 * tap + first * HOST_PANEL;
  for (int64_t at = 0; at < count * HOST_PANEL; at += CHANNEL_GROUP) {
    floats8_t x[PLACES];
    UNROLLED(i, 3) {
      UNROLLED(k, 3) x[k * 4 + i] = *(const floats8_t *)(from + (k * 3 + i) * tap + at);
      transform_three_taps(x + i, 4);
    }
    UNROLLED(i, 4) {
      transform_three_taps(x + i * 4, 1);
      UNROLLED(k, 4) * (floats8_t *)&room->weights[i * 4 + k][at] = x[i * 4 + k];
    }
  }
}

/* Defines a function that adds `count` terms to a panel's sums for `squares` squares at one place.
 */
#define DEFINE_MULTIPLY(name, vector_t, squares)                                                   \
  SHARED_INLINE void name(const float *inputs, const float *weights, int64_t count, bool is_first, \
                          float *out) {                                                            \
    enum { VECTORS = HOST_PANEL * sizeof(float) / sizeof(vector_t) };                              \
    vector_t sums[squares][VECTORS];                                                               \
    UNROLLED(s, squares) UNROLLED(v, VECTORS) {                                                    \
      sums[s][v] = is_first ? (vector_t){0} : ((vector_t *)out)[s * VECTORS + v];                  \
    }                                                                                              \
    int64_t k = 0;                                                                                 \
    do {                                                                                           \
      vector_t factors[VECTORS];                                                                   \
      UNROLLED(v, VECTORS) factors[v] = ((const vector_t *)weights)[k * VECTORS + v];              \
      UNROLLED(s, squares) UNROLLED(v, VECTORS) sums[s][v] += inputs[s * RUN + k] * factors[v];    \
    } while (++k < count);                                                                         \
    UNROLLED(s, squares) UNROLLED(v, VECTORS)((vector_t *)out)[s * VECTORS + v] = sums[s][v];      \
  }

DEFINE_MULTIPLY(multiply_narrow, floats8_t, NARROW_SQUARES)
DEFINE_MULTIPLY(multiply_wide, floats16_t, WIDE_SQUARES)

SHARED_INLINE void multiply_places(workspace_t *room, int64_t own_panel, int64_t slots,
                                   int64_t count, bool is_first, bool wide) {
  for (int place = 0; place < PLACES; place++) {
    for (int64_t slot = 0; slot < slots; slot += wide ? WIDE_SQUARES : NARROW_SQUARES) {
      const float *inputs = &room->inputs[place][slot * RUN];
      float *sums = &room->sums[own_panel][place][slot * HOST_PANEL];
      if (wide) {
        multiply_wide(inputs, room->weights[place], count, is_first, sums);
      } else {
        multiply_narrow(inputs, room->weights[place], count, is_first, sums);
      }
    }
  }
}

SHARED_INLINE void store_square(const kernel_t *kernel, square_t square, int64_t panel,
                                const workspace_t *room, int64_t slot) {
  const int32_t *dims = kernel->out.shape.dims;
  const int32_t channel = (int32_t)panel * HOST_PANEL;
  floats8_t outputs[2][2][PANEL_GROUPS];
  UNROLLED(group, PANEL_GROUPS) {
    const int64_t at = slot * HOST_PANEL + group * CHANNEL_GROUP;
    const floats8_t bias = ((const floats8_t *)kernel->in[2].data)[panel * PANEL_GROUPS + group];
    floats8_t x[PLACES];
    UNROLLED(i, 4) {
      UNROLLED(k, 4)
      x[k * 4 + i] = *(const floats8_t *)&room->sums[panel % TASK_PANELS][k * 4 + i][at];
      transform_four_sums(x + i, 4);
    }
    UNROLLED(i, 2) {
      transform_four_sums(x + i * 4, 1);
      UNROLLED(k, 2) outputs[i][k][group] = x[i * 4 + k] + bias;
    }
  }
  for (int64_t row = square.row; row < min_int(square.row + 2, dims[1]); row++) {
    const int64_t pixel = ((int64_t)square.image * dims[1] + row) * dims[2] + square.column;
    store_panel(kernel, (float *)outputs[row - square.row], 2, pixel,
                min_int(2, dims[2] - square.column), channel, dims[3] - channel);
  }
}

/* Slots past the last square repeat it, so that every product is whole. */
SHARED_INLINE void run_task(const job_t *job, int64_t task, workspace_t *room, bool wide) {
  const kernel_t *kernel = job->kernel;
  const int64_t inputs = kernel->in[0].shape.dims[3], blocks = job->tasks / job->panel_blocks;
  const int64_t step = wide ? WIDE_SQUARES : NARROW_SQUARES;
  const int64_t each = round_up(divide_up(job->squares, blocks), step);
  const int64_t first_square = task / job->panel_blocks * each;
  const int64_t count = min_int(each, job->squares - first_square), slots = round_up(count, step);
  const int64_t first_panel = task % job->panel_blocks * TASK_PANELS;
  const int64_t end_panel = min_int(first_panel + TASK_PANELS, job->panels);
  square_t squares[TASK_SQUARES];
  for (int64_t slot = 0; slot < slots; slot++) {
    const int64_t number = first_square + min_int(slot, count - 1), line = number / job->columns;
    squares[slot] = (square_t){(int32_t)(line / job->rows), (int32_t)(line % job->rows * 2),
                               (int32_t)(number % job->columns * 2)};
  }
  for (int64_t first = 0; first < inputs; first += RUN) {
    const int64_t run = min_int(RUN, inputs - first);
    for (int64_t slot = 0; slot < slots; slot++) {
      transform_inputs(kernel, squares[slot], first, run, room, slot);
    }
    for (int64_t panel = first_panel; panel < end_panel; panel++) {
      transform_weights(kernel, panel, first, run, room);
      multiply_places(room, panel - first_panel, slots, run, !first, wide);
      for (int64_t slot = 0; slot < count && first + run == inputs; slot++) {
        store_square(kernel, squares[slot], panel, room, slot);
      }
    }
  }
}

/* Each workspace has one thread, which takes tasks until none is left. */
SHARED_INLINE void run_tasks(const job_t *job, int64_t workspace, bool wide) {
  for (int64_t task; (task = atomic_fetch_add(job->next_task, 1)) < job->tasks;) {
    run_task(job, task, (workspace_t *)job->kernel->workspace + workspace, wide);
  }
}

SHARED_INLINE void run_narrow_tasks(const job_t *job, int64_t workspace) {
  run_tasks(job, workspace, false);
}

VECTORISED_TASK(narrow_tasks, run_narrow_tasks)

#ifdef __x86_64__
AVX512_TARGET
#endif
static void wide_tasks(const void *job, int64_t workspace) {
  run_tasks(job, workspace, true);
}

void host_winograd(workers_t *workers, const kernel_t *kernel, bool wide) {
  atomic_int_least64_t next_task = 0;
  job_t job = job_for(kernel);
  job.next_task = &next_task;
  workers_run_flushing(workers, wide ? wide_tasks : narrow_tasks, &job,
                       (int64_t)(kernel->workspace_bytes / sizeof(workspace_t)));
}
