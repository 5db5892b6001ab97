// A pipeline of three models that multiply a row by 2, 3 and 5. Each has 4 MiB of weights, so a
// small budget forces evictions, and the product shows whether the right weights ran.
#ifndef TARN_TESTS_PIPELINE_CHAIN_H
#define TARN_TESTS_PIPELINE_CHAIN_H

#include <atomic>
#include <functional>
#include <thread>

#include "tests/pipeline/toy.h"

constexpr int64_t kWidth = 1020;

inline const std::string kChainConfig = R"(version: 1
inputs: {row: {type: float32, shape: [1, 1020]}}
models:
  first: {path: 2.onnx}
  second: {path: 3.onnx}
  third: {path: 5.onnx}
steps:
  a: {model: first, from: row}
  b: {model: second, from: a}
  c: {model: third, from: b}
outputs: {row: c}
)";

class ChainTest : public ApiTest {
 protected:
  ChainTest() {
    // The models are made once: under ThreadSanitizer that takes longer than most tests do.
    static const std::map<int, std::string> models = {
        {2, Multiplier(2)}, {3, Multiplier(3)}, {5, Multiplier(5)}};
    for (const auto &[factor, bytes] : models) {
      folder.Write(std::to_string(factor) + ".onnx", bytes);
    }
  }

  static std::string Multiplier(int factor, int64_t width = kWidth) {
    std::vector<float> matrix(width * width);
    for (int64_t i = 0; i < width; i++) matrix[i * (width + 1)] = static_cast<float>(factor);
    return OnnxWriter()
        .Input("x")
        .Weights("w", {width, width}, matrix)
        .Node("Gemm", {"x", "w"}, "y", {{"transB", {1}}})
        .Output("y")
        .Bytes();
  }

  std::string WriteModel(int factor) {
    return folder.Write(std::to_string(factor) + ".onnx", Multiplier(factor));
  }

  // What the pipeline multiplies by; 0 if it fails, or if the row comes back uneven.
  double Factor(const Pipeline &pipeline) {
    const std::vector<double> row =
        NumbersAt(Run(pipeline, {TensorInput(std::vector<float>(kWidth, 1), {1, kWidth})}), "row");
    return row.size() == kWidth && row == std::vector<double>(kWidth, row[0]) ? row[0] : 0;
  }

  // Polls for up to 30 seconds for something that a thread of the library does. Returns whether it
  // happened.
  template <typename Condition>
  static bool Eventually(Condition holds) {
    for (int turn = 0; turn < 3000 && !holds(); turn++) {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
    return holds();
  }
};

#endif
