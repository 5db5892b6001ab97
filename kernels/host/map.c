/* KERNEL_MAP and KERNEL_CHAIN on the host. A task takes runs, each a part of a line of the
 * innermost axis or several short lines, and first copies to adjacent floats any that are not so
 * already. */
#include "kernels/host/host_kernels.h"
#include "kernels/shared/element.h"

enum { RUN = 512, SHORT_LINE = 32, TASK_ELEMENTS = 16384 };

typedef struct map_job {
  const kernel_t *kernel;
  view_t operands[1 + KERNEL_INPUTS];
  int operand_count;
  shape_t run; /* The most that a run covers along each axis. */
  int64_t run_count;
  int64_t runs_per_task;
} map_job_t;

/* Runs a statement with `known` set to `dtype`. For the usual types that is a constant, so a loop
 * in the statement has no branch, and vectorises. */
#define WITH_KNOWN(dtype, ...)          \
  switch (dtype) {                      \
    KNOWN_CASE(DTYPE_F32, __VA_ARGS__)  \
    KNOWN_CASE(DTYPE_I64, __VA_ARGS__)  \
    KNOWN_CASE(DTYPE_I32, __VA_ARGS__)  \
    KNOWN_CASE(DTYPE_U8, __VA_ARGS__)   \
    KNOWN_CASE(DTYPE_BOOL, __VA_ARGS__) \
    default: {                          \
      const dtype_t known = dtype;      \
      __VA_ARGS__;                      \
    }                                   \
  }
#define KNOWN_CASE(value, ...)   \
  case value: {                  \
    const dtype_t known = value; \
    __VA_ARGS__;                 \
    break;                       \
  }

SHARED_INLINE const float *stage_floats(const view_t *view, float immediate, int32_t offset,
                                        int count, float *staging) {
  const int32_t stride = view->strides[view->shape.rank - 1];
  const float *floats = view->data;
  if (!floats || !stride) {
    const float value = floats ? load_float(floats, view->dtype, offset) : immediate;
    EACH_OF(count) staging[i] = value;
  } else if (view->dtype != DTYPE_F32 || stride != 1) {
    WITH_KNOWN(view->dtype,
               EACH_OF(count) staging[i] = load_float(floats, known, offset + i * stride))
  } else {
    return floats + offset;
  }
  return staging;
}

/* Only the last link writes to `results`, which may be one of the inputs. */
SHARED_INLINE void follow_chain(const chain_t *chain, const float *const *inputs, float *results,
                                int count) {
  float immediates[MAP_INPUTS][RUN];
  float between[RUN];
  const chain_link_t *last = &chain->links[chain->length - 1];
  for (const chain_link_t *link = chain->links; link <= last; link++) {
    const float *in[MAP_INPUTS] = {between, between, between};
    float *out = link == last ? results : between;
    for (int k = 0; k < map_input_count(link->map.op); k++) {
      if (link->sources[k] < CHAIN_INPUTS) in[k] = inputs[link->sources[k]];
      if (link->sources[k] != SOURCE_IMMEDIATE) continue;
      for (int i = 0; i < count; i++) immediates[k][i] = link->map.immediate[k];
      in[k] = immediates[k];
    }
    map_floats(link->map.op, in[0], in[1], in[2], out, count);
    epilogue_apply(&link->epilogue, out, count);
  }
}

SHARED_INLINE void compute(const kernel_t *kernel, const float *const *inputs, float *results,
                           int count) {
  if (kernel->kind == KERNEL_CHAIN) {
    follow_chain(&kernel->chain, inputs, results, count);
  } else {
    map_floats(kernel->map.op, inputs[0], inputs[1], inputs[2], results, count);
    epilogue_apply(&kernel->epilogue, results, count);
  }
}

/* Copies lines of whole channel groups. A line of `from` is one repeated number unless it `moves`.
 */
SHARED_INLINE void copy_lines(float *to, int64_t to_pitch, const float *from, int64_t from_pitch,
                              bool moves, int length, int lines) {
  for (int first = 0; first < length; first += CHANNEL_GROUP) {
    for (int line = 0; line < lines; line++) {
      const float *own = from + line * from_pitch;
      floats8_t *group = (floats8_t *)(to + line * to_pitch + first);
      if (moves) {
        *group = *(const floats8_t *)(own + first);
      } else {
        *group = *own - (floats8_t){0};
      }
    }
  }
}

/* Several lines are taken at once only where has_short_lines holds. */
SHARED_INLINE void map_float_run(const map_job_t *job, const int32_t *offsets, int length,
                                 int lines) {
  const kernel_t *kernel = job->kernel;
  const view_t *out = &job->operands[0];
  const int inner = out->shape.rank - 1, count = length * lines;
  float staging[1 + KERNEL_INPUTS][RUN];
  const float *inputs[KERNEL_INPUTS] = {staging[1], staging[2], staging[3], staging[4]};
  for (int i = 1; i < job->operand_count; i++) {
    const view_t *in = &job->operands[i];
    const float immediate = kernel->kind == KERNEL_MAP ? kernel->map.immediate[i - 1] : 0;
    if (lines == 1 || !in->data || in->strides[inner - 1] == length * in->strides[inner]) {
      inputs[i - 1] = stage_floats(in, immediate, offsets[i], count, staging[i]);
    } else {
      copy_lines(staging[i], length, (const float *)in->data + offsets[i], in->strides[inner - 1],
                 in->strides[inner], length, lines);
    }
  }
  const int32_t stride = out->strides[inner], start = offsets[0];
  const bool is_even = lines == 1 || out->strides[inner - 1] == length;
  const bool in_place = out->dtype == DTYPE_F32 && stride == 1 && is_even;
  void *data = out->data;
  float *results = in_place ? (float *)data + start : staging[0];
  compute(kernel, inputs, results, count);
  if (!is_even) {
    copy_lines((float *)data + start, out->strides[inner - 1], results, length, true, length,
               lines);
  } else if (!in_place) {
    WITH_KNOWN(out->dtype, EACH_OF(count) store_float(data, known, start + i * stride, results[i]))
  }
}

SHARED_INLINE void stage_integers(const view_t *view, int32_t offset, int count, int64_t *staging) {
  const int32_t stride = view->strides[view->shape.rank - 1];
  const void *data = view->data;
  WITH_KNOWN(view->dtype,
             EACH_OF(count) staging[i] = load_integer(data, known, offset + i * stride))
}

SHARED_INLINE void map_integer_run(const map_job_t *job, const int32_t *offsets, int count) {
  int64_t values[MAP_INPUTS][RUN];
  const int last = job->operand_count - 2;
  EACH_OF(last + 1) stage_integers(&job->operands[i + 1], offsets[i + 1], count, values[i]);
  int64_t *first = values[0];
  const int64_t *second = values[min_int(1, last)], *third = values[last];
  const map_op_t op = job->kernel->map.op;
  if (op == MAP_EQUAL) { /* One-hot codes and masks make this the one that is ever long. */
    EACH_OF(count) first[i] = first[i] == second[i];
  } else if (op != MAP_COPY) {
    EACH_OF(count) first[i] = map_integers(op, first[i], second[i], third[i]);
  }
  const view_t out = job->operands[0];
  const int32_t start = offsets[0], stride = out.strides[out.shape.rank - 1];
  WITH_KNOWN(out.dtype, EACH_OF(count) store_integer(out.data, known, start + i * stride, first[i]))
}

/* Where a run starts: along each axis, and in each operand. */
typedef struct run_start {
  int32_t position[MAX_RANK];
  int32_t offsets[1 + KERNEL_INPUTS];
} run_start_t;

SHARED_INLINE void move_along(const map_job_t *job, int axis, int32_t steps, run_start_t *start) {
  start->position[axis] += steps;
  EACH_OF(1 + KERNEL_INPUTS) start->offsets[i] += steps * job->operands[i].strides[axis];
}

SHARED_INLINE int extent_along(const map_job_t *job, int axis, const run_start_t *start) {
  return (int)min_int(job->run.dims[axis], job->operands->shape.dims[axis] - start->position[axis]);
}

/* Dividing a run's number among the axes would take longer than a short run does. */
SHARED_INLINE void move_to_next_run(const map_job_t *job, run_start_t *start) {
  const shape_t *shape = &job->operands[0].shape;
  for (int axis = shape->rank - 1; axis >= 0; axis--) {
    const int32_t steps = job->run.dims[axis];
    const bool fits = steps < shape->dims[axis] - start->position[axis];
    move_along(job, axis, fits ? steps : -start->position[axis], start);
    if (fits) return;
  }
}

SHARED_INLINE void map_runs(const map_job_t *job, int64_t task) {
  const shape_t *shape = &job->operands[0].shape;
  const int inner = shape->rank - 1;
  const bool integers = job->kernel->kind == KERNEL_MAP &&
                        !dtype_is_float(job->operands[0].dtype) &&
                        !dtype_is_float(job->operands[1].dtype);
  const int64_t first = task * job->runs_per_task;
  run_start_t start = {0};
  for (int32_t axis = inner, number = (int32_t)first; number; axis--) {
    const int32_t runs = (int32_t)divide_up(shape->dims[axis], job->run.dims[axis]);
    move_along(job, axis, number % runs * job->run.dims[axis], &start);
    number /= runs;
  }
  for (int64_t left = min_int(job->runs_per_task, job->run_count - first); left; left--) {
    const int count = extent_along(job, inner, &start);
    if (integers) {
      map_integer_run(job, start.offsets, count);
    } else {
      map_float_run(job, start.offsets, count, inner ? extent_along(job, inner - 1, &start) : 1);
    }
    move_to_next_run(job, &start);
  }
}

WIDELY_VECTORISED_TASK(map_task, map_runs)

/* Swaps the last two axes if the innermost is very short, since finding offsets would otherwise
 * take all the time. */
static void lengthen_runs(view_t *view) {
  int inner = view->shape.rank - 1;
  int32_t *dims = view->shape.dims;
  if (!inner || dims[inner] >= CHANNEL_GROUP || dims[inner - 1] <= dims[inner]) return;
  const view_t before = *view;
  for (int axis = inner - 1; axis <= inner; axis++) {
    dims[axis] = before.shape.dims[2 * inner - 1 - axis];
    view->strides[axis] = before.strides[2 * inner - 1 - axis];
  }
}

/* Whether lines are a few channel groups, which are adjacent floats or one repeated float. */
static bool has_short_lines(const map_job_t *job) {
  const int inner = job->operands->shape.rank - 1;
  const int32_t length = job->operands->shape.dims[inner];
  bool has = inner && length <= SHORT_LINE && length % CHANNEL_GROUP == 0;
  for (const view_t *view = job->operands; view < job->operands + job->operand_count; view++) {
    const int32_t stride = view->strides[inner];
    has &= !view->data ||
           (view->dtype == DTYPE_F32 && (stride == 1 || (!stride && view > job->operands)));
  }
  return has;
}

void host_map(workers_t *workers, const kernel_t *kernel) {
  map_job_t job = {.kernel = kernel};
  job.operand_count = kernel_map_operands(kernel, job.operands);
  for (int k = 0; k < job.operand_count; k++) lengthen_runs(&job.operands[k]);
  const shape_t *shape = &job.operands[0].shape;
  const int inner = shape->rank - 1;
  job.run = *shape;
  job.run_count = 1;
  for (int axis = 0; axis <= inner; axis++) {
    const int32_t most = axis == inner                                ? RUN
                         : axis == inner - 1 && has_short_lines(&job) ? RUN / shape->dims[inner]
                                                                      : 1;
    job.run.dims[axis] = (int32_t)min_int(most, shape->dims[axis]);
    job.run_count *= divide_up(shape->dims[axis], most);
  }
  job.runs_per_task = max_int(TASK_ELEMENTS / shape_elements(&job.run), 1);
  workers_run(workers, map_task, &job, divide_up(job.run_count, job.runs_per_task));
}
