// The kernel of series.cuh for a gate over several tiles, which are one cluster.
#include "kernels/cuda/hopper/hopper.cuh"
#include "kernels/cuda/series/series.cuh"

namespace {

struct ClusterExchange {
  static __device__ Barrier &filled() {
    __shared__ Barrier barrier;
    return barrier;
  }

  __device__ void open(const series_arguments_t &a) {
    if (!threadIdx.x) {
      filled().init(1);
      BarrierAt(filled()).arrive_expecting(cluster_blocks() * a.groups.value * sizeof(Group));
    }
    __syncwarp();
    announce_to_cluster();
  }

  __device__ void await_others() {
    await_cluster();
  }

  __device__ void send(int to, float *place, const float (&values)[4]) {
    if (to >= cluster_blocks()) return;
    send_four(address_in_block(to, place), values, address_in_block(to, &filled()));
  }

  __device__ void await_inbox() {
    filled().wait(0);
  }
};

}  // namespace

RAGGED_KERNEL(hopper_series, series_arguments_t, GATE_THREADS, 2) {
  run_series<ClusterExchange>(a, block);
}
