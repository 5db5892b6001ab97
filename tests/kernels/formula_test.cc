// The formulas' results are checked against ONNX Runtime in tests/python. These are the cases where
// a model's data could lead them outside their operands.
#include "tests/kernels/harness.h"

namespace {

KERNEL_SUITE(Formulas);

view_t Repeated(view_t table, const shape_t &shape) {
  return {table.data, table.dtype, shape, {0}};
}

TEST_P(Formulas, GatherWholeRowsAndZerosForAWrongOne) {
  for (int columns : {24, 23, 68, 2100}) {
    const Operand table = Input({5, columns});
    const Operand indices = Make(DTYPE_I64, {4}, 1, {4, 5, -5, 2});
    const Operand out = Output({4, columns});
    kernel_t kernel = {KERNEL_FORMULA, false, {}, out.view};
    kernel.in[0] = {table.view.data, table.view.dtype, out.view.shape, {0, 1}};
    kernel.in[1] = {indices.view.data, DTYPE_I64, out.view.shape, {1, 0}};
    kernel.formula = {FORMULA_GATHER, {1, {5}, {columns}}};
    Launch(kernel);
    const int rows[] = {4, -1, 0, 2};
    Expect(out, [&](const Dims &at) { return at[0] == 1 ? 0 : table.At({rows[at[0]], at[1]}); });
  }
}

TEST_P(Formulas, WrongIndicesMoveNothingAndAreReported) {
  const Operand table = Make(GetParam(), {3}, 1, {5, 6, 7});
  const Operand indices = Make(DTYPE_I64, {6}, 1, {-1, 3, -4, 0x1p32, -0x1p62, 1});
  const Operand elements = Output({6});
  const Operand fault = Make(DTYPE_I32, {1}, 1, {0});
  kernel_t kernel = {KERNEL_FORMULA,
                     false,
                     {},
                     elements.view,
                     {Repeated(table.view, elements.view.shape), indices.view, fault.view}};
  kernel.formula = {FORMULA_GATHER, {1, {3}, {1}}};
  kernel.formula.fault_code = 9;
  Launch(kernel);
  EXPECT_EQ(Read(elements), (std::vector<double>{7, 0, 0, 0, 0, 6}));
  EXPECT_EQ(Read(fault), std::vector<double>{9});

  const Operand target = Make(GetParam(), {3}, 1, {1, 2, 3});
  kernel.formula.kind = FORMULA_SCATTER;
  kernel.out = Repeated(target.view, elements.view.shape);
  kernel.in[0] = elements.view;
  Launch(kernel);
  EXPECT_EQ(Read(target), (std::vector<double>{1, 6, 7}));
}

TEST_P(Formulas, WildCoordinatesReadInsideTheTable) {
  const Operand table = Make(GetParam(), {4}, 1, {2, 2, 2, 2});
  const Operand grid = Make(DTYPE_F32, {6}, 1, {NAN, INFINITY, -INFINITY, 1e30, -3e9, 77.3});
  for (resize_mode_t mode : {RESIZE_LINEAR, RESIZE_CUBIC, RESIZE_ROUND_UP}) {
    for (border_t border : {BORDER_ZEROS, BORDER_REPEAT, BORDER_REFLECT}) {
      const Operand out = Output({6});
      kernel_t kernel = {
          KERNEL_FORMULA, false, {}, out.view, {Repeated(table.view, out.view.shape), grid.view}};
      kernel.formula = {FORMULA_SAMPLE_GRID, {1, {4}, {1}}};
      kernel.formula.grid = {mode, border, mode == RESIZE_CUBIC};
      Launch(kernel);
      Expect(out, [&](const Dims &) { return border == BORDER_ZEROS ? 0 : 2; });
    }
  }
}

}  // namespace
