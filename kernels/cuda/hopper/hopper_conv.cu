// The fp16 kernels of hopper_conv.cuh.
#include "kernels/cuda/hopper/hopper_conv.cuh"

#define DEFINE_CONV(groups, outputs, teams) \
  HOPPER_CONV_KERNEL(hopper_conv_##groups##x##outputs, half, groups, outputs, teams)

HOPPER_TILES(DEFINE_CONV)

EAGER_KERNEL(hopper_partial_argmax, hopper_conv_arguments_t, 4 * HOPPER_GROUP_THREADS + WARP, 1) {
  convolve_tiles<ConvTile<half, 2, PARTIAL_ARGMAX_RUN>, 2, true>(a, {blockIdx.x, gridDim.x});
}
