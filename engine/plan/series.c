#include "engine/plan/series.h"

#include "engine/plan/block_uses.h"

/* What a launch can be in a series, in their order there. */
typedef enum role { EXPANSION, DEPTHWISE, GATE, PROJECTION, ROLES } role_t;

typedef struct joiner {
  builder_t *builder;
  const block_uses_t *uses;
  const bool *fixed;
} joiner_t;

/* A series so far, and the launch whose place it would take. */
typedef struct prefix {
  launch_t joined;
  launch_t *last;
} prefix_t;

static bool can_be(const launch_t *launch, role_t role) {
  const kernel_t *kernel = &launch->kernel;
  if (launch->blocks[FIRST_INPUT + 1] >= 0 || launch->blocks[FIRST_INPUT + 2] >= 0) return false;
  if (role == GATE) return kernel->kind == KERNEL_GATE;
  if (role != PROJECTION && kernel->in[3].shape.rank) return false;
  if (role == DEPTHWISE) return kernel->kind == KERNEL_DEPTHWISE;
  return kernel->kind == KERNEL_CONV && kernel->conv.groups == 1 && !kernel->conv.adds_last &&
         !kernel->conv.slopes && !kernel->conv.partial_argmax_of &&
         window_is_pointwise(&kernel->conv.window);
}

static bool reads_output_of(const launch_t *reader, const launch_t *writer) {
  const view_t *read = &reader->kernel.in[0], *written = &writer->kernel.out;
  return writer->blocks[OUTPUT] >= 0 && writer->blocks[OUTPUT] == reader->blocks[FIRST_INPUT] &&
         read->data == written->data && shape_equal(&read->shape, &written->shape) &&
         read->strides[2] == written->strides[2];
}

/* The next launch, if it alone needs the output of this one. A gate counts as one launch with the
 * channel sums that are made for it. */
static launch_t *sole_reader(const joiner_t *joiner, launch_t *launch) {
  const launch_t *end = joiner->builder->launches + joiner->builder->launch_count;
  const bool has_sums = launch + 2 < end && launch[1].kernel.kind == KERNEL_CHANNEL_SUMS &&
                        launch[2].kernel.kind == KERNEL_GATE && reads_output_of(launch + 1, launch);
  launch_t *reader = launch + 1 + has_sums;
  if (reader >= end || !reads_output_of(reader, launch)) return NULL;
  const int32_t block = launch->blocks[OUTPUT];
  const block_uses_t *uses = &joiner->uses[block];
  return uses->writes == 1 && uses->reads == 1 + has_sums && !joiner->fixed[block] ? reader : NULL;
}

static launch_t empty_series(const launch_t *first) {
  launch_t launch = *first;
  for (int k = FIRST_INPUT + 1; k < LAUNCH_OPERANDS; k++) launch.blocks[k] = -1;
  launch.kernel = (kernel_t){KERNEL_SERIES, .in = {first->kernel.in[0]},
                             .in_company = first->kernel.in_company, .conv = {pointwise_window, 1}};
  launch.kernel.conv.series.channels = first->kernel.out.shape.dims[3];
  return launch;
}

static void append(launch_t *joined, const launch_t *launch, role_t role) {
  const kernel_t *own = &launch->kernel;
  kernel_t *kernel = &joined->kernel;
  series_t *series = &kernel->conv.series;
  const series_layer_t layer = {own->in[1].data, own->in[2].data, own->epilogue};
  kernel->out = own->out;
  joined->blocks[OUTPUT] = launch->blocks[OUTPUT];
  joined->node = launch->node;
  if (role == EXPANSION) {
    series->expansion = layer;
  } else if (role == DEPTHWISE) {
    series->depthwise = layer;
    kernel->conv.window = own->conv.window;
  } else if (role == GATE) {
    series->gate = layer;
    series->gate_hidden = own->gate_hidden;
    series->gate_units = own->in[1].shape.dims[1];
  } else {
    for (int i = 1; i < KERNEL_INPUTS; i++) kernel->in[i] = own->in[i];
    kernel->epilogue = own->epilogue;
    joined->blocks[RESIDUAL] = launch->blocks[RESIDUAL];
  }
}

/* Fills `prefixes` with the series that start at `launch`, shortest first. Returns their number. */
static int find_prefixes(const joiner_t *joiner, launch_t *launch, prefix_t prefixes[ROLES]) {
  if (!can_be(launch, EXPANSION) && !can_be(launch, DEPTHWISE)) return 0;
  launch_t joined = empty_series(launch);
  int count = 0;
  for (role_t role = 0; role < ROLES && launch; role++) {
    if (!can_be(launch, role)) continue;
    append(&joined, launch, role);
    prefixes[count++] = (prefix_t){joined, launch};
    launch = sole_reader(joiner, launch);
  }
  return count;
}

/* Joins the longest series that starts at `first`, and returns the last launch that it took. */
static launch_t *join_from(const joiner_t *joiner, launch_t *first) {
  const backend_t *backend = joiner->builder->launcher->backend;
  prefix_t prefixes[ROLES];
  for (int i = find_prefixes(joiner, first, prefixes) - 1; i > 0; i--) {
    if (!backend->ops->takes_series(backend, &prefixes[i].joined.kernel)) continue;
    *prefixes[i].last = prefixes[i].joined;
    return prefixes[i].last;
  }
  return first;
}

void join_series(builder_t *builder, const bool *fixed) {
  if (!builder->launcher->backend->ops->takes_series) return;
  const joiner_t joiner = {builder, count_block_uses(builder), fixed};
  for (size_t i = 0; i < builder->launch_count && !builder->status; i++) {
    i = join_from(&joiner, &builder->launches[i]) - builder->launches;
  }
}
