#include "tests/kernels/harness.h"

namespace {

KERNEL_SUITE(Map);

kernel_t MapKernel(map_op_t op, const Operand &out, const view_t &a, const view_t &b = {},
                   const view_t &c = {}) {
  kernel_t kernel = {KERNEL_MAP, false, {}, out.view, {a, b, c}};
  kernel.map = {op};
  return kernel;
}

// The result of each operation that takes floats.
std::map<map_op_t, double> Formulas(double a, double b, double c) {
  return {
      {MAP_COPY, a},
      {MAP_ABS, std::abs(a)},
      {MAP_EXP, std::exp(a)},
      {MAP_NEGATE, -a},
      {MAP_SQRT, std::sqrt(a)},
      {MAP_TANH, std::tanh(a)},
      {MAP_CEIL, std::ceil(a)},
      {MAP_COS, std::cos(a)},
      {MAP_ERF, std::erf(a)},
      {MAP_FLOOR, std::floor(a)},
      {MAP_IS_NAN, std::isnan(a)},
      {MAP_IS_ZERO, a == 0},
      {MAP_LOG, std::log(a)},
      {MAP_RECIPROCAL, 1 / a},
      {MAP_ROUND, std::nearbyint(a)},
      {MAP_SIGN, a / std::abs(a)},
      {MAP_SIN, std::sin(a)},
      {MAP_SOFTPLUS, std::log1p(std::exp(a))},
      {MAP_ACOS, std::acos(a)},
      {MAP_ACOSH, std::acosh(a)},
      {MAP_ASIN, std::asin(a)},
      {MAP_ASINH, std::asinh(a)},
      {MAP_ATAN, std::atan(a)},
      {MAP_ATANH, std::atanh(a)},
      {MAP_COSH, std::cosh(a)},
      {MAP_EXPM1, std::expm1(a)},
      {MAP_SINH, std::sinh(a)},
      {MAP_TAN, std::tan(a)},
      {MAP_ADD, a + b},
      {MAP_SUBTRACT, a - b},
      {MAP_MULTIPLY, a * b},
      {MAP_DIVIDE, a / b},
      {MAP_MAXIMUM, std::max(a, b)},
      {MAP_MINIMUM, std::min(a, b)},
      {MAP_PRELU, a < 0 ? a * b : a},
      {MAP_POWER, std::pow(a, b)},
      {MAP_ELU, a < 0 ? b * std::expm1(a) : a},
      {MAP_MODULO, a - std::floor(a / b) * b},
      {MAP_REMAINDER, std::fmod(a, b)},
      {MAP_EQUAL, a == b},
      {MAP_UNEQUAL, a != b},
      {MAP_GREATER, a > b},
      {MAP_GREATER_OR_EQUAL, a >= b},
      {MAP_LESS, a < b},
      {MAP_LESS_OR_EQUAL, a <= b},
      {MAP_ADD_THREE, a + b + c},
      {MAP_MULTIPLY_ADD, a * b + c},
      {MAP_SELECT, c != 0 ? a : b},
      {MAP_DEQUANTIZE, (a - c) * b},
      {MAP_QUANTIZE, std::nearbyint(a / b) + c},
      {MAP_REQUANTIZE, std::nearbyint(a * b) + c},
  };
}

// Moves a value between -3 and 3 to where the operation is defined.
double InDomain(map_op_t op, double value) {
  if (op == MAP_ACOS || op == MAP_ASIN || op == MAP_ATANH || op == MAP_TAN) return value / 3.2;
  if (op == MAP_ACOSH) return std::abs(value) + 1.1;
  const bool positive = op == MAP_SQRT || op == MAP_POWER || op == MAP_LOG;
  return std::copysign(std::abs(value) + 0.1, positive ? 1 : value);
}

TEST_P(Map, EveryOperationInGroupsAndOneByOne) {
  for (const auto &formula : Formulas(1, 1, 1)) {
    const map_op_t op = formula.first;
    for (int columns : {16, 13}) {
      const Dims dims = {5, columns};
      std::vector<double> first = RandomValues(dims, 3);
      std::vector<double> second = RandomValues(dims, 2);
      for (double &value : first) value = InDomain(op, value);
      for (double &value : second) value += std::copysign(0.1, value);
      const Operand a = Make(GetParam(), dims, 1, first);
      const Operand b = Make(GetParam(), dims, 8, second);
      const Operand c = Input(dims);
      const Operand out = Output(dims);
      Launch(MapKernel(op, out, a.view, b.view, c.view));
      SCOPED_TRACE(op);
      Expect(out, [&](const Dims &at) { return Formulas(a.At(at), b.At(at), c.At(at))[op]; });
    }
  }
}

// Floats of every sign and exponent, and many more of the sizes at which formulas change.
std::vector<double> EveryKindOfFloat() {
  std::vector<double> values = {-0.0, INFINITY, -INFINITY, NAN, -1, 88.72F, 88.73F};
  for (uint64_t bits = 0; bits <= UINT32_MAX; bits += 65521) {
    float value = 0;
    memcpy(&value, &bits, sizeof value);
    values.push_back(value);
  }
  for (int step = -20000; step < 20000; step++) values.push_back(static_cast<float>(step) / 4001);
  return values;
}

TEST_P(Map, ElementaryFunctionsAreRightToThreeUnitsInTheLastPlace) {
  const std::vector<double> values = EveryKindOfFloat();
  const Dims dims = {static_cast<int>(values.size())};
  const Operand in = Make(DTYPE_F32, dims, 1, values);
  const Operand out = Make(DTYPE_F32, dims, 1, values);
  const std::map<map_op_t, double (*)(double)> functions = {
      {MAP_EXP, exp}, {MAP_EXPM1, expm1},
      {MAP_LOG, log}, {MAP_TANH, tanh},
      {MAP_ERF, erf}, {MAP_SOFTPLUS, [](double x) { return x > 100 ? x : log1p(exp(x)); }}};
  for (const auto &[op, exact] : functions) {
    Launch(MapKernel(op, out, in.view));
    const std::vector<double> got = Read(out);
    for (size_t i = 0; i < values.size(); i++) {
      const auto nearest = static_cast<float>(exact(values[i]));
      if (got[i] == nearest || (std::isnan(got[i]) && std::isnan(nearest))) continue;
      const double unit = std::nextafter(std::abs(nearest), INFINITY) - std::abs(nearest);
      ASSERT_NEAR(got[i], exact(values[i]), 3 * unit) << op << " of " << values[i];
    }
  }
}

TEST_P(Map, EveryActivationOverAWideRange) {
  for (int activation = ACTIVATION_NONE; activation <= ACTIVATION_MISH; activation++) {
    for (double spread : {4.0, 200.0}) {
      const Operand in = Input({1200}, 1, spread);
      const Operand out = Output({1200});
      kernel_t kernel = MapKernel(MAP_COPY, out, in.view);
      kernel.epilogue = {static_cast<activation_t>(activation), 0.1F, 0.7F, spread < 5, -2, 1};
      Launch(kernel);
      Expect(out, [&](const Dims &at) { return Activate(kernel.epilogue, in.At(at)); });
    }
  }
}

TEST_P(Map, BroadcastsAndImmediates) {
  for (int channels : {24, 5}) {
    const Operand image = Input({2, 9, channels}, 8);
    const Operand gate = Input({2, 1, channels}, 8);
    const Operand out = Output({2, 9, channels}, 8);
    view_t repeated = gate.view;
    repeated.shape = image.view.shape;
    repeated.strides[1] = 0;
    kernel_t kernel = MapKernel(MAP_MULTIPLY_ADD, out, image.view, repeated,
                                {nullptr, DTYPE_F32, image.view.shape});
    kernel.map.immediate[2] = 0.375;
    Launch(kernel);
    Expect(out, [&](const Dims &at) { return image.At(at) * gate.At({at[0], 0, at[2]}) + 0.375; });
  }
}

TEST_P(Map, CopiesThroughAnyPermutationAndReversal) {
  for (int turn = 0; turn < 20; turn++) {
    Dims dims(Between(random, 1, MAX_RANK));
    for (int &dim : dims) dim = Between(random, 1, 3);
    dims.back() = Between(random, 1, 9);
    Dims order(dims.size());
    std::iota(order.begin(), order.end(), 0);
    std::shuffle(order.begin(), order.end(), random);
    const Operand in = Make(DTYPE_F32, dims, 1, RandomValues(dims));
    view_t from = in.view;
    for (size_t axis = 0; axis < dims.size(); axis++) {
      from.shape.dims[axis] = dims[order[axis]];
      from.strides[axis] = in.view.strides[order[axis]];
    }
    from.data = static_cast<float *>(from.data) + int64_t{from.shape.dims[0] - 1} * from.strides[0];
    from.strides[0] *= -1;
    const Operand out = Output(Dims(from.shape.dims, from.shape.dims + dims.size()));
    Launch(kernel_copy(&out.view, &from));
    Expect(out, [&](const Dims &at) {
      Dims source(dims.size());
      for (size_t axis = 0; axis < dims.size(); axis++) source[order[axis]] = at[axis];
      source[order[0]] = dims[order[0]] - 1 - at[0];
      return in.At(source);
    });
  }
}

TEST_P(Map, CopiesShortRowsWhateverTheOutermostLength) {
  for (int length : {1, 2, 3, 4, 5, 6, 9, 67}) {
    const Operand in = Input({length, 7, 45});
    view_t from = in.view;
    std::swap(from.shape.dims[1], from.shape.dims[2]);
    std::swap(from.strides[1], from.strides[2]);
    const Operand out = Make(DTYPE_F32, {length, 45, 7}, 1, {});
    Launch(kernel_copy(&out.view, &from));
    Expect(out, [&](const Dims &at) { return in.At({at[0], at[2], at[1]}); });
  }
}

TEST_P(Map, ReadsScatteredInputsIntoWholeGroups) {
  const Operand a = Input({5, 49}), b = Input({5, 16}), out = Output({5, 16});
  view_t every_third = a.view;
  every_third.shape = out.view.shape;
  every_third.strides[1] = 3;
  Launch(MapKernel(MAP_SUBTRACT, out, every_third, b.view));
  Expect(out, [&](const Dims &at) { return a.At({at[0], 3 * at[1]}) - b.At(at); });
}

TEST_P(Map, TransposesLargeTensorsInTiles) {
  const Operand in = Input({3, 2, 131, 150}, 8);
  view_t from = in.view;
  for (int axis : {1, 2}) {
    std::swap(from.shape.dims[axis], from.shape.dims[3]);
    std::swap(from.strides[axis], from.strides[3]);
  }
  const Operand out = Make(DTYPE_F32, {3, 150, 2, 131}, 1, {});
  kernel_t kernel = kernel_copy(&out.view, &from);
  kernel.epilogue = {ACTIVATION_LEAKY_RELU, 0.25F};
  view_t operands[1 + KERNEL_INPUTS];
  kernel_map_operands(&kernel, operands);
  ASSERT_GE(kernel_transposed_axis(&kernel, operands), 0);
  Launch(kernel);
  Expect(out, [&](const Dims &at) {
    return Activate(kernel.epilogue, in.At({at[0], at[2], at[3], at[1]}));
  });
}

TEST_P(Map, ChainsTakeEverySource) {
  for (int columns : {16, 13}) {
    for (map_op_t unary : {MAP_TANH, MAP_COS}) {
      const Dims dims = {7, columns};
      const Operand a = Input(dims), b = Input(dims, 8), c = Input(dims);
      const Operand d = Make(DTYPE_F32, dims, 1, RandomValues(dims));
      const Operand out = Output(dims);
      kernel_t kernel = {KERNEL_CHAIN, false, {}, out.view, {a.view, b.view, c.view, d.view}};
      const epilogue_t swish = {ACTIVATION_SWISH, 1, 0, true, 2, -1};
      const uint8_t last = SOURCE_LAST_LINK, given = SOURCE_IMMEDIATE;
      kernel.chain = {CHAIN_INPUTS,
                      CHAIN_LINKS,
                      {{{MAP_SUBTRACT}, {}, {1, 0, given}},
                       {{MAP_MULTIPLY_ADD, {0, 0.75}}, swish, {2, given, last}},
                       {{MAP_MULTIPLY}, {}, {last, last, given}},
                       {{unary}, {}, {last, given, given}},
                       {{MAP_ADD_THREE}, {}, {3, last, 0}}}};
      Launch(kernel);
      Expect(out, [&](const Dims &at) {
        const double x = Activate(swish, c.At(at) * 0.75 + b.At(at) - a.At(at));
        return d.At(at) + Formulas(x * x, 1, 1)[unary] + a.At(at);
      });
    }
  }
}

TEST_P(Map, IntegersStayExactAndCastsTruncate) {
  const Operand a = Make(DTYPE_I64, {4}, 1, {0x1p40 + 1, -7, 7, 5});
  const Operand b = Make(DTYPE_I64, {4}, 1, {1, 2, -1, 0});
  const Operand quotient = Make(DTYPE_I64, {4}, 1, {});
  Launch(MapKernel(MAP_DIVIDE, quotient, a.view, b.view));
  EXPECT_EQ(Read(quotient), (std::vector<double>{0x1p40 + 1, -3, -7, 0}));
  const Operand floats = Make(GetParam(), {4}, 1, {-2.75, 0, 0.5, 200.5});
  const Operand whole = Make(DTYPE_I32, {4}, 1, {});
  const Operand truth = Make(DTYPE_BOOL, {4}, 1, {});
  Launch(kernel_copy(&whole.view, &floats.view));
  Launch(kernel_copy(&truth.view, &floats.view));
  EXPECT_EQ(Read(whole), (std::vector<double>{-2, 0, 0, 200}));
  EXPECT_EQ(Read(truth), (std::vector<double>{1, 0, 1, 1}));
}

TEST_P(Map, LiteralsOfAnyLength) {
  std::vector<int32_t> numbers(700);
  std::iota(numbers.begin(), numbers.end(), -5);
  const Operand out = Make(DTYPE_I32, {700}, 1, {});
  kernel_t kernel = {KERNEL_LITERAL, false, {}, out.view};
  kernel.literal = numbers.data();
  Launch(kernel);
  Expect(out, [](const Dims &at) { return at[0] - 5; });
}

TEST(Half, RoundTripsAndRoundsToEven) {
  for (uint32_t bits = 0; bits < 0x7c00; bits++) {
    const float value = float_from_half(bits);
    const float next = bits == 0x7bff ? 65536 : float_from_half(bits + 1);
    ASSERT_EQ(half_from_float(-value), bits | 0x8000);
    ASSERT_EQ(half_from_float((value + next) / 2), bits + bits % 2);
  }
  EXPECT_EQ(float_from_half(0x3c00), 1);
  EXPECT_TRUE(std::isnan(float_from_half(half_from_float(NAN))));
}

// The host takes several of these lines at once, over several tasks, and fewer at each plane's end.
TEST_P(Map, ShortLinesWithGapsAndRepeats) {
  for (int length : {8, 24, 32}) {
    for (int multiple : {8, 40}) {
      const Dims dims = {37, 67, length};
      const Operand a = Input(dims, 48 - multiple);
      const Operand by_line = Input({37, 67, 1});
      const Operand by_channel = Input({37, 1, length});
      const Operand out = Output(dims, multiple);
      kernel_t kernel = MapKernel(MAP_MULTIPLY_ADD, out, a.view, by_line.view, by_channel.view);
      kernel.in[1].shape = kernel.in[2].shape = out.view.shape;
      kernel.in[1].strides[2] = kernel.in[2].strides[1] = 0;
      Launch(kernel);
      Expect(out, [&](const Dims &at) {
        return a.At(at) * by_line.At({at[0], at[1], 0}) + by_channel.At({at[0], 0, at[2]});
      });
    }
  }
}

}  // namespace
