/* Reductions, and the squeeze-and-excite gate that follows one. */
#include "kernels/host/host_kernels.h"

/* A task takes up to OUTPUT_RUN outputs along the last axis. Terms are combined in two levels, of
 * which the first takes PARTIAL_RUN, so that long sums stay accurate. */
enum { OUTPUT_RUN = 64, PARTIAL_RUN = 256, LANES = 16 };

/* `count` results, each of `terms` terms. Those of result i start at source[i * step], and lie
 * along the axes of `in` from `kept` on. */
typedef struct reduction_run {
  const view_t *in;
  int kept;
  const float *source;
  int64_t step;
  int64_t terms;
  int count;
} reduction_run_t;

SHARED_INLINE void reduce_side_by_side(reduction_t reduction, const reduction_run_t *run,
                                       float *results) {
  EACH_OF(run->count) results[i] = reduction_start(reduction);
  for (int64_t first = 0; first < run->terms; first += PARTIAL_RUN) {
    float partials[OUTPUT_RUN];
    EACH_OF(run->count) partials[i] = reduction_start(reduction);
    for (int64_t term = first; term < min_int(first + PARTIAL_RUN, run->terms); term++) {
      const float *from =
          run->source + view_offset(run->in, run->kept, run->in->shape.rank, (int32_t)term);
      if (run->step == 1) {
        EACH_OF(run->count) partials[i] = reduction_combine(reduction, partials[i], from[i]);
      } else {
        EACH_OF(run->count)
        partials[i] = reduction_combine(reduction, partials[i], from[i * run->step]);
      }
    }
    EACH_OF(run->count) results[i] = reduction_combine(reduction, results[i], partials[i]);
  }
}

SHARED_INLINE float reduce_adjacent(reduction_t reduction, const float *terms, int64_t count) {
  enum { BLOCK = LANES * PARTIAL_RUN };
  float result = reduction_start(reduction);
  for (const float *end = terms + count; terms < end;) {
    const int64_t length = min_int(BLOCK, end - terms);
    float lanes[LANES];
    EACH_OF(LANES) lanes[i] = reduction_start(reduction);
    for (int64_t left = length / LANES; left; left--, terms += LANES) {
#pragma omp simd
      for (int i = 0; i < LANES; i++) lanes[i] = reduction_combine(reduction, lanes[i], terms[i]);
    }
    EACH_OF(length % LANES) lanes[i] = reduction_combine(reduction, lanes[i], *terms++);
    for (int half = LANES / 2; half; half /= 2) {
      EACH_OF(half) lanes[i] = reduction_combine(reduction, lanes[i], lanes[half + i]);
    }
    result = reduction_combine(reduction, result, lanes[0]);
  }
  return result;
}

/* It vectorises where `reduction` is a constant. */
SHARED_INLINE void reduce_run(reduction_t reduction, const reduction_run_t *run, float *results) {
  if (run->in->shape.rank == run->kept + 1 && run->in->strides[run->kept] == 1 &&
      run->terms >= 2 * (int64_t)LANES) {
    EACH_OF(run->count)
    results[i] = reduce_adjacent(reduction, run->source + i * run->step, run->terms);
  } else {
    reduce_side_by_side(reduction, run, results);
  }
}

static int32_t last_extent(const view_t *view) {
  return view->shape.rank ? view->shape.dims[view->shape.rank - 1] : 1;
}

SHARED_INLINE void reduce_outputs(const kernel_t *kernel, int64_t task) {
  const view_t *in = &kernel->in[0], *out = &kernel->out;
  const int kept = out->shape.rank;
  const int32_t line = last_extent(out);
  const int64_t runs = divide_up(line, OUTPUT_RUN), along = task % runs * OUTPUT_RUN;
  const int32_t first = (int32_t)(task / runs * line + along);
  const reduction_run_t run = {in,
                               kept,
                               (const float *)in->data + view_offset(in, 0, kept, first),
                               kept ? in->strides[kept - 1] : 0,
                               shape_span(&in->shape, kept, in->shape.rank),
                               (int)min_int(OUTPUT_RUN, line - along)};
  float results[OUTPUT_RUN];
  switch (kernel->reduction) {
    case REDUCTION_SUM:
      reduce_run(REDUCTION_SUM, &run, results);
      break;
    case REDUCTION_MAX:
      reduce_run(REDUCTION_MAX, &run, results);
      break;
    default:
      reduce_run(kernel->reduction, &run, results);
  }
  epilogue_apply(&kernel->epilogue, results, run.count);
  float *to = (float *)out->data + view_offset(out, 0, kept, first);
  EACH_OF(run.count) to[kept ? (int64_t)i * out->strides[kept - 1] : 0] = results[i];
}

VECTORISED_TASK(reduce_task, reduce_outputs)

static void reduce_integers_task(const void *context, int64_t index) {
  const kernel_t *kernel = context;
  const view_t *in = &kernel->in[0];
  const view_t *out = &kernel->out;
  const int32_t start = view_offset(in, 0, out->shape.rank, (int32_t)index);
  const int64_t count = shape_span(&in->shape, out->shape.rank, in->shape.rank);
  int64_t result = reduction_start_integers(kernel->reduction, in->dtype);
  for (int32_t i = 0; i < count; i++) {
    const int32_t offset = start + view_offset(in, out->shape.rank, in->shape.rank, i);
    result = reduction_combine_integers(kernel->reduction, result,
                                        load_integer(in->data, in->dtype, offset));
  }
  store_integer(out->data, out->dtype, element_offset(out, (int32_t)index), result);
}

void host_reduce(workers_t *workers, const kernel_t *kernel) {
  const int64_t outputs = shape_elements(&kernel->out.shape);
  const int32_t line = last_extent(&kernel->out);
  if (dtype_is_float(kernel->out.dtype)) {
    workers_run(workers, reduce_task, kernel, outputs / line * divide_up(line, OUTPUT_RUN));
  } else {
    workers_run(workers, reduce_integers_task, kernel, outputs);
  }
}

SHARED_INLINE void sum_run(const kernel_t *kernel, int64_t index) {
  const view_t *in = &kernel->in[0];
  const int32_t runs = kernel->out.shape.dims[1];
  const int32_t channels = kernel->out.shape.dims[2];
  const int64_t pixels = shape_span(&in->shape, 1, 3);
  const int64_t length = divide_up(pixels, runs);
  const int64_t first = index % runs * length;
  const float *image = (const float *)in->data + index / runs * in->strides[0];
  float *sums = (float *)kernel->out.data + index * kernel->out.strides[1];
  memset(sums, 0, channels * sizeof *sums);
  for (int64_t pixel = first; pixel < min_int(first + length, pixels); pixel++) {
    for (int32_t c = 0; c < channels; c++) sums[c] += image[pixel * in->strides[2] + c];
  }
  epilogue_apply(&kernel->epilogue, sums, channels);
}

VECTORISED_TASK(channel_sums_task, sum_run)

void host_channel_sums(workers_t *workers, const kernel_t *kernel) {
  workers_run(workers, channel_sums_task, kernel, shape_span(&kernel->out.shape, 0, 2));
}

/* Sums `count` rows of one image, `pitch` elements apart, into a total for each channel. */
SHARED_INLINE void add_up(const view_t *rows, int64_t image, int64_t count, int64_t pitch,
                          int32_t channels, float *totals) {
  const float *first = (const float *)rows->data + image * rows->strides[0];
  memset(totals, 0, channels * sizeof *totals);
  for (int64_t row = 0; row < count; row++) {
    for (int32_t c = 0; c < channels; c++) totals[c] += first[row * pitch + c];
  }
}

SHARED_INLINE void find_gate(const kernel_t *kernel, int64_t image, float *gate) {
  const view_t *sums = &kernel->in[3];
  const int64_t hidden_count = kernel->in[1].shape.dims[1];
  const int64_t pixels = shape_span(&kernel->in[0].shape, 1, 3);
  const int32_t channels = kernel->out.shape.dims[3];
  const int64_t pitch = round_up(channels, CHANNEL_GROUP);
  const float *first_layer = kernel->in[1].data;
  const float *second_layer = first_layer + hidden_count * pitch;
  const float *bias = kernel->in[2].data;
  float totals[GATE_MAX_CHANNELS];
  if (sums->data) {
    add_up(sums, image, sums->shape.dims[1], sums->strides[1], channels, totals);
  } else {
    add_up(&kernel->in[0], image, pixels, kernel->in[0].strides[2], channels, totals);
  }
  memcpy(gate, bias + hidden_count, channels * sizeof *gate);
  for (int64_t unit = 0; unit < hidden_count; unit++) {
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (int32_t c = 0; c < channels; c++) sum += first_layer[unit * pitch + c] * totals[c];
    float hidden = sum / (float)pixels + bias[unit];
    epilogue_apply(&kernel->gate_hidden, &hidden, 1);
    for (int32_t c = 0; c < channels; c++) gate[c] += hidden * second_layer[unit * pitch + c];
  }
  epilogue_apply(&kernel->epilogue, gate, channels);
}

/* A task takes this many of an image's pixels, and finds the gate for itself. */
enum { GATE_SLICE = 4096 };

SHARED_INLINE void gate_slice(const kernel_t *kernel, int64_t task) {
  const int64_t pixels = shape_span(&kernel->out.shape, 1, 3);
  const int64_t slices = divide_up(pixels, GATE_SLICE);
  const int64_t image = task / slices;
  const int64_t first = task % slices * GATE_SLICE;
  float gate[GATE_MAX_CHANNELS];
  if (kernel->gives_factors) {
    find_gate(kernel, image, (float *)kernel->out.data + image * kernel->out.strides[0]);
    return;
  }
  find_gate(kernel, image, gate);
  for (int64_t pixel = first; pixel < min_int(first + GATE_SLICE, pixels); pixel++) {
    const float *in =
        (const float *)kernel->in[0].data + (image * pixels + pixel) * kernel->in[0].strides[2];
    float *out = (float *)kernel->out.data + (image * pixels + pixel) * kernel->out.strides[2];
    for (int32_t c = 0; c < kernel->out.shape.dims[3]; c++) out[c] = in[c] * gate[c];
  }
}

VECTORISED_TASK(gate_task, gate_slice)

void host_gate(workers_t *workers, const kernel_t *kernel) {
  const shape_t *shape = &kernel->out.shape;
  workers_run(workers, gate_task, kernel,
              shape->dims[0] * divide_up(shape_span(shape, 1, 3), GATE_SLICE));
}
