/* A request's device memory: a stack, which goes back whole. */
#ifndef TARN_POOL_EDGES_H
#define TARN_POOL_EDGES_H

#include "pool/blocks.h"

/* Set the first three, and leave the rest at zero. */
typedef struct edges {
  pool_t *pool;
  pool_account_t *account;
  /* Keepable edges lie in a block and cannot grow, so their first claim must cover all that will be
   * taken. Others lie in a region. */
  bool keepable;
  pool_block_t block;
  pool_region_t *region;
  /* Setting this back to an earlier value frees what was taken since, for later work on the same
   * stream. */
  size_t top;
  size_t claimed;
} edges_t;

/* What taking `bytes` adds to `top`. */
size_t edge_size(size_t bytes);
/* The claim that there must be for `more`, a sum of edge sizes, to be taken. */
size_t edges_claim_for(const edges_t *edges, size_t more);
/* Taking what has been claimed cannot fail. */
pipeline_status_t edges_set_claim(edges_t *edges, size_t bytes, pipeline_error_t *error);

/* `*out` is aligned to 256 bytes, and follows what was taken before it. */
pipeline_status_t edges_take(edges_t *edges, size_t bytes, void **out, pipeline_error_t *error);
/* Moves keepable edges out, to outlast their request. They count as pinned until their release. */
edges_t edges_keep(edges_t *edges);
/* No work on the device may still use the memory. */
void edges_release(edges_t *edges);

#endif
