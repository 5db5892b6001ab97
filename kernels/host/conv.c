/* Convolution as a matrix product that reads its input in place. A tile is the sums of a few pixels
 * for one or more panels of outputs, and fills most of the vector registers. A task is a block of
 * tiles whose input stays in the cache while the panels of weights pass over it. Each sum takes its
 * terms in the same order whatever the tile. */
#include "kernels/host/conv_ending.h"

enum { BLOCK_PIXELS = 48, MOST_BLOCK_PANELS = 24, ZERO_RUN = 2048, MOST_LISTED_TERMS = 1024 };
/* A narrow tile is one panel, as two vectors. A wide one, for AVX-512, has a vector for each. */
enum { NARROW_PIXELS = 6, WIDE_PIXELS = 8, WIDE_PANELS = 3 };
/* A block of so few pixels, such as a dense layer's at batch 1, takes them one at a time. */
enum { MOST_LONE_PIXELS = 2, LONE_PANELS = 4 };

/* What a tap reads where it falls on padding. */
static const float zeros[ZERO_RUN];

typedef struct conv_job {
  const kernel_t *kernel;
  int32_t inputs;  /* In each group. */
  int32_t outputs; /* Output channels in each group. */
  int64_t pixels;
  int64_t panels; /* In each group. */
  int64_t panel_elements;
  int64_t block_panels;
  int64_t panel_blocks;
  /* Where taps have so few inputs that going from one to the next would take most of the time: the
   * offset of each term from the start of a window. Otherwise `listed_terms` is 0. */
  int32_t listed_terms;
  int32_t term_offsets[MOST_LISTED_TERMS];
} conv_job_t;

/* Where an output pixel's window starts. */
typedef struct origin {
  int64_t offset; /* From the start of the input, in elements. It may lie outside the image. */
  int32_t row;
  int32_t column;
} origin_t;

/* Where a tile's operands are. */
typedef struct tile {
  const origin_t *origins;
  bool is_inside; /* None of its taps falls on padding. */
  int32_t first_input;
  const float *weights;
  const float *bias;
} tile_t;

/* A tile's progress through the taps, and through each tap's inputs, a run at a time. */
typedef struct cursor {
  int32_t row;
  int32_t column;
  int32_t input;
} cursor_t;

SHARED_INLINE origin_t origin_of(const kernel_t *kernel, int32_t pixel) {
  const window_t *window = &kernel->conv.window;
  const int32_t *dims = kernel->out.shape.dims;
  int32_t line = pixel / dims[2];
  const int32_t *strides = kernel->in[0].strides;
  const int32_t row = line % dims[1] * window->stride[0] - window->pad_before[0];
  const int32_t column = pixel % dims[2] * window->stride[1] - window->pad_before[1];
  return (origin_t){(int64_t)(line / dims[1]) * strides[0] + (int64_t)row * strides[1] +
                        (int64_t)column * strides[2],
                    row, column};
}

SHARED_INLINE bool tap_is_inside(const view_t *in, const origin_t *origin, int32_t down,
                                 int32_t across) {
  const int32_t row = origin->row + down;
  const int32_t column = origin->column + across;
  return row >= 0 && row < in->shape.dims[1] && column >= 0 && column < in->shape.dims[2];
}

SHARED_INLINE bool windows_are_inside(const kernel_t *kernel, const origin_t *origins, int pixels) {
  const window_t *window = &kernel->conv.window;
  bool inside = true;
  for (int p = 0; p < pixels; p++) {
    inside &=
        tap_is_inside(&kernel->in[0], &origins[p], 0, 0) &&
        tap_is_inside(&kernel->in[0], &origins[p], (window->size[0] - 1) * window->dilation[0],
                      (window->size[1] - 1) * window->dilation[1]);
  }
  return inside;
}

/* Finds each pixel's next run of inputs, and returns its length, or 0 at the end. */
SHARED_INLINE int64_t next_run(const conv_job_t *job, const tile_t *tile, int pixels, cursor_t *at,
                               const float **sources) {
  const window_t *window = &job->kernel->conv.window;
  if (at->row == window->size[0]) return 0;
  const view_t *in = &job->kernel->in[0];
  const int32_t down = at->row * window->dilation[0];
  const int32_t across = at->column * window->dilation[1];
  const int64_t tap = (int64_t)down * in->strides[1] + (int64_t)across * in->strides[2] +
                      tile->first_input + at->input;
  const float *image = in->data;
  if (tile->is_inside) {
    UNROLLED(p, pixels) sources[p] = image + (tile->origins[p].offset + tap);
  } else {
    UNROLLED(p, pixels) {
      const origin_t *origin = &tile->origins[p];
      sources[p] = tap_is_inside(in, origin, down, across) ? image + (origin->offset + tap) : zeros;
    }
  }
  const int32_t count = (int32_t)min_int(ZERO_RUN, job->inputs - at->input);
  at->input += count;
  if (at->input == job->inputs) *at = (cursor_t){at->row, at->column + 1};
  if (at->column == window->size[1]) *at = (cursor_t){at->row + 1};
  return count;
}

/* For DEFINE_MULTIPLY: adds the next weights, times each pixel's input at `place`. */
#define ADD_TERM(vector_t, pixels, place)                                                  \
  {                                                                                        \
    vector_t factors[WIDE_PANELS];                                                         \
    UNROLLED(v, vectors) factors[v] = *(const vector_t *)(weights + v * step);             \
    UNROLLED(p, pixels) UNROLLED(v, vectors) sums[p][v] += sources[p][place] * factors[v]; \
    weights += HOST_PANEL;                                                                 \
  }

/* Defines a function that computes `pixels` x `vectors` vectors of sums, whose weights lie `step`
 * floats apart, and writes them as [panel][pixel][HOST_PANEL]. The counts must be constants where
 * it is inlined, so that the sums stay in registers. */
#define DEFINE_MULTIPLY(name, vector_t, pixels)                                                 \
  SHARED_INLINE void name(const conv_job_t *job, const tile_t *tile, int vectors, int64_t step, \
                          float *out) {                                                         \
    enum { WIDTH = sizeof(vector_t) / sizeof(float), IN_PANEL = HOST_PANEL / WIDTH };           \
    vector_t sums[pixels][WIDE_PANELS];                                                         \
    UNROLLED(p, pixels) UNROLLED(v, vectors) sums[p][v] = ((const vector_t *)tile->bias)[v];    \
    const float *weights = tile->weights;                                                       \
    const float *sources[pixels];                                                               \
    if (job->listed_terms && tile->is_inside) {                                                 \
      const float *image = (const float *)job->kernel->in[0].data + tile->first_input;          \
      UNROLLED(p, pixels) sources[p] = image + tile->origins[p].offset;                         \
      for (int64_t k = 0; k < job->listed_terms; k++)                                           \
        ADD_TERM(vector_t, pixels, job->term_offsets[k])                                        \
    } else {                                                                                    \
      cursor_t at = {0};                                                                        \
      for (int64_t count; (count = next_run(job, tile, pixels, &at, sources));) {               \
        for (int64_t k = 0; k < count; k++) ADD_TERM(vector_t, pixels, k)                       \
      }                                                                                         \
    }                                                                                           \
    UNROLLED(p, pixels) UNROLLED(v, vectors) {                                                  \
      ((vector_t *)out)[(v / IN_PANEL * (pixels) + p) * IN_PANEL + v % IN_PANEL] = sums[p][v];  \
    }                                                                                           \
  }

DEFINE_MULTIPLY(multiply_narrow, floats8_t, NARROW_PIXELS)
DEFINE_MULTIPLY(multiply_wide, floats16_t, WIDE_PIXELS)

/* Computes one pixel's sums for `panels` panels, which must be a constant where it is inlined. */
SHARED_INLINE void multiply_lone(const conv_job_t *job, const tile_t *tile, int panels,
                                 float *out) {
  enum { IN_PANEL = HOST_PANEL / CHANNEL_GROUP };
  floats8_t sums[LONE_PANELS * IN_PANEL];
  UNROLLED(v, (int64_t)panels * IN_PANEL) sums[v] = ((const floats8_t *)tile->bias)[v];
  const float *weights = tile->weights;
  const float *source;
  cursor_t at = {0};
  for (int64_t count; (count = next_run(job, tile, 1, &at, &source));) {
    for (int64_t k = 0; k < count; k++, weights += HOST_PANEL) {
      UNROLLED(v, (int64_t)panels * IN_PANEL) {
        const float *panel = weights + v / IN_PANEL * job->panel_elements;
        sums[v] += source[k] * ((const floats8_t *)panel)[v % IN_PANEL];
      }
    }
  }
  UNROLLED(v, (int64_t)panels * IN_PANEL)((floats8_t *)out)[v] = sums[v];
}

SHARED_INLINE void multiply(const conv_job_t *job, const tile_t *tile, int pixels, int panels,
                            float *sums) {
  if (pixels == 1 && panels == 1) {
    multiply_lone(job, tile, 1, sums);
  } else if (pixels == 1) {
    multiply_lone(job, tile, LONE_PANELS, sums);
  } else if (pixels == NARROW_PIXELS) {
    multiply_narrow(job, tile, 2, CHANNEL_GROUP, sums);
  } else if (panels == 1) {
    multiply_wide(job, tile, 1, job->panel_elements, sums);
  } else if (panels == 2) {
    multiply_wide(job, tile, 2, job->panel_elements, sums);
  } else {
    multiply_wide(job, tile, WIDE_PANELS, job->panel_elements, sums);
  }
}

/* How many of the next panels one tile takes. Two tiles of two are faster than three and one. */
SHARED_INLINE int panels_in_tile(int64_t left, int pixels) {
  if (pixels == 1) return left >= LONE_PANELS ? LONE_PANELS : 1;
  if (pixels == NARROW_PIXELS) return 1;
  return left == WIDE_PANELS + 1 ? 2 : (int)min_int(left, WIDE_PANELS);
}

/* `tile_pixels` must be a constant where it is inlined. */
SHARED_INLINE void conv_tiles(const conv_job_t *job, int64_t task, int64_t first_pixel,
                              int64_t pixels, int tile_pixels) {
  const kernel_t *kernel = job->kernel;
  origin_t origins[BLOCK_PIXELS];
  for (int p = 0; p < round_up(pixels, tile_pixels); p++) {
    origins[p] = origin_of(kernel, (int32_t)(first_pixel + min_int(p, pixels - 1)));
  }
  bool is_inside[BLOCK_PIXELS / NARROW_PIXELS];
  for (int p = 0; p < pixels; p += tile_pixels) {
    is_inside[p / tile_pixels] = windows_are_inside(kernel, &origins[p], tile_pixels);
  }
  const int64_t first_panel = task % job->panel_blocks * job->block_panels;
  const int64_t end_panel =
      min_int(first_panel + job->block_panels, job->panels * kernel->conv.groups);
  for (int64_t panel = first_panel; panel < end_panel;) {
    const int32_t group = (int32_t)(panel / job->panels);
    const int32_t in_group = (int32_t)(panel % job->panels) * HOST_PANEL;
    const int32_t channel = group * job->outputs + in_group;
    const int panels =
        panels_in_tile(min_int(end_panel, (group + 1) * job->panels) - panel, tile_pixels);
    for (int p = 0; p < pixels; p += tile_pixels) {
      const tile_t tile = {&origins[p], is_inside[p / tile_pixels], group * job->inputs,
                           (const float *)kernel->in[1].data + panel * job->panel_elements,
                           (const float *)kernel->in[2].data + channel};
      _Alignas(sizeof(floats16_t)) float sums[WIDE_PANELS * WIDE_PIXELS * HOST_PANEL];
      multiply(job, &tile, tile_pixels, panels, sums);
      const int64_t count = min_int(tile_pixels, pixels - p);
      for (int32_t first = 0; first < panels * HOST_PANEL; first += HOST_PANEL) {
        store_panel(kernel, sums + (int64_t)first * tile_pixels, tile_pixels, first_pixel + p,
                    count, channel + first, job->outputs - in_group - first);
      }
    }
    panel += panels;
  }
}

SHARED_INLINE void conv_block(const conv_job_t *job, int64_t task, int tile_pixels) {
  const int64_t first_pixel = task / job->panel_blocks * BLOCK_PIXELS;
  const int64_t pixels = min_int(BLOCK_PIXELS, job->pixels - first_pixel);
  if (pixels <= MOST_LONE_PIXELS) {
    conv_tiles(job, task, first_pixel, pixels, 1);
  } else {
    conv_tiles(job, task, first_pixel, pixels, tile_pixels);
  }
}

SHARED_INLINE void narrow_block(const conv_job_t *job, int64_t task) {
  conv_block(job, task, NARROW_PIXELS);
}

VECTORISED_TASK(conv_task, narrow_block)

static void list_terms(conv_job_t *job) {
  enum { MOST_INPUTS = 32 };
  const window_t *window = &job->kernel->conv.window;
  const int32_t *strides = job->kernel->in[0].strides;
  const int64_t terms = job->panel_elements / HOST_PANEL;
  if (job->inputs > MOST_INPUTS || terms == job->inputs || terms > MOST_LISTED_TERMS) return;
  for (int64_t row = 0; row < window->size[0]; row++) {
    for (int64_t column = 0; column < window->size[1]; column++) {
      const int64_t tap =
          row * window->dilation[0] * strides[1] + column * window->dilation[1] * strides[2];
      for (int32_t input = 0; input < job->inputs; input++) {
        job->term_offsets[job->listed_terms++] = (int32_t)(tap + input);
      }
    }
  }
}

/* A layer with few pixels has too few blocks of them to keep the threads busy, so its blocks take
 * fewer panels, for as long as a task is still worth handing to another thread. */
static int64_t panels_in_block(const conv_job_t *job, int threads, int tile_pixels) {
  enum { TASKS_PER_THREAD = 4, FEWEST_TASK_PRODUCTS = 1 << 19, FEWEST_PIXELS = 3 };
  if (threads == 1) return MOST_BLOCK_PANELS;
  const int64_t tasks_in_block =
      divide_up((int64_t)threads * TASKS_PER_THREAD, max_int(job->pixels / BLOCK_PIXELS, 1));
  const int64_t share = divide_up(job->panels * job->kernel->conv.groups, tasks_in_block);
  /* Fewer pixels take no less time, since they wait for the weights. */
  const int64_t pixels = clamp_int(job->pixels, FEWEST_PIXELS, BLOCK_PIXELS);
  const int64_t fewest = divide_up(FEWEST_TASK_PRODUCTS, max_int(pixels * job->panel_elements, 1));
  const int in_tile =
      panels_in_tile(MOST_BLOCK_PANELS, job->pixels <= MOST_LONE_PIXELS ? 1 : tile_pixels);
  return min_int(round_up(max_int(share, fewest), in_tile), MOST_BLOCK_PANELS);
}

#ifdef __x86_64__
AVX512_TARGET static void conv_task_avx512(const void *job, int64_t task) {
  conv_block(job, task, WIDE_PIXELS);
}
#endif

/* `task` works in tiles of `tile_pixels`. */
static void convolve(workers_t *workers, const kernel_t *kernel, task_t *task, int tile_pixels) {
  if (kernel->workspace_bytes) {
    host_winograd(workers, kernel, tile_pixels == WIDE_PIXELS);
    return;
  }
  const window_t *window = &kernel->conv.window;
  conv_job_t job = {
      .kernel = kernel,
      .inputs = kernel->in[0].shape.dims[3] / kernel->conv.groups,
      .outputs = kernel->out.shape.dims[3] / kernel->conv.groups,
      .pixels = shape_span(&kernel->out.shape, 0, 3),
  };
  job.panels = divide_up(job.outputs, HOST_PANEL);
  job.panel_elements = (int64_t)HOST_PANEL * window->size[0] * window->size[1] * job.inputs;
  job.block_panels = panels_in_block(&job, workers_count(workers), tile_pixels);
  job.panel_blocks = divide_up(job.panels * kernel->conv.groups, job.block_panels);
  list_terms(&job);
  workers_run_flushing(workers, task, &job, divide_up(job.pixels, BLOCK_PIXELS) * job.panel_blocks);
}

void host_conv_narrow(workers_t *workers, const kernel_t *kernel) {
  convolve(workers, kernel, conv_task, NARROW_PIXELS);
}

void host_conv(workers_t *workers, const kernel_t *kernel) {
#ifdef __x86_64__
  if (has_avx512()) {
    convolve(workers, kernel, conv_task_avx512, WIDE_PIXELS);
    return;
  }
#endif
  host_conv_narrow(workers, kernel);
}
