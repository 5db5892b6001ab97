// A depthwise convolution and the pointwise one after it, on Hopper, with the image between them
// kept in shared memory. A block stays for many tiles of pixels, and keeps the whole pointwise
// filter. A step is 64 channels of one tile.
//
// Eight warps do the depthwise part, a channel group each, from a ring of input stages into a ring
// of middle ones. With fewer groups they form teams, which take tiles in turn. Two groups of four
// warps do the pointwise part, on alternate tiles, so that one stores while the other multiplies.
// When a middle stage is ready its input stage is free, so whoever multiplies the one refills the
// other.
#include "kernels/cuda/diagonal.cuh"
#include "kernels/cuda/hopper/hopper.cuh"

namespace {

constexpr int ROW_BYTES = HOPPER_DEPTH * sizeof(half);
constexpr int GROUP_BYTES = CHANNEL_GROUP * sizeof(half);
constexpr int SLAB_GROUPS = HOPPER_DEPTH / CHANNEL_GROUP;
constexpr int ROLE_THREADS = SEPARABLE_THREADS / 2;

struct Barriers {
  Barrier filter;
  Barrier fetched[HOPPER_MOST_STAGES];
  // A wait tells only two rounds apart, so each pointwise group has barriers of its own, which it
  // takes in turn.
  Barrier ready[2][SEPARABLE_MOST_MIDDLES];
  Barrier multiplied[SEPARABLE_MOST_MIDDLES];
};

static_assert(sizeof(Barriers) <= SEPARABLE_BARRIER_BYTES);

struct Tile {
  int image, row, column;
};

// What both parts know. A turn counts the block's own tiles.
struct Separable {
  const hopper_separable_arguments_t &a;
  const Block block;
  Barriers &barriers;
  const char *const memory;
  const uint32_t turns = (a.tiles.count - block.number + block.count - 1) / block.count;
  const uint32_t start = kept_by_lane(shared_address(memory));

  __device__ uint32_t middle_at(int stage) const {
    return start + a.middles_offset + stage * SEPARABLE_MIDDLE_BYTES;
  }

  __device__ uint32_t input_at(int stage) const {
    return middle_at(a.middles.value) + stage * a.stage_bytes;
  }

  __device__ uint32_t round_of(uint32_t turn, int slab) const {
    return turn / 2 * a.slabs.value + slab;
  }

  __device__ Barrier &ready(uint32_t turn, int slab) const {
    return barriers.ready[turn % 2][round_of(turn, slab) % SEPARABLE_MOST_MIDDLES];
  }
};

template <int SIZE, int DOWN, int ACROSS>
struct Depthwise : Separable {
  using Sums = DiagonalSums<SIZE, DOWN, ACROSS, SEPARABLE_ROWS>;
  static constexpr int WIDTH = SEPARABLE_WIDTH(SIZE, ACROSS);
  static constexpr int WORDS = SEPARABLE_TAP_WORDS(SIZE);

  // For each pair of channels: a word for each tap, and the two biases in the last two.
  union Taps {
    uint4 quads[WORDS / 4];
    uint32_t words[WORDS];
  };

  __device__ Taps *staged_taps() const {
    return reinterpret_cast<Taps *>(const_cast<char *>(memory) + a.taps_offset);
  }

  __device__ void stage_taps() const {
    const int pairs = a.conv.grid.groups.value * 4;
    for (int pair = threadIdx.x - ROLE_THREADS; pair < pairs; pair += ROLE_THREADS) {
      Taps taps = {};
#pragma unroll
      for (int tap = 0; tap < SIZE * SIZE; tap++) {
        taps.words[tap] = static_cast<const uint32_t *>(a.depthwise.weights)[tap * pairs + pair];
      }
      for (int i = 0; i < 2; i++) {
        taps.words[WORDS - 2 + i] = __float_as_uint(a.depthwise.bias[2 * pair + i]);
      }
      for (int i = 0; i < WORDS / 4; i++) staged_taps()[pair].quads[i] = taps.quads[i];
    }
  }

  // A team that has fewer groups than a step leaves the rest of each row as it is.
  __device__ void clear_middles() const {
    uint4 *middles = reinterpret_cast<uint4 *>(const_cast<char *>(memory) + a.middles_offset);
    const int count = a.middles.value * SEPARABLE_MIDDLE_BYTES / sizeof(uint4);
    for (int i = threadIdx.x - ROLE_THREADS; i < count; i += ROLE_THREADS) middles[i] = {};
    fence_for_copy_engine();
  }

  __device__ void load_taps(Sums &sums, int group) const {
    Taps taps;
    for (int i = 0; i < WORDS / 4; i++) {
      taps.quads[i] = staged_taps()[group * 4 + sums.lane % 4].quads[i];
    }
    sums.set_filter(
        [&](int tap) { return taps.words[tap]; },
        {__uint_as_float(taps.words[WORDS - 2]), __uint_as_float(taps.words[WORDS - 1])});
  }

  __device__ void run() const {
    const int warp = __shfl_sync(WHOLE_WARP, (threadIdx.x - ROLE_THREADS) / WARP, 0);
    const int team = warp >> a.shift, teams = SLAB_GROUPS >> a.shift;
    const int own_group = warp - (team << a.shift);
    const int two_rows = 2 * WIDTH * GROUP_BYTES << a.shift;
    Sums sums;
    uint32_t sources[2][SIZE / 2 + 1];
    for (int y = 0; y < 2; y++) {
      for (int k = 0; k <= SIZE / 2; k++) {
        sources[y][k] = swizzled_group(0, y * WIDTH + sums.column_of_load(k), own_group, a.shift);
      }
    }
    const uint32_t target = swizzled_group(0, sums.lane % 16, own_group, 3);
    stage_taps();
    if (teams > 1) clear_middles();
    synchronize_some<2>(ROLE_THREADS);
    await_earlier_kernels();
    // A group past the last reads zeros. Whatever its taps make of them meets weights of zero.
    const int groups = a.conv.grid.groups.value;
    load_taps(sums, min(own_group, groups - 1));
    Ring input{team}, middle = input;
#pragma unroll 1
    for (uint32_t turn = team; turn < turns; turn += teams) {
#pragma unroll 1
      for (int slab = 0; slab < a.slabs.value; slab++) {
        const int group = slab * SLAB_GROUPS + own_group;
        const int next = slab + 1 < a.slabs.value ? group + SLAB_GROUPS : own_group;
        const uint32_t from = input_at(input.stage), to = middle_at(middle.stage) + target;
        barriers.fetched[input.stage].wait(input.parity);
        sums.convolve([&](int y, int k) { return sources[y % 2][k] + from + y / 2 * two_rows; });
        if (next != group) load_taps(sums, min(next, groups - 1));
        finish_sums(a.depthwise.epilogue, sums.at, SEPARABLE_ROWS * 4);
        barriers.multiplied[middle.stage].wait(middle.parity ^ 1);
#pragma unroll
        for (int row = 0; row < SEPARABLE_ROWS; row++) {
          store_two_fragments(to + row * DIAGONAL_COLUMNS * ROW_BYTES, sums.packed(row, 0),
                              sums.packed(row, 1));
        }
        fence_for_copy_engine();
        __syncwarp();
        if (sums.lane == 0) ready(turn, slab).arrive();
        input.advance(a.stages.value, teams);
        middle.advance(a.middles.value, teams);
      }
    }
  }
};

template <int OUTPUTS>
struct Pointwise : Separable {
  __device__ Tile locate(uint32_t turn) const {
    uint32_t number = block.number + turn * block.count;
    const int column = split_off(number, a.tiles.columns) * DIAGONAL_COLUMNS;
    const int row = split_off(number, a.tiles.rows) * SEPARABLE_ROWS;
    return {static_cast<int>(number), row, column};
  }

  // The lane's output pixel in one half of a row of the tile, or grid.count if that is off the
  // image.
  __device__ uint32_t pixel_of(const Tile &tile, int row, int side) const {
    const image_t &out = a.conv.out;
    const int y = tile.row + row, x = tile.column + side * 8 + threadIdx.x % WARP / 4;
    const uint32_t pixel = (tile.image * out.height + y) * out.width + x;
    return kept_by_lane(y < out.height && x < out.width ? pixel : a.conv.grid.count);
  }

  __device__ void fetch_filter() const {
    prefetch_map(a.in);
    barriers.filter.expect(a.slabs.value * OUTPUTS * ROW_BYTES);
    for (int slab = 0; slab < a.slabs.value; slab++) {
      fetch_box_of_five(start + slab * OUTPUTS * ROW_BYTES, a.filter, barriers.filter,
                        slab * HOPPER_DEPTH, 0);
    }
    barriers.filter.arrive();
  }

  // Starts fetching a step's inputs, if the block has that step. The whole warp calls it.
  __device__ void fetch_step(uint32_t step) const {
    const window_t &window = a.conv.window;
    uint32_t turn = step;
    const int channel = split_off(turn, a.slabs) * HOPPER_DEPTH;
    const int stage = split_off(step, a.stages);
    const Tile tile = locate(turn);
    if (turn >= turns || !is_elected()) return;
    barriers.fetched[stage].expect(a.patch_bytes);
    fetch_patch(input_at(stage), a.in, barriers.fetched[stage], channel,
                tile.column * window.stride[1] - window.pad_before[1],
                tile.row * window.stride[0] - window.pad_before[0], tile.image);
    barriers.fetched[stage].arrive();
  }

  __device__ void multiply_step(float (&sums)[OUTPUTS / 2], uint32_t turn, int slab,
                                int own_row) const {
    // One instruction must fit in the registers that a thread is launched with.
    constexpr int PIECE = OUTPUTS > 192 ? OUTPUTS / 2 : OUTPUTS;
    const uint32_t step = turn * a.slabs.value + slab;
    uint32_t rounds = step;
    const int stage = split_off(rounds, a.middles);
    const Matrix pixels = Matrix::at(middle_at(stage));
    const Matrix filter = Matrix::at(start + slab * OUTPUTS * ROW_BYTES);
    ready(turn, slab).wait(round_of(turn, slab) / SEPARABLE_MOST_MIDDLES % 2);
    fence_sums(sums);
    begin_products();
#pragma unroll
    for (int byte = 0; byte < ROW_BYTES; byte += 2 * GROUP_BYTES) {
      EACH_OF(OUTPUTS / PIECE) {
        start_product<PIECE>(sums + i * PIECE / 2, pixels + byte, filter.rows_on(i * PIECE) + byte);
      }
    }
    commit_products();
    if (own_row == 0) fetch_step(step + a.stages.value);
    __syncwarp();
    await_products<0>();
    fence_sums(sums);
    if (threadIdx.x % WARP == 0) barriers.multiplied[stage].arrive();
  }

  __device__ void run() const {
    constexpr int WARPS = ROLE_THREADS / WARP;
    const int warp = __shfl_sync(WHOLE_WARP, threadIdx.x / WARP, 0);
    const int own_row = warp % SEPARABLE_ROWS;
    float *biases = reinterpret_cast<float *>(const_cast<char *>(memory) + a.biases_offset);
    if (warp == WARPS - 1 && is_elected()) fetch_filter();
    if (threadIdx.x < OUTPUTS) {
      biases[threadIdx.x] = threadIdx.x < a.conv.out.channels ? a.conv.bias[threadIdx.x] : 0;
    }
    await_earlier_kernels();
    for (int step = warp; step < a.stages.value; step += WARPS) fetch_step(step);
    synchronize_some<1>(ROLE_THREADS);
    barriers.filter.wait(0);
#pragma unroll 1
    for (uint32_t turn = warp / SEPARABLE_ROWS; turn < turns; turn += 2) {
      const Tile tile = locate(turn);
      const uint32_t left = pixel_of(tile, own_row, 0), right = pixel_of(tile, own_row, 1);
      const auto place = [=](int column) { return column & 8 ? right : left; };
      ConvSums<OUTPUTS> sums;
      sums.start(biases);
      sums.add_first(a.conv, place, 0);
      int slab = 0;
#pragma unroll 1
      do {
        multiply_step(sums.at, turn, slab, own_row);
      } while (++slab < a.slabs.value);
      finish_sums(a.conv.epilogue, sums.at, OUTPUTS / 2);
      sums.store_at(a.conv, place, 0);
    }
  }
};

}  // namespace

// The two parts vary independently, so one kernel holds every variant of each.
RAGGED_KERNEL(hopper_separable, hopper_separable_arguments_t, SEPARABLE_THREADS, 1) {
  // The widest layers leave no room for the padding that static shared memory would bring.
  extern __shared__ __align__(HOPPER_ALIGNMENT) char memory[];
  Barriers &barriers = *reinterpret_cast<Barriers *>(memory + a.barriers_offset);
  if (threadIdx.x < HOPPER_MOST_STAGES) barriers.fetched[threadIdx.x].init(1);
  if (threadIdx.x < SEPARABLE_MOST_MIDDLES) {
    for (auto &ready : barriers.ready) ready[threadIdx.x].init(1 << a.shift);
    barriers.multiplied[threadIdx.x].init(HOPPER_GROUP_THREADS / WARP);
  }
  if (threadIdx.x == 0) barriers.filter.init(1);
  publish_barriers();
  const Separable both = {a, block, barriers, memory};
  if (__shfl_sync(WHOLE_WARP, threadIdx.x, 0) < ROLE_THREADS) {
    raise_registers<168>();
#define RUN_POINTWISE(count) \
  if (a.outputs == (count)) return Pointwise<count>{both}.run();
    SEPARABLE_OUTPUTS(RUN_POINTWISE)
  } else {
    lower_registers<88>();
    const window_t &window = a.conv.window;
#define RUN_DEPTHWISE(side, down, across)                                                       \
  if (window.size[0] == (side) && window.stride[0] == (down) && window.stride[1] == (across)) { \
    return Depthwise<side, down, across>{both}.run();                                           \
  }
    SEPARABLE_WINDOWS(RUN_DEPTHWISE)
  }
}
