/* Which launches write and read each block of scratch, for the passes that merge launches. */
#ifndef TARN_ENGINE_PLAN_BLOCK_USES_H
#define TARN_ENGINE_PLAN_BLOCK_USES_H

#include "engine/builder/builder.h"

typedef struct block_uses {
  launch_t *last_writer; /* NULL if no launch writes the block. */
  int32_t writes;
  int32_t reads;     /* Each operand counts. */
  int32_t map_reads; /* Those of the reads that are by a KERNEL_MAP. */
  /* The elements that the maps read, repeats included. Operands of one map count once. */
  int64_t mapped_elements;
} block_uses_t;

/* The uses of each block, by its number, which the builder owns. NULL if the builder is out of
 * memory. */
block_uses_t *count_block_uses(builder_t *builder);

/* Whether no launch from `launch` on writes any of its inputs, so that its work can be done later.
 */
bool inputs_are_final(const block_uses_t *uses, const launch_t *launch);

#endif
