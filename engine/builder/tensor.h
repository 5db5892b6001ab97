/* A tensor is a strided view of a buffer, so transposes, slices, broadcasts and most reshapes cost
 * nothing. Its axes are always in the model's order; the strides say how it lies in memory. */
#ifndef TARN_ENGINE_BUILDER_TENSOR_H
#define TARN_ENGINE_BUILDER_TENSOR_H

#include "kernels/view.h"

/* It may be known on the host, or lie in the weights or in scratch, or be both known and placed. */
typedef struct buffer {
  dtype_t dtype;  /* As the model sees it, and as it is on the host. Floats are DTYPE_F32. */
  dtype_t stored; /* As it is on the device. */
  int64_t elements;
  const void *host;
  char *weights;
  const struct tensor *origin; /* If it is a packed copy that was made only to be reshaped. */
  int32_t block;               /* Its number in scratch, or -1. */
} buffer_t;

typedef struct tensor {
  buffer_t *buffer; /* NULL stands for an omitted input. */
  int32_t offset;
  shape_t shape;
  int32_t strides[MAX_RANK];
} tensor_t;

/* Row-major, with `pitch` elements from one run of the last axis to the next. */
tensor_t tensor_with_pitch(buffer_t *buffer, int32_t offset, const shape_t *shape, int64_t pitch);

/* Axis i of the result is axis `order[i]` of `tensor`. */
tensor_t tensor_permute(tensor_t tensor, const int *order);
tensor_t tensor_move_axis(tensor_t tensor, int from, int to);
tensor_t tensor_slice(tensor_t tensor, int axis, int64_t start, int64_t count, int64_t step);
/* The rank must be under MAX_RANK. */
tensor_t tensor_insert_axis(tensor_t tensor, int axis);
tensor_t tensor_remove_axis(tensor_t tensor, int axis);

/* These return false if no view has that shape. A reshape must keep the number of elements. */
bool tensor_broadcast(tensor_t tensor, const shape_t *shape, tensor_t *out);
bool tensor_reshape(tensor_t tensor, const shape_t *shape, tensor_t *out);

/* Permutations that leave the last axis where it is, and put the others in the order that they have
 * in memory, and back. */
typedef struct row_order {
  int to_memory[MAX_RANK];
  int back[MAX_RANK];
} row_order_t;

row_order_t tensor_row_order(const tensor_t *tensor);

/* The same elements as a view of what the buffer was copied from, if they can be; else `tensor`. */
tensor_t tensor_at_origin(tensor_t tensor);

bool tensor_is_channels_last(const tensor_t *tensor);

#endif
