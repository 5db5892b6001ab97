// At sizes below, between and above the multiples of each device's tiles. tests/python checks the
// options against ONNX Runtime.
#include "tests/kernels/harness.h"

namespace {

KERNEL_SUITE(Recurrence);

double Sigmoid(double x) {
  return 1 / (1 + std::exp(-x));
}

// One direction of one row of a layer that starts from zeros and has no peepholes or biases.
class PlainRecurrence {
 public:
  PlainRecurrence(cell_kind_t cell, const Operand &terms, const Operand &weights, int direction,
                  int row)
      : cell_(cell), terms_(terms), weights_(weights), direction_(direction), row_(row) {}

  const std::vector<double> &Step(int time) {
    const auto gate = [&](int number, int unit, const std::vector<double> &operand) {
      double sum = terms_.At({direction_, row_, time, number * units_ + unit});
      const int first =
          (direction_ * weights_.view.shape.dims[1] + number * units_ + unit) * units_;
      for (int k = 0; k < units_; k++) sum += operand[k] * weights_.values[first + k];
      return sum;
    };
    const std::vector<double> before = hidden_;
    std::vector<double> reset = before;
    for (int unit = 0; unit < units_ && cell_ == CELL_GRU; unit++) {
      reset[unit] *= Sigmoid(gate(1, unit, before));
    }
    for (int unit = 0; unit < units_; unit++) {
      const double first = Sigmoid(gate(0, unit, before));
      hidden_[unit] = first;
      if (cell_ == CELL_GRU) {
        hidden_[unit] = (1 - first) * std::tanh(gate(2, unit, reset)) + first * before[unit];
      } else if (cell_ == CELL_LSTM) {
        memory_[unit] *= Sigmoid(gate(2, unit, before));
        memory_[unit] += first * std::tanh(gate(3, unit, before));
        hidden_[unit] = Sigmoid(gate(1, unit, before)) * std::tanh(memory_[unit]);
      }
    }
    return hidden_;
  }

 private:
  cell_kind_t cell_;
  const Operand &terms_;
  const Operand &weights_;
  int direction_;
  int row_;
  int units_ = weights_.view.shape.dims[2];
  std::vector<double> hidden_ = std::vector<double>(units_);
  std::vector<double> memory_ = hidden_;
};

TEST_P(Recurrence, ManyTilesInBothDirections) {
  constexpr int kTimes = 4;
  for (const auto &[cell, gates] : {std::pair{CELL_PLAIN, 1}, {CELL_GRU, 3}, {CELL_LSTM, 4}}) {
    for (const auto &[rows, units] : {std::pair{1, 1}, {1, 300}, {2, 530}, {43, 37}, {2300, 9}}) {
      const Operand terms = Input({2, rows, kTimes, gates * units});
      const Operand weights = Input({2, gates * units, units}, 8, 1 / std::sqrt(units));
      const Operand state = Make(DTYPE_F32, {2, rows, STATE_PARTS * units}, 1,
                                 std::vector<double>(size_t{2} * rows * STATE_PARTS * units));
      const Operand out = Output({2, rows, kTimes, units}, 8);
      kernel_t kernel = {
          KERNEL_RECURRENCE, false, {}, out.view, {terms.view, weights.view, state.view}};
      kernel.recurrence = {cell, {SQUASH_SIGMOID, SQUASH_TANH, SQUASH_TANH}, 0, 0, INFINITY};
      LaunchOnce(kernel);
      std::map<Dims, std::vector<double>> expected;
      for (int line = 0; line < 2 * rows; line++) {
        const int direction = line / rows;
        PlainRecurrence plain(cell, terms, weights, direction, line % rows);
        for (int step = 0; step < kTimes; step++) {
          const int time = direction ? kTimes - 1 - step : step;
          expected[{direction, line % rows, time}] = plain.Step(time);
        }
      }
      Expect(out, [&](const Dims &at) { return expected[{at[0], at[1], at[2]}][at[3]]; });
    }
  }
}

}  // namespace
