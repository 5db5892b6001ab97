// The kernel of series.cuh for every GPU. With a gate, an image must be one tile.
#include "kernels/cuda/series/series.cuh"

RAGGED_KERNEL(series, series_arguments_t, GATE_THREADS, 2) {
  run_series<NoExchange>(a, block);
}
