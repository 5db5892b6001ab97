/* The values that one run of a model holds between its segments. They are counted references, since
 * a value may pass on unchanged, and their device memory is a part of the seat's edges that is used
 * again as they go, so a long loop does not grow. All work on them is on the seat's main stream. */
#ifndef TARN_ENGINE_MODEL_HELD_H
#define TARN_ENGINE_MODEL_HELD_H

#include "engine/model/claim.h"
#include "engine/plan/segment.h"

/* The most tensors that a run may hold at once, and the most items in a sequence. */
enum { HELD_LIMIT = 1 << 20 };

/* Sequences that are the first items of a longer one share its list. */
typedef struct item_list {
  size_t references;
  size_t count;
  size_t capacity;
  struct held **at;
} item_list_t;

typedef struct held {
  carried_t carried; /* First, so that a pointer to it is one to the whole. */
  size_t references;
  size_t bytes;       /* Of the store's memory that it owns. */
  struct held *whole; /* The tensor that it is a view of, or NULL. */
  item_list_t *items; /* Of a sequence, whose own are the first `length`. */
  size_t length;
} held_t;

typedef struct gap {
  char *start;
  size_t bytes;
} gap_t;

/* Set `seat`, and zero the rest. Nothing else may take from the seat's edges while it is in use. */
typedef struct store {
  seat_t *seat;
  size_t count;
  char *end;   /* Of the memory that it has taken; NULL once it has given that up as a whole. */
  gap_t *gaps; /* Free parts of that, in order, none of which touches another or the end. */
  size_t gap_count;
  size_t gap_capacity;
} store_t;

/* Everything must have been released. */
void store_clear(store_t *store);

/* Each of these gives `*out` with one reference, or NULL on failure. */

/* A tensor that borrows its device memory, if it has any, and copies its host elements. */
pipeline_status_t held_borrow(store_t *store, const carried_t *tensor, held_t **out,
                              pipeline_error_t *error);
/* A packed tensor on the device, for a kernel to write. It may wait for memory. */
pipeline_status_t held_allocate(store_t *store, dtype_t dtype, const shape_t *shape, held_t **out,
                                pipeline_error_t *error);
/* A sequence of the first `length` items of `base`, which may be NULL if that is 0. */
pipeline_status_t held_sequence(store_t *store, const held_t *base, size_t length, held_t **out,
                                pipeline_error_t *error);

/* Adds a tensor to a sequence that nothing else has a reference to yet. */
pipeline_status_t held_append(store_t *store, held_t *sequence, held_t *item,
                              pipeline_error_t *error);
held_t *held_retain(held_t *held);
/* Accepts NULL. */
void held_release(store_t *store, held_t *held);

/* Each does nothing if the tensor is there already. held_to_host waits for the device. */
pipeline_status_t held_to_device(store_t *store, held_t *held, pipeline_error_t *error);
pipeline_status_t held_to_host(store_t *store, held_t *held, pipeline_error_t *error);
/* Reads a tensor that must be one integer or one bool. */
pipeline_status_t held_integer(store_t *store, held_t *held, int64_t *out, pipeline_error_t *error);

#endif
