/* The program of KERNEL_CHAIN: a few float maps, each of which may use the result of the one
 * before, so that nothing between them is stored. */
#ifndef TARN_KERNELS_SHARED_CHAIN_H
#define TARN_KERNELS_SHARED_CHAIN_H

#include "kernels/shared/map.h"

enum { CHAIN_INPUTS = 4, CHAIN_LINKS = 5 };

/* Where a link's input comes from, if not from the kernel's input of that number. */
enum { SOURCE_LAST_LINK = CHAIN_INPUTS, SOURCE_IMMEDIATE };

typedef struct chain_link {
  map_params_t map;
  epilogue_t epilogue;
  uint8_t sources[MAP_INPUTS]; /* An input that the operation lacks is SOURCE_IMMEDIATE. */
} chain_link_t;

typedef struct chain {
  int16_t input_count;
  int16_t length;
  chain_link_t links[CHAIN_LINKS];
} chain_t;

#endif
