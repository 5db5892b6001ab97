#include <array>

#include "tests/kernels/convolutions.h"

namespace {

constexpr int kNone = 0;

struct SeriesCase {
  // Of the depthwise layer, apart from its residual. With a 1 by 1 window there is no such layer.
  ConvCase middle;
  int inputs;  // These three are kNone to leave out the expansion, the gate or the projection.
  int gate_units;
  int outputs;
  series_tile_t tile = {};  // Without one, the backend chooses, and may refuse.
  bool runs_alone = false;

  // The kernel that takes tiles has only a few activations. Hopper's own kernels have them all.
  bool IsInTiles() const {
    return tile.rows || runs_alone;
  }
};

class Series : public ConvolutionTest {
 protected:
  // Eighths, whose sums are exact in any order.
  Operand Coarse(dtype_t dtype, const Dims &dims, int multiple) {
    std::vector<double> values = RandomValues(dims);
    for (double &value : values) value = std::round(value * 8) / 8;
    return Make(dtype, dims, multiple, values);
  }

  static void RoundToHalf(Operand *image) {
    for (double &value : image->values) {
      value = float_from_half(half_from_float(static_cast<float>(value)));
    }
  }

  // Makes a layer whose results are exact until they are stored, and applies it to `image`.
  series_layer_t AddConvolution(const filter_shape_t &shape, const window_t &window,
                                const Dims &dims, const epilogue_t &epilogue, Operand *image) {
    const Weights weights = {
        shape, Coarse(GetParam(), {dims[3], shape.size[0], shape.size[1], shape.inputs}, 1)};
    const Operand bias = Coarse(DTYPE_F32, {dims[3] + BIAS_PADDING}, 8);
    Operand next = {view_t{.shape = {4, {dims[0], dims[1], dims[2], dims[3]}}}};
    for (int64_t i = 0; i < shape_elements(&next.view.shape); i++) {
      const Dims at = PositionOf(next.view.shape, i);
      next.values.push_back(
          Activate(epilogue, Product(*image, weights, window, at) + bias.values[at[3]]));
    }
    *image = next;
    return {Packed(weights).data, static_cast<const float *>(bias.view.data), epilogue};
  }

  view_t Packed(const Weights &weights) {
    return Pack(weights,
                launcher.backend->ops->filter_format(launcher.backend, &weights.shape, GetParam()));
  }

  void AddGate(series_t *series, Operand *image) {
    const int channels = series->channels;
    const int units = series->gate_units;
    const int pitch = static_cast<int>(round_up(channels, CHANNEL_GROUP));
    std::vector<double> weights = RandomValues({2, units, pitch}, 0.5);
    for (size_t i = 0; i < weights.size(); i++) {
      weights[i] *= static_cast<int>(i % pitch) < channels;
    }
    const Operand layers = Make(GetParam(), {2, units, pitch}, 1, weights);
    const Operand bias = Make(DTYPE_F32, {units + channels}, 1, RandomValues({units + channels}));
    series->gate = {layers.view.data,
                    static_cast<const float *>(bias.view.data),
                    {ACTIVATION_SIGMOID, 0, 0, true, 0.25F}};
    series->gate_hidden = {ACTIVATION_LEAKY_RELU, 0.5F};
    const int64_t pixels = shape_span(&image->view.shape, 1, 3);
    for (int n = 0; n < image->view.shape.dims[0]; n++) {
      double *values = &image->values[n * pixels * channels];
      std::vector<double> means(channels);
      for (int i = 0; i < pixels * channels; i++) {
        means[i % channels] += values[i] / static_cast<double>(pixels);
      }
      std::vector<double> gates(bias.values.begin() + units, bias.values.end());
      for (int unit = 0; unit < units; unit++) {
        double sum = bias.values[unit];
        for (int c = 0; c < channels; c++) sum += means[c] * layers.At({0, unit, c});
        for (int c = 0; c < channels; c++) {
          gates[c] += Activate(series->gate_hidden, sum) * layers.At({1, unit, c});
        }
      }
      for (double &gate : gates) gate = Activate(series->gate.epilogue, gate);
      for (int i = 0; i < pixels * channels; i++) {
        values[i] =
            float_from_half(half_from_float(static_cast<float>(values[i]))) * gates[i % channels];
      }
    }
  }

  // Fills in the kernel's layers, and returns what they make of `image`, not yet rounded.
  Operand AddLayers(const SeriesCase &given, Operand image, kernel_t *kernel) {
    series_t *series = &kernel->conv.series;
    const epilogue_t epilogue =
        given.IsInTiles() ? epilogue_t{ACTIVATION_CLIP, -1.5F, 3, true, 0.375F, -0.25F}
                          : epilogue_t{ACTIVATION_LEAKY_RELU, 0.25F, 0, true, 1.5F, -0.25F};
    Dims dims = given.middle.image;
    dims.push_back(series->channels = given.middle.filter.groups);
    if (given.inputs) {
      series->expansion = AddConvolution({1, dims[3], given.inputs, {1, 1}}, pointwise_window, dims,
                                         epilogue, &image);
    }
    if (!window_is_pointwise(&kernel->conv.window)) {
      RoundToHalf(&image);
      series->depthwise = AddConvolution(given.middle.filter, kernel->conv.window,
                                         OutputDims(given.middle), epilogue, &image);
    }
    series->gate_units = given.gate_units;
    if (given.gate_units) AddGate(series, &image);
    return image;
  }

  // Returns false if the backend refuses the kernel.
  bool Check(const SeriesCase &given) {
    const int channels = given.middle.filter.groups;
    Dims dims = given.middle.image;
    dims.push_back(given.inputs ? given.inputs : channels);
    const Operand in = Coarse(GetParam(), dims, CHANNEL_GROUP);
    dims = OutputDims(given.middle);
    if (given.outputs) dims[3] = given.outputs;
    const Operand out = Output(dims, CHANNEL_GROUP);
    kernel_t kernel = {KERNEL_SERIES, false, {}, out.view, {in.view}};
    kernel.conv = {WindowOf(given.middle), 1};
    kernel.conv.tile = given.tile;
    kernel.in_company = !given.runs_alone;
    Operand middle = AddLayers(given, in, &kernel);
    std::function<double(const Dims &)> expected = [&](const Dims &at) { return middle.At(at); };
    if (given.outputs) {
      RoundToHalf(&middle);
      const Weights weights = {{1, dims[3], channels, {1, 1}},
                               Input({dims[3], 1, 1, channels}, 1, 1 / std::sqrt(channels))};
      const Operand bias = Coarse(DTYPE_F32, {dims[3] + BIAS_PADDING}, 8);
      const Operand residual = Input(dims, CHANNEL_GROUP);
      const std::array activations = {ACTIVATION_NONE, ACTIVATION_CLIP, ACTIVATION_HARD_SWISH,
                                      ACTIVATION_SWISH};
      kernel.epilogue = RandomEpilogue();
      if (given.IsInTiles()) kernel.epilogue.activation = activations[Between(random, 0, 3)];
      kernel.in[1] = Packed(weights);
      kernel.in[2] = bias.view;
      if (given.middle.residual) kernel.in[3] = residual.view;
      expected = [&, weights, bias, residual](const Dims &at) {
        return Activate(kernel.epilogue, Product(middle, weights, pointwise_window, at) +
                                             bias.values[at[3]] +
                                             (given.middle.residual ? residual.At(at) : 0));
      };
    }
    const auto takes = launcher.backend->ops->takes_series;
    if (!given.tile.rows && !(takes && takes(launcher.backend, &kernel))) return false;
    Launch(kernel);
    Expect(out, expected);
    return true;
  }

  bool CheckSeparable(const ConvCase &given, int outputs) {
    return Check({given, kNone, kNone, outputs});
  }

  static ConvCase Hidden(const Dims &image, int channels, bool residual) {
    return {image, {channels, 1, 1, {1, 1}}, {1, 1}, {0, 0}, 1, residual};
  }

  bool HasHoppersKernels() {
    return GetParam() == DTYPE_F16 && Check({Hidden({1, 1, 1}, 64, false), 8, kNone, 8});
  }
};

KERNEL_TYPES(Series);

TEST_P(Series, EachChoiceOfLayersInEachWindow) {
  if (GetParam() != DTYPE_F16) GTEST_SKIP() << "only GPUs have the kernel, in fp16";
  const int windows[][4] = {{3, 3, 1, 1}, {3, 3, 2, 2}, {5, 5, 1, 1},
                            {5, 5, 2, 2}, {1, 5, 2, 1}, {7, 3, 3, 2}};
  int count = 0;
  for (const auto &[high, wide, down, across] : windows) {
    for (int layers = 1; layers < 8; layers++) {
      const int channels = std::array{7, 16, 43, 70}[++count % 4];
      const ConvCase middle = {{2, 5 * down, 9 * across},
                               {channels, 1, 1, {high, wide}},
                               {down, across},
                               {high / 2, count % 3},
                               1,
                               count % 5 < 2};
      const Dims dims = OutputDims(middle);
      SeriesCase given = {middle, layers & 1 ? std::array{5, 16, 21}[count % 3] : kNone,
                          layers & 2 ? 1 + count : kNone, layers & 4 ? 3 + count : kNone};
      given.tile = given.gate_units
                       ? series_tile_t{dims[1], dims[2], channels}
                       : series_tile_t{2, 3 + count % 6, given.outputs ? channels : 32};
      SCOPED_TRACE(count);
      Check(given);
    }
  }
}

TEST_P(Series, InTheTilesThatTheBackendChooses) {
  if (GetParam() != DTYPE_F16) GTEST_SKIP() << "only GPUs have the kernel, in fp16";
  EXPECT_TRUE(Check({{{2, 17, 25}, {96, 1, 1, {3, 3}}, {2, 2}, {1, 1}}, 16, kNone, 24, {}, true}));
  EXPECT_TRUE(
      Check({{{3, 4, 6}, {300, 1, 1, {3, 3}}, {1, 1}, {1, 1}}, 50, kNone, kNone, {}, true}));
  EXPECT_TRUE(Check({{{3, 2, 9}, {24, 1, 1, {3, 3}}, {1, 1}, {1, 1}, 1, true}, 8, 6, 8, {}, true}));
}

TEST_P(Series, WindowsThatLieWhollyOnThePadding) {
  if (GetParam() != DTYPE_F16) GTEST_SKIP() << "only GPUs have the kernel, in fp16";
  Check({{{2, 2, 3}, {20, 1, 1, {3, 3}}, {1, 1}, {5, 6}}, 9, kNone, 9, {1, 2, 20}});
}

TEST_P(Series, GatesOverSeveralTiles) {
  if (!HasHoppersKernels()) GTEST_SKIP() << "only Hopper has the kernel, in fp16";
  Check({{{3, 2, 93}, {200, 1, 1, {5, 5}}, {1, 1}, {2, 2}, 1, true}, 32, 50, 32, {2, 24, 200}});
  Check({{{2, 21, 40}, {8, 1, 1, {3, 3}}, {2, 1}, {1, 1}}, 8, 2, 8, {3, 29, 8}});
  Check({{{40, 5, 17}, {45, 1, 1, {3, 3}}, {1, 1}, {1, 1}}, kNone, 11, kNone, {5, 6, 45}});
  // These gates' weights do not fit in shared memory.
  Check({{{2, 7, 7}, {530, 1, 1, {3, 3}}, {1, 1}, {1, 1}}, kNone, 130, kNone, {1, 7, 530}});
}

TEST_P(Series, FeedForwardInEachVariant) {
  if (!HasHoppersKernels()) GTEST_SKIP() << "only Hopper has the kernel, in fp16";
  const int sizes[][3] = {
      {5, 64, 3}, {48, 97, 48}, {96, 384, 96}, {120, 240, 120}, {190, 700, 185}};
  for (const auto &[inputs, hidden, outputs] : sizes) {
    EXPECT_TRUE(Check({Hidden({2, 3, 23}, hidden, inputs == outputs), inputs, kNone, outputs}));
  }
}

// Blocks have several groups and several tiles. Only the first case can keep its weights.
TEST_P(Series, FeedForwardOfManyPixels) {
  if (!HasHoppersKernels()) GTEST_SKIP() << "only Hopper has the kernel, in fp16";
  EXPECT_TRUE(Check({Hidden({1, 1, 67001}, 70, true), 9, kNone, 9}));
  EXPECT_TRUE(Check({Hidden({1, 1, 17001}, 200, false), 260, kNone, 9}));
  EXPECT_TRUE(Check({Hidden({1, 1, 34001}, 770, false), 5, kNone, 3}));
}

TEST_P(Series, SeparableInEachVariant) {
  if (!HasHoppersKernels()) GTEST_SKIP() << "only Hopper has the kernel, in fp16";
  const int windows[][3] = {{3, 1, 1}, {3, 2, 1}, {3, 1, 2}, {3, 2, 2},
                            {5, 1, 1}, {5, 2, 1}, {5, 2, 2}};
  const int outputs[] = {5, 42, 96, 121, 130, 250};
  int count = 0;
  for (const auto &[size, down, across] : windows) {
    for (int channels : {11, 29, 64, 70}) {
      count++;
      EXPECT_TRUE(CheckSeparable({{2, 7 * down, 29 * across},
                                  {channels, 1, 1, {size, size}},
                                  {down, across},
                                  {size / 2, count % 3},
                                  1,
                                  count % 5 < 2},
                                 outputs[count % (channels > 64 && across > 1 ? 3 : 6)]))
          << count;
    }
  }
}

// Between them these have each size of team, and rings of the most stages and the fewest.
TEST_P(Series, SeparableWithManyTilesForEachBlock) {
  if (!HasHoppersKernels()) GTEST_SKIP() << "only Hopper has the kernel, in fp16";
  EXPECT_TRUE(CheckSeparable({{3, 203, 205}, {9, 1, 1, {3, 3}}, {1, 1}, {1, 1}}, 3));
  EXPECT_TRUE(CheckSeparable({{2, 199, 205}, {17, 1, 1, {3, 3}}, {2, 1}, {1, 1}, 1, true}, 9));
  EXPECT_TRUE(CheckSeparable({{700, 3, 15}, {40, 1, 1, {3, 3}}, {1, 1}, {1, 1}}, 9));
  EXPECT_TRUE(CheckSeparable({{290, 3, 11}, {240, 1, 1, {5, 5}}, {1, 1}, {2, 2}}, 200));
}

}  // namespace
