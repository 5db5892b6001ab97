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

/* Broadcasts the table and the indices over the elements that are moved, or fails the builder. */
static bool spread_indexing(builder_t *builder, indexing_t *indexing, const shape_t *elements) {
  if (shape_equal(elements, &indexing->shape) &&
      tensor_broadcast(indexing->table, elements, &indexing->table) &&
      tensor_broadcast(indexing->indices, elements, &indexing->indices)) {
    return true;
  }
  builder_fail(builder, PIPELINE_BAD_INPUT, "its indices do not fit elements of %s",
               shape_text(elements).text);
  return false;
}

/* Moves `elements` out of the table or into it. Unless `trusted`, the device checks the indices. */
static void move(builder_t *builder, formula_kind_t kind, indexing_t indexing, tensor_t elements,
                 bool trusted) {
  if (!spread_indexing(builder, &indexing, &elements.shape)) return;
  kernel_t kernel = {KERNEL_FORMULA, .formula = {kind, indexing.lookup}};
  const bool gathers = kind == FORMULA_GATHER;
  const tensor_t in[] = {
      gathers ? indexing.table : elements, indexing.indices,
      trusted ? (tensor_t){0} : builder_fault_word(builder, &kernel.formula.fault_code)};
  builder_emit(builder, kernel, gathers ? elements : indexing.table, in, COUNT_OF(in));
}

static tensor_t gather(builder_t *builder, indexing_t indexing, bool trusted) {
  const tensor_t out =
      builder_new(builder, indexing.table.buffer->dtype, &indexing.shape, PACKING_DENSE);
  move(builder, FORMULA_GATHER, indexing, out, trusted);
  return out;
}

static indexing_t along_one_axis(tensor_t table, int axis, tensor_t positions,
                                 const shape_t *shape) {
  return (indexing_t){splice(table, axis, 1, 1), positions, lookup_over(&table, axis, 1), *shape};
}

/* Checks indices that are known now, and returns whether they were. */
static bool check_if_known(builder_t *builder, const indexing_t *indexing) {
  if (indexing->indices.buffer->host) {
    check_known_indices(builder, &indexing->lookup, indexing->indices);
  }
  return indexing->indices.buffer->host;
}

tensor_t gather_along_last_axis(builder_t *builder, tensor_t table, tensor_t positions) {
  return gather(builder, along_one_axis(table, table.shape.rank - 1, positions, &positions.shape),
                true);
}

tensor_t gather_checked_along_last_axis(builder_t *builder, tensor_t table, tensor_t positions) {
  const indexing_t indexing =
      along_one_axis(table, table.shape.rank - 1, positions, &positions.shape);
  return gather(builder, indexing, check_if_known(builder, &indexing));
}

tensor_t gather_rows(builder_t *builder, tensor_t table, tensor_t indices) {
  if (!builder_expect_rank(builder, table, 1, MAX_RANK)) return table;
  const indexing_t indexing =
      by_slices(builder, table, 0, 1, builder_cast(builder, indices, DTYPE_I64), 0);
  return builder->status ? table : gather(builder, indexing, check_if_known(builder, &indexing));
}

void scatter_along_axis(builder_t *builder, tensor_t table, int axis, tensor_t places,
                        tensor_t values, bool trusted) {
  if (builder->status) return;
  const indexing_t indexing = along_one_axis(table, axis, places, &values.shape);
  move(builder, FORMULA_SCATTER, indexing, values, trusted || check_if_known(builder, &indexing));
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

static const char *const reductions[] = {"none", "add", "mul", "max", "min", "mean", NULL};

pipeline_status_t prepare_scatter(graph_t *graph, node_t *node, pipeline_error_t *error) {
  return check_choice(graph, node, "reduction", reductions, error);
}

/* Only updates that differ along `axis` can meet, so each line along it is applied in order. */
static void accumulate(builder_t *builder, map_op_t op, indexing_t indexing, tensor_t updates,
                       int axis, bool trusted) {
  if (!spread_indexing(builder, &indexing, &updates.shape) || !shape_elements(&updates.shape)) {
    return;
  }
  kernel_t kernel = {KERNEL_FORMULA, .formula = {FORMULA_ACCUMULATE, indexing.lookup}};
  accumulation_t *how = &kernel.formula.accumulation;
  *how = (accumulation_t){op, updates.shape.dims[axis], updates.strides[axis],
                          indexing.indices.strides[axis]};
  const tensor_t in[] = {tensor_remove_axis(updates, axis),
                         tensor_remove_axis(indexing.indices, axis),
                         trusted ? (tensor_t){0} : builder_fault_word(builder, &how->fault_code)};
  builder_emit(builder, kernel, tensor_remove_axis(indexing.table, axis), in, COUNT_OF(in));
}

/* Makes one axis of the first `count`. */
static tensor_t listed(builder_t *builder, tensor_t tensor, int count) {
  if (!builder_expect_rank(builder, tensor, count, count ? MAX_RANK : MAX_RANK - 1)) return tensor;
  shape_t shape = splice(tensor, 0, count, 1).shape;
  shape.dims[0] = builder_dim(builder, shape_span(&tensor.shape, 0, count));
  return builder_reshape(builder, tensor, &shape);
}

static tensor_t scattered(builder_t *builder, const node_t *node, map_op_t op, const tensor_t *in) {
  const bool lists = op != MAP_COPY && node->op->variant == INDEXING_TUPLES && in[1].shape.rank;
  const tensor_t indices = lists ? listed(builder, in[1], in[1].shape.rank - 1) : in[1];
  const tensor_t updates = lists ? listed(builder, in[2], in[1].shape.rank - 1) : in[2];
  const tensor_t out = builder_new(builder, in[0].buffer->dtype, &in[0].shape, PACKING_DENSE);
  builder_copy(builder, out, in[0]);
  const indexing_t indexing = read_indexing(builder, node, out, indices);
  if (builder->status) return out;
  if (op == MAP_COPY) {
    move(builder, FORMULA_SCATTER, indexing, updates, indices.buffer->host);
  } else {
    const int axis = lists ? 0 : builder_axis(builder, node_int(node, "axis", 0), in[0].shape.rank);
    accumulate(builder, op, indexing, updates, axis, indices.buffer->host);
  }
  return out;
}

/* An element's own value counts among its updates. Integers are rounded down. */
static tensor_t scattered_mean(builder_t *builder, const node_t *node, const tensor_t *in) {
  const dtype_t dtype = in[0].buffer->dtype;
  const dtype_t summed = dtype == DTYPE_F32 ? dtype : DTYPE_I64;
  tensor_t ones[] = {in[0], in[1], in[2]};
  for (int i = 0; i <= 2; i += 2) {
    tensor_broadcast(builder_number(builder, summed, 1), &in[i].shape, &ones[i]);
  }
  builder->wide = true;
  const tensor_t counts = scattered(builder, node, MAP_ADD, ones);
  tensor_t sums = scattered(builder, node, MAP_ADD,
                            (tensor_t[]){builder_cast(builder, in[0], summed), in[1], in[2]});
  if (summed != DTYPE_F32) {
    sums = builder_binary(builder, MAP_SUBTRACT, sums,
                          builder_binary(builder, MAP_MODULO, sums, counts));
  }
  return builder_cast(builder, builder_binary(builder, MAP_DIVIDE, sums, counts), dtype);
}

void lower_scatter(builder_t *builder, const node_t *node, const tensor_t *in, tensor_t *out) {
  static const map_op_t ops[] = {MAP_COPY, MAP_ADD, MAP_MULTIPLY, MAP_MAXIMUM, MAP_MINIMUM};
  const size_t reduction = node_choice(node, "reduction", reductions);
  if (!builder_expect_same_type(builder, (tensor_t[]){in[0], in[2]}, 2)) return;
  *out = reduction < COUNT_OF(ops) ? scattered(builder, node, ops[reduction], in)
                                   : scattered_mean(builder, node, in);
}
