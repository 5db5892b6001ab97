#include <utility>

#include "tests/kernels/convolutions.h"

extern "C" {
#include "kernels/host/host_kernels.h"
}

namespace {

class Conv : public ConvolutionTest {
 protected:
  void Check(const ConvCase &given) {
    const filter_shape_t &filter = given.filter;
    const filter_format_t format =
        launcher.backend->ops->filter_format(launcher.backend, &filter, GetParam());
    const bool library = format.kernel == KERNEL_LIBRARY_CONV;
    const int multiple = library ? 1 : CHANNEL_GROUP;
    const int outputs = filter.groups * filter.outputs;
    const window_t window = WindowOf(given);
    Dims dims = given.image;
    dims.push_back(filter.groups * filter.inputs);
    const Operand in = Input(dims, multiple);
    dims = OutputDims(given);
    const double spread = 4 / std::sqrt(filter.inputs * filter.size[0] * filter.size[1]);
    const Weights weights = {
        filter, Input({outputs, filter.size[0], filter.size[1], filter.inputs}, 1, spread)};
    const Operand bias =
        Make(DTYPE_F32, {outputs + BIAS_PADDING}, 8, RandomValues({outputs + BIAS_PADDING}));
    const Operand residual = Input(dims, multiple);
    const Operand out = Output(dims, multiple);
    kernel_t kernel = {format.kernel};
    kernel.epilogue = RandomEpilogue();
    kernel.conv = {window, filter.groups};
    kernel.out = out.view;
    kernel.in[0] = in.view;
    kernel.in[1] = Pack(weights, format);
    kernel.in[2] = bias.view;
    if (given.residual) kernel.in[3] = residual.view;
    const Operand slopes = Input({outputs});
    kernel.conv.adds_last = given.adds_last;
    if (given.slopes) kernel.conv.slopes = slopes.view.data;
    Launch(kernel);
    Expect(out, [&](const Dims &at) {
      const double product = Product(in, weights, window, at);
      if (library) return product;
      const double term = given.residual ? residual.At(at) : 0;
      double sum = product + bias.values[at[3]] + (given.adds_last ? 0 : term);
      if (given.slopes && sum < 0) sum *= slopes.values[at[3]];
      return Activate(kernel.epilogue, sum) + (given.adds_last ? term : 0);
    });
    if (format.kernel != KERNEL_CONV) return;
    Operand first = out;
    first.values = Read(out);
    const auto as_at_first = [&](const Dims &at) { return first.At(at); };
    ExpectInTf32(kernel, out, as_at_first);
    if (device->id.kind != DEVICE_HOST) return;
    // The number of threads decides how a layer is cut into tasks.
    for (const auto &[convolve, threads] :
         {std::pair{&host_conv_narrow, 1}, {&host_conv_narrow, 13}, {&host_conv, 13}}) {
      const Operand again = Output(dims, multiple);
      kernel.out = again.view;
      ASSERT_NO_FATAL_FAILURE(Prepare(&kernel));
      workers_t *workers = nullptr;
      ASSERT_EQ(workers_create(threads, &workers, nullptr), PIPELINE_OK);
      convolve(workers, &kernel);
      workers_destroy(workers);
      Expect(again, as_at_first);
    }
  }
};
KERNEL_TYPES(Conv);

TEST_P(Conv, PointwiseAtOddSizes) {
  for (int inputs : {1, 3, 18, 45, 72}) {
    for (int outputs : {1, 24, 42, 130}) {
      Check({{2, 5, 7}, {1, outputs, inputs, {1, 1}}, {1, 1}, {0, 0}, 1, outputs > 30});
    }
  }
}

TEST_P(Conv, WindowsWithStridesPaddingAndDilation) {
  Check({{1, 17, 23}, {1, 16, 3, {3, 3}}, {2, 2}, {1, 1}});
  Check({{2, 9, 9}, {1, 24, 20, {3, 3}}, {1, 1}, {1, 1}, 1, true});
  Check({{3, 1, 13}, {1, 60, 100, {1, 3}}, {1, 1}, {0, 1}});
  Check({{1, 12, 15}, {1, 9, 5, {3, 2}}, {2, 1}, {2, 0}, 2});
  Check({{1, 20, 20}, {1, 64, 3, {7, 7}}, {2, 2}, {3, 3}});
}

// Enough pixels that a GPU picks each of its large tiles.
TEST_P(Conv, ManyPixels) {
  for (int outputs : {20, 64, 121}) {
    Check({{3, 111, 107}, {1, outputs, 10, {1, 1}}, {1, 1}, {0, 0}, 1, true});
  }
  Check({{1, 95, 97}, {1, 64, 16, {3, 3}}, {1, 1}, {1, 1}});
  Check({{1, 187, 189}, {1, 128, 12, {3, 3}}, {1, 1}, {1, 1}});
}

// On Hopper each block has several tiles, an odd number for some, which two teams take in turn.
TEST_P(Conv, ManyPixelsInTurns) {
  Check({{1, 151, 149}, {1, 136, 72, {1, 1}}, {1, 1}, {0, 0}, 1, true});
  Check({{1, 201, 199}, {1, 40, 64, {1, 1}}, {1, 1}, {0, 0}, 1, true, true});
}

TEST_P(Conv, DeepAndWide) {
  Check({{1, 5, 6}, {1, 256, 96, {3, 3}}, {1, 1}, {1, 1}});
  Check({{2, 61, 63}, {1, 24, 70, {3, 3}}, {1, 1}, {1, 1}});
  Check({{1, 40, 41}, {1, 30, 64, {2, 11}}, {2, 1}, {0, 3}});
  Check({{1, 3, 3}, {1, 17, 2100, {1, 1}}});
}

// On a GPU, several warps share out each sum.
TEST_P(Conv, FewPixels) {
  for (int pixels : {1, 19, 70, 300}) {
    Check({{1, 1, pixels}, {1, 1100, 333, {1, 1}}, {1, 1}, {0, 0}, 1, true});
  }
}

// On a GPU, several blocks share out each sum, in steps that do not divide evenly.
TEST_P(Conv, FewTilesOfGreatDepth) {
  for (bool hopper : {false, true}) {
    AllowHopper(hopper);
    Check({{1, 7, 7}, {1, 70, 330, {3, 3}}, {1, 1}, {1, 1}, 1, true});
    Check({{1, 19, 21}, {1, 130, 150, {3, 3}}, {2, 2}, {1, 1}});
    Check({{1, 1, 131}, {1, 190, 2500, {1, 1}}, {1, 1}, {0, 0}, 1, true});
    Check({{1, 1, 1}, {1, 40, 20000, {1, 1}}});
  }
}

TEST_P(Conv, SlopesAndResidualsThatComeLast) {
  for (bool hopper : {false, true}) {
    AllowHopper(hopper);
    for (int form = 1; form < 4; form++) {
      const bool last = form & 1;
      const bool slopes = form & 2;
      Check({{1, 17, 23}, {1, 40, 3, {3, 3}}, {2, 2}, {1, 1}, 1, true, last, slopes});
      Check({{2, 5, 7}, {1, 24, 18, {1, 1}}, {1, 1}, {0, 0}, 1, true, last, slopes});
      Check({{1, 5, 6}, {1, 72, 300, {3, 3}}, {1, 1}, {1, 1}, 1, true, last, slopes});
    }
    Check({{1, 130, 131}, {1, 248, 70, {1, 1}}, {1, 1}, {0, 0}, 1, true, true, true});
  }
}

// On Hopper, between them these stream the filter and keep it, in each size of tile.
TEST_P(Conv, ManyTilesForEachBlock) {
  Check({{1, 130, 131}, {1, 250, 70, {1, 1}}, {1, 1}, {0, 0}, 1, true});
  Check({{1, 95, 97}, {1, 380, 40, {1, 1}}});
  Check({{2, 99, 101}, {1, 90, 9, {3, 3}}, {1, 1}, {1, 1}});
  Check({{3, 101, 103}, {1, 130, 5, {5, 3}}, {2, 1}, {1, 2}});
}

// On Hopper, these take rectangles of the image, or rows of taps, and few or no whole slices.
TEST_P(Conv, WindowsThatShareTheirPixels) {
  for (int inputs : {9, 24, 64, 76}) {
    Check({{2, 79, 77}, {1, 24, inputs, {3, 3}}, {1, 1}, {1, 1}, 1, true, inputs % 8 == 0});
  }
  Check({{3, 63, 71}, {1, 136, 20, {3, 3}}, {1, 1}, {0, 2}, 1, true});
  Check({{90, 13, 11}, {1, 72, 66, {3, 3}}, {1, 1}, {1, 1}, 1, true});
  Check({{2, 111, 47}, {1, 17, 12, {5, 2}}, {1, 1}, {2, 0}});
  Check({{2, 111, 47}, {1, 17, 12, {4, 1}}, {1, 1}, {1, 0}, 1, true});
  Check({{5, 1, 900}, {1, 40, 30, {1, 5}}, {1, 1}, {0, 2}, 1, true});
}

// In fp16 a GPU stages patches of these.
// The host takes Winograd's way for these. They have odd sides, several runs of inputs, a last
// panel that is not full, and more squares than one task takes.
TEST_P(Conv, ThreeByThreeOfManyChannels) {
  const filter_shape_t wide = {1, 70, 67, {3, 3}};
  kernel_t kernel = {
      KERNEL_CONV, false, {}, {.shape = {4, {2, 11, 9, 70}}}, {{.shape = {4, {2, 11, 9, 67}}}}};
  kernel.conv = {WindowOf({{}, wide}), 1};
  EXPECT_GT(host_winograd_workspace(&kernel, 1), 0U);
  Check({{2, 11, 9}, wide, {1, 1}, {1, 1}, 1, true});
  Check({{1, 4, 37}, {1, 24, 25, {3, 3}}, {1, 1}, {0, 3}});
  Check({{1, 7, 7}, {1, 40, 32, {3, 3}}, {1, 1}, {1, 1}, 1, true, true, true});
}

TEST_P(Conv, LargeWindowsOfFewChannels) {
  Check({{2, 93, 125}, {1, 72, 3, {7, 7}}, {2, 2}, {3, 3}, 1, true, true});
  Check({{1, 125, 121}, {1, 21, 4, {7, 7}}, {4, 4}, {3, 3}});
  Check({{3, 47, 61}, {1, 9, 1, {3, 5}}, {1, 1}, {0, 4}, 2, true});
}

TEST_P(Conv, WindowsTooWideForTheCopyEngine) {
  Check({{2, 30, 150}, {1, 40, 12, {2, 2}}, {9, 1}, {0, 0}, 1, true});
  Check({{1, 140, 150}, {1, 70, 6, {2, 2}}, {1, 1}, {1, 1}, 130});
}

TEST_P(Conv, DepthwiseInLargePatches) {
  for (int size : {3, 5, 7}) {
    for (int stride : {1, 2}) {
      Check({{1, 50 * stride, 67},
             {size == 7 ? 500 : 790, 1, 1, {size, size}},
             {stride, 1},
             {size / 2, 1}});
    }
  }
  Check({{2, 99, 101}, {520, 1, 1, {3, 3}}, {2, 2}, {1, 1}, 1, true});
}

// On Hopper, these take tiles of each width and height, and several for each block.
TEST_P(Conv, DepthwiseOfFewChannelsOrRows) {
  for (int channels : {5, 16, 29, 64}) {
    Check({{2, 13, 150}, {channels, 1, 1, {3, 3}}, {1, channels % 2 + 1}, {1, 1}});
    Check({{2, 3, 70}, {channels, 1, 1, {5, 5}}, {1, 1}, {2, 2}});
    Check({{3, 9, 141}, {channels, 1, 1, {5, 5}}, {2, 2}, {2, 0}});
  }
  Check({{700, 2, 37}, {64, 1, 1, {3, 3}}, {1, 1}, {1, 1}});
}

TEST_P(Conv, AsOnGpusOtherThanHopper) {
  AllowHopper(false);
  for (int size : {3, 5, 7}) {
    Check({{2, 13, 41}, {45, 1, 1, {size, size}}, {1, 1}, {size / 2, size / 2}});
    Check({{2, 3, 41}, {21, 1, 1, {size, size}}, {2, 1}, {size / 2, size / 2}});
    Check({{1, 100, 131}, {200, 1, 1, {size, size}}, {2, 2}, {size / 2, 1}});
  }
  Check({{2, 9, 9}, {1, 24, 20, {3, 3}}, {1, 1}, {1, 1}, 1, true});
  Check({{1, 95, 97}, {1, 128, 70, {1, 1}}});
  Check({{1, 5, 6}, {1, 256, 96, {3, 3}}, {1, 1}, {1, 1}});
  for (int pixels : {19, 300, 1000}) Check({{1, 1, pixels}, {1, 500, 333, {1, 1}}});
  AllowHopper(true);
}

// In fp16 these take patches, in tiles from small to large and in slices. Channels end within a
// chunk, a slab and a tile's outputs.
TEST_P(Conv, PatchesOnGpusOtherThanHopper) {
  AllowHopper(false);
  Check({{1, 13, 11}, {1, 250, 203, {3, 3}}, {1, 1}, {1, 1}, 1, true});
  Check({{1, 5, 7}, {1, 40, 1000, {3, 3}}, {1, 1}, {1, 1}, 1, true, true, true});
  Check({{1, 53, 55}, {1, 61, 72, {3, 3}}, {1, 1}, {0, 2}});
  Check({{2, 77, 79}, {1, 24, 83, {3, 3}}, {1, 1}, {1, 1}, 1, true, true});
  Check({{5, 95, 97}, {1, 17, 44, {3, 3}}, {1, 1}, {2, 0}, 1, true});
  Check({{2, 125, 127}, {1, 57, 28, {3, 3}}, {1, 1}, {1, 1}});
  Check({{3, 700, 1}, {1, 9, 72, {3, 3}}, {1, 1}, {1, 1}});
  AllowHopper(true);
}

TEST_P(Conv, Grouped) {
  Check({{2, 8, 9}, {3, 5, 4, {3, 3}}, {1, 1}, {1, 1}, 1, true});
  Check({{1, 8, 9}, {6, 2, 1, {3, 3}}, {2, 2}, {1, 1}});
}

// In fp16 a GPU takes these several groups at a time.
TEST_P(Conv, GroupsWithAsManyOutputsAsInputs) {
  const filter_shape_t shape = {37, 4, 4, {3, 3}};
  EXPECT_EQ(launcher.backend->ops->filter_format(launcher.backend, &shape, DTYPE_F16).kernel,
            KERNEL_CONV);
  for (bool hopper : {false, true}) {
    AllowHopper(hopper);
    Check({{2, 31, 29}, {37, 4, 4, {3, 3}}, {1, 1}, {1, 1}, 1, true});
    Check({{1, 7, 9}, {3, 2, 2, {3, 3}}, {2, 2}, {1, 1}});
    Check({{1, 5, 7}, {3, 32, 32, {1, 1}}});
    Check({{1, 7, 7}, {2, 64, 64, {5, 5}}, {1, 1}, {2, 2}});
  }
}

TEST_P(Conv, Depthwise) {
  for (int size : {3, 5, 7}) {
    for (int stride : {1, 2, 3, 4, 5}) {
      Check({{2, 7, 41},
             {21, 1, 1, {size, size}},
             {stride > 3 ? 1 : 2, (stride - 1) % 3 + 1},
             {size / 2, size / 2},
             1,
             stride == 2});
    }
  }
  Check({{1, 9, 30}, {8, 1, 1, {3, 3}}, {1, 1}, {2, 2}, 2});
  Check({{1, 2, 3}, {136, 1, 1, {5, 5}}, {1, 1}, {2, 2}});
}

KERNEL_SUITE(Matrices);

view_t Transposed(view_t view) {
  std::swap(view.shape.dims[1], view.shape.dims[2]);
  std::swap(view.strides[1], view.strides[2]);
  return view;
}

TEST_P(Matrices, MultiplyEitherWayRound) {
  const int sizes[][4] = {
      {1, 1, 1, 1}, {3, 7, 5, 9}, {2, 64, 128, 32}, {1, 33, 1, 17}, {2, 1, 43, 135}};
  for (const auto &size : sizes) {
    for (int flips = 0; flips < 4; flips++) {
      const int depth = size[2];
      const Operand a =
          Input(flips & 1 ? Dims{size[0], depth, size[1]} : Dims{size[0], size[1], depth}, 4);
      const Operand b =
          Input(flips & 2 ? Dims{size[0], size[3], depth} : Dims{size[0], depth, size[3]});
      const Operand out = Output({size[0], size[1], size[3]});
      Launch({KERNEL_MATMUL,
              false,
              {},
              out.view,
              {flips & 1 ? Transposed(a.view) : a.view, flips & 2 ? Transposed(b.view) : b.view}});
      Expect(out, [&](const Dims &at) {
        double sum = 0;
        for (int k = 0; k < depth; k++) {
          sum += (flips & 1 ? a.At({at[0], k, at[1]}) : a.At({at[0], at[1], k})) *
                 (flips & 2 ? b.At({at[0], at[2], k}) : b.At({at[0], k, at[2]}));
        }
        return sum;
      });
    }
  }
}

}  // namespace
