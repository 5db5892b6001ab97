/* The device memory of one request: its edges, the tensors that pass between steps. They are taken
 * from a stack and given back together, so a request claims memory from the pool as one amount and
 * frees nothing piece by piece. */
#ifndef TARN_POOL_EDGES_H
#define TARN_POOL_EDGES_H

#include "pool/blocks.h"

/* To make an empty stack, set `pool`, `account` and `keepable`, and leave the rest at zero. */
typedef struct edges {
  pool_t *pool;
  pool_account_t *account;
  /* Whether edges_keep may make these edges outlast their request. Keepable edges lie in `block`
   * and cannot grow, so their first claim must cover all that will be taken. Others lie in
   * `region`. */
  bool keepable;
  pool_block_t block;
  pool_region_t *region;
  /* The bytes taken so far. Setting `top` back to an earlier value frees what was taken since, for
   * later work on the same stream. */
  size_t top;
  /* The bytes that are charged to `account`. */
  size_t claimed;
} edges_t;

/* What taking `bytes` adds to `top`. */
size_t edge_size(size_t bytes);
/* The claim, in bytes, that is needed to take `more` bytes beyond `top`. `more` is a sum of
 * edge_size values. The answer is never under the present claim. */
size_t edges_claim_for(const edges_t *edges, size_t more);
/* Makes the claim `bytes` in all, or fails as pool_claim does and leaves it as it was. After that,
 * an edges_take that stays within the claim cannot fail. */
pipeline_status_t edges_set_claim(edges_t *edges, size_t bytes, pipeline_error_t *error);

/* Takes `bytes` from the top of the stack, and grows the claim if it must. `*out` is aligned to 256
 * bytes, and follows what was taken before it. */
pipeline_status_t edges_take(edges_t *edges, size_t bytes, void **out, pipeline_error_t *error);
/* Moves keepable edges into the returned value, to outlast their request, and leaves `*edges`
 * empty. They count as pinned until the caller passes them to edges_release. */
edges_t edges_keep(edges_t *edges);
/* Gives all the memory back, and leaves `*edges` empty and usable. No work on the device may still
 * use the memory. */
void edges_release(edges_t *edges);

#endif
