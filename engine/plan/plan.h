/* A model's launches for one set of input shapes. A plan addresses scratch by offset, so it serves
 * every lane, and it never changes once built. */
#ifndef TARN_ENGINE_PLAN_PLAN_H
#define TARN_ENGINE_PLAN_PLAN_H

#include "engine/builder/builder.h"
#include "engine/plan/scratch_layout.h"

/* Each output of a model can be had whole, or as the position and value of the largest element
 * along its last axis, which spares writing a wide tensor. */
typedef enum output_form { OUTPUT_WHOLE, OUTPUT_ARGMAX, OUTPUT_FORMS } output_form_t;

enum { MAX_RESULTS = MAX_PORTS * OUTPUT_FORMS };

static inline size_t result_index(size_t output, output_form_t form) {
  return output * OUTPUT_FORMS + form;
}

/* A set of a model's results, with a bit for each result_index. */
typedef struct result_set {
  uint64_t words[MAX_RESULTS / 64];
} result_set_t;

static inline void result_set_add(result_set_t *set, size_t result) {
  set->words[result / 64] |= (uint64_t)1 << result % 64;
}

static inline bool result_set_has(const result_set_t *set, size_t result) {
  return set->words[result / 64] >> result % 64 & 1;
}

static inline bool result_sets_equal(const result_set_t *a, const result_set_t *b) {
  return memcmp(a, b, sizeof *a) == 0;
}

/* All that tells one plan of a model from another. */
typedef struct plan_key {
  result_set_t wanted;
  const shape_t *shapes; /* The shape of each of the model's inputs. */
  /* For each input for which plan_needs_values is true, its dense elements on the host. `values`
   * may be NULL if there is no such input. */
  const view_t *values;
  /* Whether the shapes' first axes may be a multiple of what the model declares, as when the rows
   * of several requests are stacked for a model that was exported with a fixed batch. */
  bool stacked;
  bool in_company; /* Whether the same rows may also run in other batches; see kernel_t. */
  /* For a segment, in place of the four members before: by index, the values that the run holds
   * when it comes to the node at `start`. A plan's own key does not keep them. */
  struct carried *const *carried;
  size_t start;
} plan_key_t;

/* Whether an input's elements decide shapes inside the model, and so belong in the key. */
static inline bool plan_needs_values(const graph_t *graph, size_t input, const shape_t *shape) {
  return graph->inputs[input].value->decides_shapes && shape_elements(shape) <= SMALL_TENSOR;
}

/* The `wanted` that asks for every output in this form. */
static inline result_set_t all_outputs(const graph_t *graph, output_form_t form) {
  result_set_t wanted = {0};
  for (size_t i = 0; i < graph->output_count; i++) result_set_add(&wanted, result_index(i, form));
  return wanted;
}

/* The parts of a compiled model that its plans are built from. */
typedef struct program {
  graph_t *graph;
  char *weights; /* The device address of the weights, which eviction does not change. */
  dtype_t float_type;
  bool tf32;
} program_t;

/* Where an input or a result lies. If `block` is not negative, the view's address is an offset in
 * scratch, which plan_view resolves. */
typedef struct plan_port {
  view_t view;
  /* For a result, unless its rank is 0: the shape that the view's strides belong to. It has the
   * same first axis as the view's own, and the same elements in the same order. */
  shape_t split;
  int32_t block;
  int32_t classes; /* For OUTPUT_ARGMAX: the length of the axis that was reduced. */
  bool used;       /* If not, a run leaves the port alone, and it may have no view. */
} plan_port_t;

/* A run of a plan's launches that are made as one. */
typedef struct plan_turn {
  uint32_t first;
  uint32_t end;
  /* Whether it may run beside the turns before it, back to the latest for which this is false. */
  bool overlaps;
} plan_turn_t;

enum { PLAN_KEPT_BYTE_LIMIT = 64 << 20 };

typedef struct plan {
  arena_t arena;
  plan_key_t key;
  launch_t *launches;
  size_t launch_count;
  plan_turn_t *turns; /* In the order in which they are made; see schedule.h. */
  size_t turn_count;
  block_t *blocks;
  size_t block_count;
  size_t scratch_bytes;
  /* For each block, its offset in memory that is kept between runs, or -1; see shape_only.h. Such a
   * block has a place in scratch too. `kept_bytes` is 0 if the plan keeps nothing. */
  int64_t *kept_offsets;
  size_t kept_bytes;
  plan_port_t *inputs;
  size_t input_count;
  plan_port_t *results; /* By result_index, except in a segment that stops early. */
  size_t result_count;
  /* Whether the node at position `stop` needs the host. A plan for a whole model is then empty, and
   * only says that the model must run as segments. */
  bool stops_early;
  size_t stop;
  struct segment *segment; /* NULL for a whole model; see segment.h. */
  /* Where a run reports a bad index, unless `fault.block` is negative. It is an int32 that the run
   * leaves at 0, or at one more than the position of a node that was given an index outside its
   * axis. */
  plan_port_t fault;
} plan_t;

/* Lowers every node for `key`, and lays out the scratch. The plan copies `key`, and points into the
 * program's graph. The caller must call plan_clear, whatever the status. */
pipeline_status_t plan_build(const program_t *program, launcher_t *launcher, const plan_key_t *key,
                             plan_t *plan, pipeline_error_t *error);
void plan_clear(plan_t *plan);
/* Whether plan_build would make this plan for `key`. */
bool plan_serves(const graph_t *graph, const plan_t *plan, const plan_key_t *key);

/* Lowers every node for `key` as plan_build does, but makes no plan: it calls `inspect` with the
 * tensor of each value that is not a constant, by index. They last until `inspect` returns. It is
 * not called if the plan would stop early. */
typedef void plan_inspector_t(void *context, builder_t *builder, const tensor_t *computed);
pipeline_status_t plan_inspect(const program_t *program, launcher_t *launcher,
                               const plan_key_t *key, plan_inspector_t *inspect, void *context,
                               pipeline_error_t *error);

/* Makes `*moved` a version of `plan` whose blocks lie at the offsets in `blocks`. It borrows `plan`
 * and `blocks`, has its ports in `arena`, and must not be cleared. Returns false when out of
 * memory. */
bool plan_move(const plan_t *plan, block_t *blocks, arena_t *arena, plan_t *moved);

/* The memory for one run of a plan. */
typedef struct plan_memory {
  char *scratch;  /* Of the plan's `scratch_bytes`. */
  char *kept;     /* Of its `kept_bytes`, or NULL to run in scratch alone. */
  bool is_filled; /* Whether `kept` is as an earlier run left it. */
} plan_memory_t;

/* Sets `*kernel` to that of launch number `launch`, with its addresses resolved. */
void plan_kernel(const plan_t *plan, size_t launch, const plan_memory_t *memory, kernel_t *kernel);
/* Calls kernels_launch, within a trace range for `node` if operators are being traced. A NULL
 * `node` stands for the work on the model's results. */
pipeline_status_t plan_launch_kernels(launcher_t *launcher, const node_t *node, kernel_t *kernels,
                                      size_t count, pipeline_error_t *error);
view_t plan_view(const plan_port_t *port, char *scratch);
/* Queues the plan's kernels on the launcher's stream: all of them, unless the memory is filled. */
pipeline_status_t plan_launch(const plan_t *plan, launcher_t *launcher, const plan_memory_t *memory,
                              pipeline_error_t *error);

#endif
