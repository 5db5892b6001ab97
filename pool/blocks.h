/* Device memory that outlasts the work that filled it, such as a result or a gallery. There may be
 * very many blocks, and they are released in any order, so small ones share granules and a large
 * one reserves at most twice its size in addresses. */
#ifndef TARN_POOL_BLOCKS_H
#define TARN_POOL_BLOCKS_H

#include "pool/pool.h"

enum { BLOCK_UNIT = 256 };

/* A zeroed pool_block_t is empty: it holds no memory. */
typedef struct pool_block {
  struct shelf *shelf;
  char *address; /* A multiple of BLOCK_UNIT. */
  size_t bytes;
  bool kept;
} pool_block_t;

/* Takes a block of `bytes`, which must not be 0, and charges it as edges to `account`, which must
 * have no quota. It takes no more of the budget than a region of that size would, and fails as
 * pool_claim does. */
pipeline_status_t pool_block_take(pool_account_t *account, size_t bytes, pool_block_t *out,
                                  pipeline_error_t *error);
/* Pins the block until its release, so that no work waits in the hope of getting its memory. */
void pool_block_keep(pool_block_t *block);
/* Gives the memory back and zeroes `*block`, which may be empty already. No work on the device may
 * still use the block. */
void pool_block_release(pool_block_t *block);

#endif
