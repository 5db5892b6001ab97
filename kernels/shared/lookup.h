/* Reading and writing at positions that are themselves computed: gathers, scatters and running
 * sums. Indices come from a request's data, so each is checked. A kernel cannot return an error, so
 * a bad index is noted in a word of memory for the host to read later. */
#ifndef TARN_KERNELS_SHARED_LOOKUP_H
#define TARN_KERNELS_SHARED_LOOKUP_H

#include "kernels/shared/element.h"
#include "kernels/shared/map.h"

/* The axes of a table that a formula moves along by itself. The table's view leaves them out, and
 * has the shape of the other operands. */
typedef struct lookup {
  int32_t count;
  int32_t extents[MAX_RANK];
  int32_t strides[MAX_RANK];
  /* In the operand of indices or coordinates, the stride from one axis's value to the next
   * one's. */
  int32_t step;
} lookup_t;

SHARED_INLINE int32_t element_offset(const view_t *view, int32_t element) {
  return view_offset(view, 0, view->shape.rank, element);
}

SHARED_INLINE void copy_element(const view_t *to, int32_t to_offset, const view_t *from,
                                int32_t from_offset) {
  if (dtype_is_float(from->dtype)) {
    store_float(to->data, to->dtype, to_offset, load_float(from->data, from->dtype, from_offset));
  } else {
    store_integer(to->data, to->dtype, to_offset,
                  load_integer(from->data, from->dtype, from_offset));
  }
}

/* Adds to `*offset` where the indices from offset `first` lead. A negative one counts from the end.
 * If one is outside its axis, this writes `code` to `fault`, which may be omitted, and returns
 * false. */
SHARED_INLINE bool follow_indices_at(const lookup_t *lookup, const view_t *indices, int32_t first,
                                     const view_t *fault, int32_t code, int32_t *offset) {
  for (int k = 0; k < lookup->count; k++) {
    int64_t index = load_integer(indices->data, indices->dtype, first + k * lookup->step);
    if (index < 0) index += lookup->extents[k];
    if (index < 0 || index >= lookup->extents[k]) {
      if (fault->data) *(int32_t *)fault->data = code;
      return false;
    }
    *offset += (int32_t)index * lookup->strides[k];
  }
  return true;
}

SHARED_INLINE bool follow_indices(const lookup_t *lookup, const view_t *indices, int32_t element,
                                  const view_t *fault, int32_t code, int32_t *offset) {
  return follow_indices_at(lookup, indices, element_offset(indices, element), fault, code, offset);
}

SHARED_INLINE void gather_element(const lookup_t *lookup, int32_t code, const view_t *out,
                                  const view_t *in, int32_t element) {
  int32_t from = element_offset(&in[0], element);
  if (follow_indices(lookup, &in[1], element, &in[2], code, &from)) {
    copy_element(out, element_offset(out, element), &in[0], from);
  } else {
    store_float(out->data, out->dtype, element_offset(out, element), 0);
  }
}

SHARED_INLINE void scatter_element(const lookup_t *lookup, int32_t code, const view_t *out,
                                   const view_t *in, int32_t element) {
  int32_t to = element_offset(out, element);
  if (follow_indices(lookup, &in[1], element, &in[2], code, &to)) {
    copy_element(out, to, &in[0], element_offset(&in[0], element));
  }
}

/* How a scatter combines its updates with the table. Each element of the views stands for a line of
 * `count` updates, which may go to the same place and so are applied in turn. */
typedef struct accumulation {
  map_op_t op;
  int32_t count;
  int32_t update_stride;
  int32_t index_stride;
  int32_t fault_code;
} accumulation_t;

SHARED_INLINE void accumulate_line(const accumulation_t *how, const lookup_t *lookup,
                                   const view_t *out, const view_t *in, int32_t line) {
  const int32_t first_out = element_offset(out, line);
  const int32_t first_update = element_offset(&in[0], line);
  const int32_t first_index = element_offset(&in[1], line);
  for (int32_t i = 0; i < how->count; i++) {
    const int32_t from = first_update + i * how->update_stride;
    int32_t to = first_out;
    if (!follow_indices_at(lookup, &in[1], first_index + i * how->index_stride, &in[2],
                           how->fault_code, &to)) {
      continue;
    }
    if (dtype_is_float(out->dtype)) {
      float value = load_float(out->data, out->dtype, to);
      const float update = load_float(in[0].data, in[0].dtype, from);
      map_common(how->op, &value, &update, &update, &value, 1);
      store_float(out->data, out->dtype, to, value);
    } else {
      store_integer(out->data, out->dtype, to,
                    map_integers(how->op, load_integer(out->data, out->dtype, to),
                                 load_integer(in[0].data, in[0].dtype, from), 0));
    }
  }
}

/* The lookup's strides[k] steps along the line of in[k]. */
SHARED_INLINE void integer_dot(const lookup_t *lookup, const view_t *out, const view_t *in,
                               int32_t element) {
  const int32_t left = element_offset(&in[0], element);
  const int32_t right = element_offset(&in[1], element);
  int64_t sum = 0;
  for (int32_t i = 0; i < lookup->extents[0]; i++) {
    const int64_t a = load_integer(in[0].data, in[0].dtype, left + i * lookup->strides[0]);
    const int64_t b = load_integer(in[1].data, in[1].dtype, right + i * lookup->strides[1]);
    sum = wrapping_add(sum, wrapping_multiply(a, b));
  }
  store_integer(out->data, out->dtype, element_offset(out, element), sum);
}

/* Writes the running sums of one line. The lookup's strides[0] steps along the input's line, and
 * its strides[1] along the output's. */
SHARED_INLINE void sum_along_line(const lookup_t *lookup, bool exclusive, const view_t *out,
                                  const view_t *in, int32_t line) {
  const int32_t first_in = element_offset(in, line);
  const int32_t first_out = element_offset(out, line);
  double real = 0;
  int64_t whole = 0;
  for (int32_t i = 0; i < lookup->extents[0]; i++) {
    const int32_t from = first_in + i * lookup->strides[0];
    const int32_t to = first_out + i * lookup->strides[1];
    if (dtype_is_float(in->dtype)) {
      const double before = real;
      real += load_float(in->data, in->dtype, from);
      store_float(out->data, out->dtype, to, (float)(exclusive ? before : real));
    } else {
      const int64_t before = whole;
      whole = wrapping_add(whole, load_integer(in->data, in->dtype, from));
      store_integer(out->data, out->dtype, to, exclusive ? before : whole);
    }
  }
}

#endif
