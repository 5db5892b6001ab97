/* A tensor is a strided view of a buffer, so transposes, slices, broadcasts and most reshapes cost
 * nothing. Its axes are always in the model's order; the strides say how it lies in memory. */
#ifndef TARN_ENGINE_BUILDER_TENSOR_H
#define TARN_ENGINE_BUILDER_TENSOR_H

#include "kernels/view.h"

/* The storage behind tensors. Its elements may be known on the host, or lie on the device in the
 * weights or in scratch, or both. */
typedef struct buffer {
  dtype_t dtype;  /* The type in the model and on the host, where every float is DTYPE_F32. */
  dtype_t stored; /* The type on the device. */
  int64_t elements;
  const void *host; /* The elements, if they are known on the host; else NULL. */
  char *weights;    /* The device address, if the buffer lies in the weights; else NULL. */
  /* If the buffer is a dense copy that only puts elements in another order, the tensor that was
   * copied. */
  const struct tensor *origin;
  int32_t block; /* The number of the buffer's block of scratch, or -1. */
  /* In a segment's plan, 1 + the number of the input that the buffer is; otherwise 0. */
  size_t read_as;
  bool is_sequence; /* It stands for a sequence, which a plan can only pass on. */
} buffer_t;

typedef struct tensor {
  buffer_t *buffer; /* NULL stands for an omitted input. */
  int32_t offset;   /* In elements, as the strides are. */
  shape_t shape;
  int32_t strides[MAX_RANK];
} tensor_t;

/* A row-major view of `buffer`, with `pitch` elements from one run of the last axis to the next. */
tensor_t tensor_with_pitch(buffer_t *buffer, int32_t offset, const shape_t *shape, int64_t pitch);

/* Axis i of the result is axis `order[i]` of `tensor`. */
tensor_t tensor_permute(tensor_t tensor, const int *order);
tensor_t tensor_move_axis(tensor_t tensor, int from, int to);
tensor_t tensor_slice(tensor_t tensor, int axis, int64_t start, int64_t count, int64_t step);
/* Inserts an axis of one element. The tensor's rank must be under MAX_RANK. */
tensor_t tensor_insert_axis(tensor_t tensor, int axis);
/* Drops an axis, leaving the elements at its first position. */
tensor_t tensor_remove_axis(tensor_t tensor, int axis);
/* Drops an axis, leaving the elements at `position` of it. */
tensor_t tensor_at(tensor_t tensor, int axis, int64_t position);

/* Views `tensor` as `shape` by ONNX's rules for broadcasting. Returns false if they forbid it. */
bool tensor_broadcast(tensor_t tensor, const shape_t *shape, tensor_t *out);
/* Views `tensor` as `shape`, which must have as many elements. Returns false if no strides can
 * express that, so that a copy is needed. */
bool tensor_reshape(tensor_t tensor, const shape_t *shape, tensor_t *out);

/* Orders for tensor_permute. `to_memory` leaves the last axis where it is and sorts the others as
 * they lie in memory, and `back` undoes that. */
typedef struct row_order {
  int to_memory[MAX_RANK];
  int back[MAX_RANK];
} row_order_t;

row_order_t tensor_row_order(const tensor_t *tensor);

/* If the tensor's buffer has an `origin`, and a view of that can hold the same elements, returns
 * the view, so that the copy may go unread. Otherwise returns `tensor`. */
tensor_t tensor_at_origin(tensor_t tensor);

/* Whether both are the same view of the same buffer. */
bool tensors_are_same(const tensor_t *a, const tensor_t *b);
bool tensor_is_channels_last(const tensor_t *tensor);

#endif
