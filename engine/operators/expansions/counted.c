/* Operators whose output's size depends on data. Each comes down to the positions of a mask, whose
 * count is the one number that the host has to read. */
#include "engine/operators/expansions/expansions.h"

/* A row of coordinates for each of the mask's axes. */
static value_t *write_positions(writer_t *writer, value_t *mask) {
  return WRITE(writer, OP_POSITIONS, mask, WRITE(writer, OP_COUNT, mask));
}

static value_t *write_flat(writer_t *writer, value_t *x) {
  return WRITE(writer, "Reshape", x, write_ints(writer, INTS(-1)));
}

static value_t *write_gather(writer_t *writer, value_t *table, value_t *indices, int64_t axis) {
  return with_int(writer, WRITE(writer, "Gather", table, indices), "axis", axis);
}

/* With no axis, these operators work on their input flattened. */
static value_t *sliced_input(writer_t *writer, const node_t *node, value_t *x) {
  return node_attribute(node, "axis") ? x : write_flat(writer, x);
}

value_t *expand_non_zero(writer_t *writer, const node_t *node, value_t *const *in) {
  (void)node;
  return write_positions(writer, write_cast(writer, in[0], DTYPE_BOOL));
}

value_t *expand_compress(writer_t *writer, const node_t *node, value_t *const *in) {
  value_t *kept = write_flat(writer, write_positions(writer, write_flat(writer, in[1])));
  return write_gather(writer, sliced_input(writer, node, in[0]), kept, node_int(node, "axis", 0));
}

value_t *expand_suppression(writer_t *writer, const node_t *node, value_t *const *in) {
  value_t *lists =
      with_attributes_of(writer, write_node(writer, OP_SUPPRESS, in, node->input_count), node);
  value_t *filled = WRITE(writer, "GreaterOrEqual", lists, write_int(writer, 0));
  value_t *places = WRITE(writer, "Transpose", write_positions(writer, filled));
  value_t *boxes = write_new_axis(writer, WRITE(writer, "GatherND", lists, places), 1);
  return write_concat(writer, write_slice(writer, places, 1, 0, 2), boxes, 1);
}

/* The positions of a list's numbers, from the least to the greatest. */
static value_t *write_order(writer_t *writer, value_t *list) {
  return WRITE(writer, OP_SORT_SLICES, list);
}

value_t *expand_unique(writer_t *writer, const node_t *node, value_t *const *in) {
  value_t *x = sliced_input(writer, node, in[0]);
  value_t *order = write_value(writer);
  value_t *is_new = write_value(writer);
  write_ports(writer, OP_SORT_SLICES, &x, 1, VALUES(order, is_new));
  with_attributes_of(writer, order, node);
  value_t *starts = write_flat(writer, write_positions(writer, is_new));
  value_t *firsts = write_gather(writer, order, starts, 0);
  value_t *ends = write_concat(writer, write_slice(writer, starts, 0, 1, INT64_MAX),
                               WRITE(writer, "Shape", order), 0);
  value_t *counts = WRITE(writer, "Sub", ends, starts);
  value_t *seen =
      WRITE(writer, "CumSum", write_cast(writer, is_new, DTYPE_I64), write_int(writer, 0));
  value_t *groups = WRITE(writer, "Sub", seen, write_int(writer, 1));
  value_t *inverse = WRITE(writer, "ScatterElements", groups, order, groups);
  if (!node_int(node, "sorted", 1)) {
    value_t *as_met = write_order(writer, firsts);
    firsts = write_gather(writer, firsts, as_met, 0);
    counts = write_gather(writer, counts, as_met, 0);
    inverse = write_gather(writer, write_order(writer, as_met), inverse, 0);
  }
  write_output(writer, node, 1, firsts);
  write_output(writer, node, 2, inverse);
  write_output(writer, node, 3, counts);
  return write_gather(writer, x, firsts, node_int(node, "axis", 0));
}
