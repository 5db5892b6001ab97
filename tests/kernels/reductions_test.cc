#include "tests/kernels/harness.h"

namespace {

KERNEL_SUITE(Reduce);

std::vector<double> RowOf(const Operand &rows, int row) {
  const int64_t columns = rows.view.shape.dims[1];
  return {rows.values.begin() + row * columns, rows.values.begin() + (row + 1) * columns};
}

double Sum(const std::vector<double> &values, const std::function<double(double)> &term) {
  double sum = 0;
  for (double value : values) sum += term(value);
  return sum;
}

double Same(double x) {
  return x;
}

double Exp(double x) {
  return std::exp(x);
}

TEST_P(Reduce, SumsAndExtremes) {
  for (int count : {1, 31, 1000}) {
    const Operand in = Input({5, count}, 8);
    for (reduction_t reduction : {REDUCTION_SUM, REDUCTION_MAX, REDUCTION_MIN}) {
      const Operand out = Output({5});
      kernel_t kernel = {
          KERNEL_REDUCE, false, {ACTIVATION_NONE, 0, 0, true, 0.25, 0}, out.view, {in.view}};
      kernel.reduction = reduction;
      Launch(kernel);
      Expect(out, [&](const Dims &at) {
        const std::vector<double> row = RowOf(in, at[0]);
        const auto [low, high] = std::minmax_element(row.begin(), row.end());
        const double by_reduction[] = {Sum(row, Same), *high, *low};
        return by_reduction[reduction] / 4;
      });
    }
  }
}

TEST_P(Reduce, AlongOrAcrossLongRows) {
  for (bool across : {false, true}) {
    const int count = across ? 300 : 4200;
    const Operand in = Input(across ? Dims{2, count, 131} : Dims{2, 67, count});
    const Operand out = Output({2, across ? 131 : 67}, 8);
    kernel_t kernel = {
        KERNEL_REDUCE, false, {ACTIVATION_NONE, 0, 0, true, 1.0F / 64, 0}, out.view, {in.view}};
    kernel.reduction = REDUCTION_SUM;
    if (across) {
      std::swap(kernel.in[0].shape.dims[1], kernel.in[0].shape.dims[2]);
      std::swap(kernel.in[0].strides[1], kernel.in[0].strides[2]);
    }
    Launch(kernel);
    Expect(out, [&](const Dims &at) {
      double sum = 0;
      for (int i = 0; i < count; i++) sum += in.At({at[0], across ? i : at[1], across ? at[1] : i});
      return sum / 64;
    });
  }
}

TEST_P(Reduce, ChannelSumsInRuns) {
  const int sizes[][3] = {{1, 3, 1}, {77, 18, 4}, {300, 136, 7}, {5, 8, 4}};
  for (const auto &size : sizes) {
    const int pixels = size[0];
    const int length = static_cast<int>(divide_up(pixels, size[2]));
    const Operand in = Input({2, 1, pixels, size[1]}, 8);
    const Operand out = Make(size[2] > 1 ? DTYPE_F32 : GetParam(), {2, size[2], size[1]}, 8, {});
    const epilogue_t halving = {ACTIVATION_NONE, 0, 0, true, 0.5};
    Launch({KERNEL_CHANNEL_SUMS, false, halving, out.view, {in.view}});
    Expect(out, [&](const Dims &at) {
      double sum = 0;
      for (int x = at[1] * length; x < std::min(pixels, (at[1] + 1) * length); x++) {
        sum += in.At({at[0], 0, x, at[2]});
      }
      return sum / 2;
    });
  }
}

TEST_P(Reduce, Gate) {
  // Channels, hidden units, pixels, and runs of channel sums.
  const int sizes[][4] = {
      {8, 2, 1100, 0}, {21, 6, 5000, 37}, {480, 120, 30, 2}, {1100, 3, 7, 0}, {30, 1100, 1, 1}};
  for (const auto &size : sizes) {
    const int channels = size[0];
    const int hidden = size[1];
    const int pixels = size[2];
    const int pitch = static_cast<int>(round_up(channels, CHANNEL_GROUP));
    const Operand in = Input({2, 1, pixels, channels}, 8);
    const Dims runs = {2, 1, std::max(size[3], 1), channels};
    const Operand sums = size[3] ? Make(DTYPE_F32, runs, 8, RandomValues(runs, pixels / 4.0)) : in;
    std::vector<double> weights = RandomValues({2, hidden, pitch}, 0.3);
    for (size_t i = 0; i < weights.size(); i++) {
      weights[i] *= static_cast<int>(i % pitch) < channels;
    }
    const Operand layers = Make(GetParam(), {2, hidden, pitch}, 1, weights);
    const Operand bias = Make(DTYPE_F32, {hidden + channels}, 1, RandomValues({hidden + channels}));
    const Operand out = Output({2, 1, pixels, channels}, 8);
    kernel_t kernel = {
        KERNEL_GATE, false, {ACTIVATION_SIGMOID}, out.view, {in.view, layers.view, bias.view}};
    if (size[3]) {
      kernel.in[3] = {
          sums.view.data, DTYPE_F32, {3, {2, size[3], channels}}, {size[3] * pitch, pitch, 1}};
    }
    kernel.gate_hidden = {ACTIVATION_CLIP, 0, INFINITY};
    Launch(kernel);
    const size_t terms = sums.values.size() / 2;
    std::vector<double> gates(size_t{2} * channels);
    for (int i = 0; i < 2 * hidden; i++) {
      double unit = bias.values[i % hidden];
      for (size_t k = 0; k < terms; k++) {
        unit += sums.values[i / hidden * terms + k] / pixels *
                layers.values[i % hidden * pitch + k % channels];
      }
      for (int c = 0; c < channels; c++) {
        gates[i / hidden * channels + c] += std::max(unit, 0.0) * layers.At({1, i % hidden, c});
      }
    }
    const auto factor = [&](const Dims &at) {
      return Activate(kernel.epilogue,
                      gates[at[0] * channels + at[3]] + bias.values[hidden + at[3]]);
    };
    Expect(out, [&](const Dims &at) { return in.At(at) * factor(at); });
    const Operand factors = Make(DTYPE_F32, {2, 1, 1, channels}, 8, RandomValues({2, channels}));
    kernel.out = factors.view;
    kernel.gives_factors = true;
    Launch(kernel);
    Expect(factors, factor);
  }
}

TEST_P(Reduce, SoftmaxOfShortAndLongRows) {
  for (int columns : {1, 2, 45, 46, 1500, 1501, 9000}) {
    const Operand in = Input({9, columns}, 8, 100);
    const Operand out = Output({9, columns}, columns % 2 ? 8 : 1);
    Launch({KERNEL_SOFTMAX, false, {}, out.view, {in.view}});
    std::vector<double> totals(9);
    for (int row = 0; row < 9; row++) totals[row] = Sum(RowOf(in, row), Exp);
    Expect(out, [&](const Dims &at) { return std::exp(in.At(at)) / totals[at[0]]; });
  }
}

TEST_P(Reduce, LayerNorm) {
  for (int columns : {3, 8, 96, 120, 520, 768, 1000, 1100, 1104, 4104}) {
    const Operand in = Input({3, columns}, 8, 5);
    const Operand gain = Input({columns});
    const Operand offset = Input({columns});
    const Operand out = Output({3, columns});
    const bool bare = columns == 3;
    kernel_t kernel = {KERNEL_LAYER_NORM,
                       false,
                       {},
                       out.view,
                       {in.view, bare ? view_t{} : gain.view, bare ? view_t{} : offset.view}};
    kernel.epsilon = 0.125;
    kernel.factors_are_weights = columns % 3 == 0;
    Launch(kernel);
    Expect(out, [&](const Dims &at) {
      const std::vector<double> row = RowOf(in, at[0]);
      const double mean = Sum(row, Same) / columns;
      const double variance = Sum(row, [&](double x) { return (x - mean) * (x - mean); }) / columns;
      const double normal = (in.At(at) - mean) / std::sqrt(variance + 0.125);
      return bare ? normal : normal * gain.values[at[1]] + offset.values[at[1]];
    });
  }
}

TEST_P(Reduce, BestTakesTheFirstOfEquals) {
  for (int columns : {1, 50, 6625}) {
    std::vector<double> values = RandomValues({11, columns}, 8);
    for (double &value : values) value = std::round(value);
    const Operand in = Make(GetParam(), {11, columns}, 8, values);
    for (int form = 0; form < 3; form++) {
      const bool softmax_first = form == 1;
      const Operand out = Make(DTYPE_F32, {11, form == 2 ? ARGMAX_FIELDS : 2}, 1, {});
      kernel_t kernel = {KERNEL_ARGMAX, false, {}, out.view, {in.view}};
      kernel.softmax_first = softmax_first;
      Launch(kernel);
      Expect(out, [&](const Dims &at) {
        const std::vector<double> row = RowOf(in, at[0]);
        const auto best = std::max_element(row.begin(), row.end());
        if (at[1] == 0) return static_cast<double>(best - row.begin());
        return softmax_first || at[1] == ARGMAX_PROBABILITY ? std::exp(*best) / Sum(row, Exp)
                                                            : *best;
      });
    }
  }
}

}  // namespace
