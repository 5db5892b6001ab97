/* Gathers and scatters. Each describes how indices lead into a table, and one formula does the
 * rest. */
#include "engine/operators/operators.h"

/* `table` and `indices` both broadcast to `shape`, which is that of the elements that are moved. */
typedef struct indexing {
  tensor_t table;
  tensor_t indices;
  lookup_t lookup;
  shape_t shape;
} indexing_t;

typedef indexing_t indexing_rule_t(builder_t *builder, const node_t *node, tensor_t table,
                                   tensor_t indices);

/* Replaces `removed` axes, from `axis` on, by `inserted` axes of one element. */
static tensor_t splice(tensor_t tensor, int axis, int removed, int inserted) {
  for (int i = 0; i < removed; i++) tensor = tensor_remove_axis(tensor, axis);
  for (int i = 0; i < inserted; i++) tensor = tensor_insert_axis(tensor, axis);
  return tensor;
}

lookup_t lookup_over(const tensor_t *table, int first, int count) {
  lookup_t lookup = {count};
  memcpy(lookup.extents, table->shape.dims + first, count * sizeof lookup.extents[0]);
  memcpy(lookup.strides, table->strides + first, count * sizeof lookup.strides[0]);
  return lookup;
}

/* `count` axes of the table, from `axis` on, give way to the axes of `indices` from `first` on. */
static indexing_t by_slices(builder_t *builder, tensor_t table, int axis, int count,
                            tensor_t indices, int first) {
  const int inserted = indices.shape.rank - first;
  const int trailing = table.shape.rank - axis - count;
  int64_t dims[2 * MAX_RANK];
  size_t rank = 0;
  for (int i = 0; i < axis; i++) dims[rank++] = table.shape.dims[i];
  for (int i = 0; i < inserted; i++) dims[rank++] = indices.shape.dims[first + i];
  for (int i = 0; i < trailing; i++) dims[rank++] = table.shape.dims[axis + count + i];
  const shape_t shape = builder_shape(builder, (ints_t){rank, dims});
  if (builder->status) return (indexing_t){0};
  return (indexing_t){splice(table, axis, count, inserted),
                      splice(indices, indices.shape.rank, 0, trailing),
                      lookup_over(&table, axis, count), shape};
}

static indexing_t along_axis(builder_t *builder, const node_t *node, tensor_t table,
                             tensor_t indices) {
  const int axis = builder_axis(builder, node_int(node, "axis", 0), table.shape.rank);
  return builder->status ? (indexing_t){0} : by_slices(builder, table, axis, 1, indices, 0);
}

static indexing_t indices_do_not_fit(builder_t *builder, const tensor_t *table,
                                     const tensor_t *indices) {
  builder_fail(builder, PIPELINE_BAD_INPUT, "indices of %s do not fit %s",
               shape_text(&indices->shape).text, shape_text(&table->shape).text);
  return (indexing_t){0};
}

static indexing_t by_elements(builder_t *builder, const node_t *node, tensor_t table,
                              tensor_t indices) {
  const int axis = builder_axis(builder, node_int(node, "axis", 0), table.shape.rank);
  if (builder->status || indices.shape.rank != table.shape.rank) {
    return indices_do_not_fit(builder, &table, &indices);
  }
  tensor_t part = splice(table, axis, 1, 1);
  for (int i = 0; i < table.shape.rank; i++) {
    if (i == axis) continue;
    if (indices.shape.dims[i] > table.shape.dims[i]) {
      return indices_do_not_fit(builder, &table, &indices);
    }
    part = tensor_slice(part, i, 0, indices.shape.dims[i], 1);
  }
  return (indexing_t){part, indices, lookup_over(&table, axis, 1), indices.shape};
}

/* The last axis of the indices runs over the table's axes. */
static indexing_t by_tuples(builder_t *builder, const node_t *node, tensor_t table,
                            tensor_t indices) {
  const int64_t shared = node_int(node, "batch_dims", 0);
  const int last = indices.shape.rank - 1;
  if (shared < 0 || shared > last || indices.shape.dims[last] < 1 ||
      shared + indices.shape.dims[last] > table.shape.rank) {
    return indices_do_not_fit(builder, &table, &indices);
  }
  indexing_t indexing = by_slices(builder, table, (int)shared, indices.shape.dims[last],
                                  tensor_remove_axis(indices, last), (int)shared);
  indexing.lookup.step = indices.strides[last];
  return indexing;
}

static indexing_rule_t *const rules[] = {
    [INDEXING_AXIS] = along_axis, [INDEXING_ELEMENTS] = by_elements, [INDEXING_TUPLES] = by_tuples};

static void check_known_indices(builder_t *builder, const lookup_t *lookup, tensor_t indices) {
  const ints_t known = builder_ints(builder, indices);
  for (size_t i = 0; i < known.count; i++) {
    const int32_t extent = lookup->extents[i % lookup->count];
    if (known.at[i] >= -extent && known.at[i] < extent) continue;
    builder_fail(builder, PIPELINE_BAD_INPUT, "index %lld is outside an axis of %d",
                 (long long)known.at[i], extent);
  }
}

static indexing_t read_indexing(builder_t *builder, const node_t *node, tensor_t table,
                                tensor_t indices) {
  if (indices.buffer->dtype != DTYPE_I64 && indices.buffer->dtype != DTYPE_I32) {
    builder_fail(builder, PIPELINE_BAD_MODEL, "its indices are %s",
                 dtype_name(indices.buffer->dtype));
  }
  const indexing_t indexing = rules[node->op->variant](builder, node, table, indices);
  if (!builder->status && indices.buffer->host) {
    check_known_indices(builder, &indexing.lookup, indices);
  }
  return indexing;
}

/* Moves `elements` out of the table or into it. Unless `trusted`, the device checks the indices. */
static void move(builder_t *builder, formula_kind_t kind, indexing_t indexing, tensor_t elements,
                 bool trusted) {
  tensor_t table;
  tensor_t indices;
  if (!shape_equal(&elements.shape, &indexing.shape) ||
      !tensor_broadcast(indexing.table, &indexing.shape, &table) ||
      !tensor_broadcast(indexing.indices, &indexing.shape, &indices)) {
    builder_fail(builder, PIPELINE_BAD_INPUT, "its indices do not fit elements of %s",
                 shape_text(&elements.shape).text);
    return;
  }
  kernel_t kernel = {KERNEL_FORMULA, .formula = {kind, indexing.lookup}};
  const bool gathers = kind == FORMULA_GATHER;
  const tensor_t in[] = {
      gathers ? table : elements, indices,
      trusted ? (tensor_t){0} : builder_fault_word(builder, &kernel.formula.fault_code)};
  builder_emit(builder, kernel, gathers ? elements : table, in, COUNT_OF(in));
}

static tensor_t gather(builder_t *builder, indexing_t indexing, bool trusted) {
  const tensor_t out =
      builder_new(builder, indexing.table.buffer->dtype, &indexing.shape, PACKING_DENSE);
  move(builder, FORMULA_GATHER, indexing, out, trusted);
  return out;
}

tensor_t gather_along_last_axis(builder_t *builder, tensor_t table, tensor_t positions) {
  const int last = table.shape.rank - 1;
  return gather(builder,
                (indexing_t){splice(table, last, 1, 1), positions, lookup_over(&table, last, 1),
                             positions.shape},
                true);
}

void lower_gather(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  const indexing_t indexing = read_indexing(builder, node, in[0], in[1]);
  const bool known = in[1].buffer->host;
  if (builder->status) return;
  if (node->op->variant != INDEXING_AXIS || !known || shape_elements(&in[1].shape) != 1) {
    *out = gather(builder, indexing, known);
    return;
  }
  /* One known index gives a view. */
  const int64_t index = builder_int(builder, in[1]);
  *out = indexing.table;
  if (!shape_elements(&out->shape)) return;
  out->offset += (int32_t)(index < 0 ? index + indexing.lookup.extents[0] : index) *
                 indexing.lookup.strides[0];
}

pipeline_status_t prepare_scatter(graph_t *graph, node_t *node, pipeline_error_t *error) {
  if (node_text_is(node, "reduction", "none", "none")) return PIPELINE_OK;
  return graph_refuse(graph, error, "%s with a reduction", node->type);
}

void lower_scatter(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  builder_expect_same_type(builder, (tensor_t[]){in[0], in[2]}, 2);
  *out = builder_new(builder, in[0].buffer->dtype, &in[0].shape, PACKING_DENSE);
  builder_copy(builder, *out, in[0]);
  const indexing_t indexing = read_indexing(builder, node, *out, in[1]);
  if (!builder->status) move(builder, FORMULA_SCATTER, indexing, in[2], in[1].buffer->host);
}
