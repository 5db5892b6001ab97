// The TF32 kernels of hopper_conv.cuh. The copy engine rounds the operands as it fetches them.
#include "kernels/cuda/hopper/hopper_conv.cuh"

#define DEFINE_CONV(groups, outputs, teams) \
  HOPPER_CONV_KERNEL(hopper_conv_##groups##x##outputs##_tf32, float, groups, outputs, teams)

HOPPER_TF32_TILES(DEFINE_CONV)
