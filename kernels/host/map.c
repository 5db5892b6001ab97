/* KERNEL_MAP and KERNEL_CHAIN on the host. A task takes runs of the innermost axis, and first
 * copies to adjacent floats any that are not so already. */
#include "kernels/host/host_kernels.h"
#include "kernels/shared/element.h"

enum { RUN = 512, TASK_ELEMENTS = 16384 };

typedef struct map_job {
  const kernel_t *kernel;
  view_t operands[1 + KERNEL_INPUTS];
  int operand_count;
  int64_t runs_per_line;
  int64_t run_count;
  int64_t runs_per_task;
} map_job_t;

/* Runs a statement with `known` set to `dtype`. For the usual types that is a constant, so a loop
 * in the statement has no branch, and vectorises. */
#define WITH_KNOWN(dtype, ...)          \
  switch (dtype) {                      \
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
  } else if (view->dtype != DTYPE_F32) {
    WITH_KNOWN(view->dtype,
               EACH_OF(count) staging[i] = load_float(floats, known, offset + i * stride))
  } else if (stride != 1) {
    EACH_OF(count) staging[i] = floats[offset + i * stride];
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

SHARED_INLINE void map_float_run(const map_job_t *job, const int32_t *offsets, int count) {
  const kernel_t *kernel = job->kernel;
  const view_t *out = &job->operands[0];
  float staging[1 + KERNEL_INPUTS][RUN];
  const float *inputs[KERNEL_INPUTS] = {staging[1], staging[2], staging[3], staging[4]};
  for (int i = 1; i < job->operand_count; i++) {
    const float immediate = kernel->kind == KERNEL_MAP ? kernel->map.immediate[i - 1] : 0;
    inputs[i - 1] = stage_floats(&job->operands[i], immediate, offsets[i], count, staging[i]);
  }
  int32_t stride = out->strides[out->shape.rank - 1];
  bool in_place = out->dtype == DTYPE_F32 && stride == 1;
  float *results = in_place ? (float *)out->data + offsets[0] : staging[0];
  if (kernel->kind == KERNEL_CHAIN) {
    follow_chain(&kernel->chain, inputs, results, count);
  } else {
    map_floats(kernel->map.op, inputs[0], inputs[1], inputs[2], results, count);
    epilogue_apply(&kernel->epilogue, results, count);
  }
  if (in_place) return;
  void *data = out->data;
  const int32_t start = offsets[0];
  WITH_KNOWN(out->dtype, EACH_OF(count) store_float(data, known, start + i * stride, results[i]))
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

/* Dividing a run's number among the axes would take longer than a short run does. */
SHARED_INLINE void move_to_next_run(const map_job_t *job, run_start_t *start) {
  const shape_t *shape = &job->operands[0].shape;
  for (int axis = shape->rank - 1, steps = RUN; axis >= 0; axis--, steps = 1) {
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
  move_along(job, inner, (int32_t)(first % job->runs_per_line) * RUN, &start);
  for (int32_t axis = inner - 1, line = (int32_t)(first / job->runs_per_line); line; axis--) {
    move_along(job, axis, line % shape->dims[axis], &start);
    line /= shape->dims[axis];
  }
  for (int64_t left = min_int(job->runs_per_task, job->run_count - first); left; left--) {
    const int count = (int)min_int(RUN, shape->dims[inner] - start.position[inner]);
    if (integers) {
      map_integer_run(job, start.offsets, count);
    } else {
      map_float_run(job, start.offsets, count);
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

void host_map(workers_t *workers, const kernel_t *kernel) {
  map_job_t job = {.kernel = kernel};
  job.operand_count = kernel_map_operands(kernel, job.operands);
  for (int k = 0; k < job.operand_count; k++) lengthen_runs(&job.operands[k]);
  const shape_t *shape = &job.operands[0].shape;
  int32_t line = shape->dims[shape->rank - 1];
  job.runs_per_line = divide_up(line, RUN);
  job.run_count = shape_span(shape, 0, shape->rank - 1) * job.runs_per_line;
  job.runs_per_task = TASK_ELEMENTS / min_int(line, RUN);
  workers_run(workers, map_task, &job, divide_up(job.run_count, job.runs_per_task));
}
