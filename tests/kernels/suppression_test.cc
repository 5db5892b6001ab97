// At sizes below, between and above the multiples of a GPU's crews and teams. tests/python checks
// the options against ONNX Runtime.
#include "tests/kernels/harness.h"

namespace {

KERNEL_SUITE(Suppression);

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

TEST_P(Suppression, KeepsTheBestThatDoNotOverlap) {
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
    kernel_t kernel = {
        KERNEL_SUPPRESSION, false, {}, out.view, {boxes.view, scores.view, room.view}};
    kernel.suppression = {0.5, 0, false};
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
