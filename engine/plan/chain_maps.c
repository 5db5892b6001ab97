#include "engine/plan/chain_maps.h"

#include "base/numbers.h"
#include "engine/plan/block_uses.h"
#include "engine/plan/retrace.h"

/* A KERNEL_MAP or a KERNEL_CHAIN, in one form. Its views are simplified, and come in the order of a
 * launch's operands. */
typedef struct maps {
  chain_t chain;
  view_t views[1 + CHAIN_INPUTS];
  int32_t blocks[1 + CHAIN_INPUTS];
} maps_t;

static bool is_same_view(const view_t *a, const view_t *b) {
  return a->data == b->data && a->dtype == b->dtype &&
         memcmp(a->strides, b->strides, a->shape.rank * sizeof a->strides[0]) == 0;
}

/* Returns the input's number, which may be that of an equal one, or -1 if there is no room. */
static int add_input(maps_t *maps, const view_t *view, int32_t block) {
  int input = 0;
  while (input < maps->chain.input_count &&
         !(maps->blocks[FIRST_INPUT + input] == block &&
           is_same_view(&maps->views[FIRST_INPUT + input], view))) {
    input++;
  }
  if (input == CHAIN_INPUTS) return -1;
  maps->chain.input_count = (int16_t)max_int(maps->chain.input_count, input + 1);
  maps->views[FIRST_INPUT + input] = *view;
  maps->blocks[FIRST_INPUT + input] = block;
  return input;
}

static maps_t maps_of(const launch_t *launch) {
  const kernel_t *kernel = &launch->kernel;
  view_t views[1 + KERNEL_INPUTS];
  const int count = kernel_map_operands(kernel, views);
  maps_t maps = {.views = {views[OUTPUT]}, .blocks = {launch->blocks[OUTPUT]}};
  if (kernel->kind == KERNEL_CHAIN) {
    maps.chain = kernel->chain;
    memcpy(maps.views, views, count * sizeof *views);
    memcpy(maps.blocks, launch->blocks, sizeof maps.blocks);
    return maps;
  }
  chain_link_t *link = &maps.chain.links[maps.chain.length++];
  *link = (chain_link_t){kernel->map, kernel->epilogue};
  for (int k = FIRST_INPUT; k <= MAP_INPUTS; k++) {
    const bool is_stored = k < count && (launch->blocks[k] >= 0 || views[k].data);
    link->sources[k - FIRST_INPUT] =
        is_stored ? add_input(&maps, &views[k], launch->blocks[k]) : SOURCE_IMMEDIATE;
  }
  return maps;
}

static void set_launch(launch_t *launch, const maps_t *maps) {
  const chain_link_t *link = maps->chain.links;
  const bool is_chain = maps->chain.length > 1;
  kernel_t *kernel = &launch->kernel;
  *kernel = is_chain ? (kernel_t){KERNEL_CHAIN, .chain = maps->chain}
                     : (kernel_t){KERNEL_MAP, .epilogue = link->epilogue, .map = link->map};
  kernel->out = maps->views[OUTPUT];
  for (int i = 0; i < KERNEL_INPUTS; i++) {
    const int count = is_chain ? maps->chain.input_count : map_input_count(link->map.op);
    const int source = i >= count ? SOURCE_IMMEDIATE : is_chain ? i : link->sources[i];
    const bool is_stored = source != SOURCE_IMMEDIATE;
    launch->blocks[FIRST_INPUT + i] = is_stored ? maps->blocks[FIRST_INPUT + source] : -1;
    if (i >= count) continue;
    kernel->in[i] = is_stored ? maps->views[FIRST_INPUT + source]
                              : (view_t){.dtype = DTYPE_F32, .shape = kernel->out.shape};
  }
}

/* ---- Joining two ----------------------------------------------------------------------------- */

static bool only_copies(const maps_t *maps) {
  return maps->chain.length == 1 && maps->chain.links->map.op == MAP_COPY &&
         maps->chain.input_count == 1;
}

/* Whether a reader can read the copy's source in place of its result. */
static bool is_plain_copy(const maps_t *maps) {
  const dtype_t to = maps->views[OUTPUT].dtype;
  const dtype_t from = maps->views[FIRST_INPUT].dtype;
  return only_copies(maps) && epilogue_is_identity(&maps->chain.links->epilogue) &&
         (to == from || (dtype_is_narrow_float(to) && dtype_is_narrow_float(from)));
}

static bool computes_in_floats(const maps_t *maps) {
  const int first = maps->chain.links->sources[0];
  return maps->chain.length > 1 || first == SOURCE_IMMEDIATE ||
         dtype_is_float(maps->views[OUTPUT].dtype) ||
         dtype_is_float(maps->views[FIRST_INPUT + first].dtype);
}

/* Appends the links of `from` to `to`, with the inputs that they use seen through `retraced`. The
 * input `replaced` of `from` becomes the source `by`. */
static bool append_links(maps_t *to, const maps_t *from, const retracing_t *retracing,
                         view_t (*retraced)(const retracing_t *, const view_t *), int replaced,
                         int by) {
  if (to->chain.length + from->chain.length > CHAIN_LINKS) return false;
  for (int i = 0; i < from->chain.length; i++) {
    chain_link_t link = from->chain.links[i];
    for (uint8_t *source = link.sources; source < link.sources + MAP_INPUTS; source++) {
      if (*source >= CHAIN_INPUTS) continue;
      const int operand = FIRST_INPUT + *source;
      const view_t view = retraced(retracing, &from->views[operand]);
      const int input = *source == replaced ? by : add_input(to, &view, from->blocks[operand]);
      if (input < 0 || (input == SOURCE_LAST_LINK && i > 0)) return false;
      *source = (uint8_t)input;
    }
    to->chain.links[to->chain.length++] = link;
  }
  return true;
}

/* A last link that only copies to floats leaves its epilogue to the one before, if that has none.
 */
static void drop_last_copy(maps_t *maps) {
  chain_link_t *last = &maps->chain.links[maps->chain.length - 1];
  const bool is_bare = epilogue_is_identity(&last->epilogue);
  if (last->map.op != MAP_COPY || !dtype_is_narrow_float(maps->views[OUTPUT].dtype) ||
      !(is_bare || epilogue_is_identity(&last[-1].epilogue))) {
    return;
  }
  if (!is_bare) last[-1].epilogue = last->epilogue;
  maps->chain.length--;
}

/* Sets `*both` to `reader` with the work of `writer` in place of its input number `input`. */
static bool join(const maps_t *writer, const maps_t *reader, int input, maps_t *both) {
  const view_t *read = &reader->views[FIRST_INPUT + input];
  retracing_t retracing;
  if (!retrace(read, &writer->views[OUTPUT], &retracing)) return false;
  *both = (maps_t){.views = {retraced_for_reader(&retracing, &reader->views[OUTPUT])},
                   .blocks = {reader->blocks[OUTPUT]}};
  if (is_plain_copy(writer)) {
    const view_t source = retraced_for_writer(&retracing, &writer->views[FIRST_INPUT]);
    const int by = add_input(both, &source, writer->blocks[FIRST_INPUT]);
    return append_links(both, reader, &retracing, retraced_for_reader, input, by);
  }
  if (!dtype_is_narrow_float(read->dtype) || !computes_in_floats(reader) ||
      !append_links(both, writer, &retracing, retraced_for_writer, -1, 0) ||
      !append_links(both, reader, &retracing, retraced_for_reader, input, SOURCE_LAST_LINK)) {
    return false;
  }
  if (reader->chain.length == 1) drop_last_copy(both);
  return true;
}

/* ---- Choosing -------------------------------------------------------------------------------- */

/* Only a copy has a kernel that transposes quickly. */
static bool would_slow_a_transpose(const launch_t *launch, const maps_t *own, const maps_t *both) {
  return kernel_transposed_axis(&launch->kernel, own->views) >= 0 && !only_copies(both);
}

/* The map that alone writes a block, if its readers together would do no more work by doing its
 * too. Otherwise NULL. Work on a few elements costs nothing beside a launch. */
static const launch_t *joinable_writer(const block_uses_t *blocks, int32_t block) {
  enum { FEW_ELEMENTS = 1 << 16 };
  const block_uses_t *uses = &blocks[block];
  const launch_t *writer = uses->last_writer;
  if (uses->writes != 1 || uses->map_reads != uses->reads ||
      (writer->kernel.kind != KERNEL_MAP && writer->kernel.kind != KERNEL_CHAIN)) {
    return NULL;
  }
  const int64_t affordable = max_int(shape_elements(&writer->kernel.out.shape), FEW_ELEMENTS);
  return uses->mapped_elements <= affordable && inputs_are_final(blocks, writer) ? writer : NULL;
}

static bool join_one_writer(launch_t *launch, const block_uses_t *blocks, const bool *fixed) {
  const maps_t reader = maps_of(launch);
  for (int input = 0; input < reader.chain.input_count; input++) {
    const int32_t block = reader.blocks[FIRST_INPUT + input];
    const launch_t *earlier = block >= 0 && !fixed[block] ? joinable_writer(blocks, block) : NULL;
    if (!earlier || earlier >= launch || earlier->is_shape_only != launch->is_shape_only) continue;
    const maps_t writer = maps_of(earlier);
    maps_t both;
    if (!join(&writer, &reader, input, &both) || would_slow_a_transpose(earlier, &writer, &both) ||
        would_slow_a_transpose(launch, &reader, &both)) {
      continue;
    }
    set_launch(launch, &both);
    return true;
  }
  return false;
}

void chain_maps(builder_t *builder, const bool *fixed) {
  const block_uses_t *blocks = count_block_uses(builder);
  for (size_t i = 0; blocks && i < builder->launch_count; i++) {
    launch_t *launch = &builder->launches[i];
    if (launch->kernel.kind != KERNEL_MAP || launch->blocks[OUTPUT] < 0) continue;
    for (int joins = 0; joins < MAP_INPUTS && join_one_writer(launch, blocks, fixed);) joins++;
  }
}
