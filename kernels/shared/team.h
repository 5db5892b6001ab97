/* Work that goes in steps, each of which needs all of the one before. A team of threads does it,
 * and meets between steps: on the GPU a block, and on the host a single thread. So one definition
 * serves both devices, and takes one launch however many steps there are. Each position of the
 * output's first two axes has a team. */
#ifndef TARN_KERNELS_SHARED_TEAM_H
#define TARN_KERNELS_SHARED_TEAM_H

#include "kernels/shared/element.h"

/* Every member of a team must call team_highest alike. */
#ifdef __CUDACC__

enum { CREW_SIZE = 32 }; /* A crew is a warp. */

SHARED_INLINE int32_t team_member(void) {
  return threadIdx.x;
}

SHARED_INLINE int32_t team_size(void) {
  return blockDim.x;
}

SHARED_INLINE uint64_t crew_highest(uint64_t value) {
  for (int distance = CREW_SIZE / 2; distance; distance /= 2) {
    const uint64_t other = __shfl_xor_sync(~0U, value, distance);
    value = other > value ? other : value;
  }
  return value;
}

SHARED_INLINE uint64_t team_highest(uint64_t value) {
  __shared__ uint64_t of_crews[CREW_SIZE];
  const int32_t place = team_member() % CREW_SIZE;
  value = crew_highest(value);
  __syncthreads();
  if (!place) of_crews[team_member() / CREW_SIZE] = value;
  __syncthreads();
  return crew_highest(place < team_size() / CREW_SIZE ? of_crews[place] : 0);
}

#else

SHARED_INLINE int32_t team_member(void) {
  return 0;
}

SHARED_INLINE int32_t team_size(void) {
  return 1;
}

SHARED_INLINE uint64_t team_highest(uint64_t value) {
  return value;
}

#endif

/* The offset of a team's part of an operand whose first two axes are the output's. */
SHARED_INLINE int32_t team_offset(const view_t *view, int32_t team) {
  return view_offset(view, 0, 2, team);
}

#endif
