// The team kernels, at sizes below, between and above the multiples of a GPU's crews and teams.
// tests/python checks their options against ONNX Runtime.
#include "tests/kernels/harness.h"

namespace {

KERNEL_SUITE(Teams);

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

TEST_P(Teams, RecurrencesInBothDirections) {
  constexpr int kRows = 2;
  constexpr int kTimes = 3;
  for (const auto &[cell, gates] : {std::pair{CELL_PLAIN, 1}, {CELL_GRU, 3}, {CELL_LSTM, 4}}) {
    for (int units : {1, 37, 530}) {
      const Operand terms = Input({2, kRows, kTimes, gates * units});
      const Operand weights = Input({2, gates * units, units}, 1, 1 / std::sqrt(units));
      const Operand state = Make(DTYPE_F32, {2, kRows, STATE_PARTS * units}, 1,
                                 std::vector<double>(size_t{2} * kRows * STATE_PARTS * units));
      const Operand out = Output({2, kRows, kTimes, units}, 8);
      kernel_t kernel = {KERNEL_TEAM, false, {}, out.view, {terms.view, weights.view, state.view}};
      kernel.team.job = TEAM_RECURRENCE;
      kernel.team.recurrence = {cell, {SQUASH_SIGMOID, SQUASH_TANH, SQUASH_TANH}, 0, 0, INFINITY};
      // The harness's Launch runs a kernel twice, and this one changes its state.
      ASSERT_OK(kernel_launch(&launcher, &kernel, &error));
      std::map<Dims, std::vector<double>> expected;
      for (int team = 0; team < 2 * kRows; team++) {
        const int direction = team / kRows;
        PlainRecurrence plain(cell, terms, weights, direction, team % kRows);
        for (int step = 0; step < kTimes; step++) {
          const int time = direction ? kTimes - 1 - step : step;
          expected[{direction, team % kRows, time}] = plain.Step(time);
        }
      }
      Expect(out, [&](const Dims &at) { return expected[{at[0], at[1], at[2]}][at[3]]; });
    }
  }
}

// The boxes are squares of side 4 along a line, so two overlap by over a half if they are at most
// 1 apart.
std::vector<int> KeptOfSquares(const Operand &boxes, const Operand &scores, int kind) {
  std::vector<int> order(scores.view.shape.dims[2]);
  std::iota(order.begin(), order.end(), 0);
  const auto score = [&](int box) { return scores.At({0, kind, box}); };
  const auto place = [&](int box) { return boxes.At({0, kind, box, 0}); };
  std::stable_sort(order.begin(), order.end(), [&](int a, int b) { return score(a) > score(b); });
  std::vector<int> kept;
  for (int box : order) {
    const auto is_near = [&](int other) { return std::abs(place(box) - place(other)) <= 1; };
    if (score(box) > 0 && std::none_of(kept.begin(), kept.end(), is_near)) kept.push_back(box);
  }
  return kept;
}

TEST_P(Teams, SuppressionKeepsTheBestThatDoNotOverlap) {
  constexpr int kKinds = 3;
  for (const auto &[count, most] : {std::pair{1, 1}, {45, 45}, {1300, 20}, {1300, 600}}) {
    std::vector<double> corners;
    for (double value : RandomValues({kKinds, count}, count / 8.0)) {
      corners.insert(corners.end(), {std::round(value), 0, std::round(value) + 4, 4});
    }
    const Operand boxes = Make(GetParam(), {1, kKinds, count, 4}, 1, corners);
    const Operand scores = Input({1, kKinds, count}, 8);
    const Operand room = Make(DTYPE_I32, {1, kKinds, count}, 1, {});
    const Operand out = Make(DTYPE_I64, {1, kKinds, most}, 1, {});
    kernel_t kernel = {KERNEL_TEAM, false, {}, out.view, {boxes.view, scores.view, room.view}};
    kernel.team.job = TEAM_SUPPRESSION;
    kernel.team.suppression = {0.5, 0, false};
    Launch(kernel);
    std::vector<double> expected;
    for (int kind = 0; kind < kKinds; kind++) {
      std::vector<int> kept = KeptOfSquares(boxes, scores, kind);
      kept.resize(most, -1);
      expected.insert(expected.end(), kept.begin(), kept.end());
    }
    EXPECT_EQ(Read(out), expected);
    Read(room);  // For its guard bytes.
  }
}

}  // namespace
