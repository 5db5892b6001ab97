// A pipeline of toy models that finds bright rectangles on black, and names their colours. It
// detects, crops and classifies as a real one does, but needs no downloads and has exact answers.
#ifndef TARN_TESTS_PIPELINE_TOY_H
#define TARN_TESTS_PIPELINE_TOY_H

#include "tests/support/api.h"

constexpr std::array<uint8_t, 3> kRed = {255, 0, 0};
constexpr std::array<uint8_t, 3> kGreen = {0, 255, 0};
constexpr std::array<uint8_t, 3> kBlue = {0, 0, 255};

inline const std::string kToyConfig = R"(version: 1
inputs: {page: image}
models:
  finder: brightest.onnx
  painter: {path: mean.onnx}
steps:
  page_in: {op: to_tensor, from: page}
  map: {model: finder, from: page_in}
  boxes: {op: db_boxes, from: map, unclip: 0}
  patch: {op: crop, from: {image: page, region: boxes.quad}}
  patch_in: {op: to_tensor, from: patch, height: 8, width_step: 8}
  means: {model: painter, from: patch_in}
  color: {op: classify, from: means, labels: [red, green, blue]}
outputs:
  found: {fields: {color: color.label, quad: boxes.quad}}
)";

inline std::string Replaced(std::string text, const std::string &before, const std::string &after) {
  return text.replace(text.find(before), before.size(), after);
}

class ToyTest : public ApiTest {
 protected:
  ToyTest() {
    folder.Write("brightest.onnx", OneNodeModel("ReduceMax", {{"axes", {1}}}).Bytes());
    folder.Write("mean.onnx", OneNodeModel("GlobalAveragePool").Bytes());
    folder.Write("same.onnx", OneNodeModel("Identity").Metadata("letters", "a\nb\né").Bytes());
  }

  // The toy config with more steps, and other outputs.
  static std::string Extended(const std::string &steps, const std::string &outputs) {
    return kToyConfig.substr(0, kToyConfig.find("outputs:")) + steps + "\noutputs: " + outputs +
           "\n";
  }

  // The first letter of each colour found, or the error's message if there is no result.
  static std::string Colors(const Result &result) {
    std::string letters = result ? "" : error.message;
    for (size_t i = 0; i < pipeline_result_count(At(result, "found")); i++) {
      letters += TextAt(result, "found/" + std::to_string(i) + "/color")[0];
    }
    return letters;
  }

  // Draws `count` patches of several widths in rows, and returns the first letter of each one's
  // colour.
  static std::string FillGrid(Picture &picture, int count) {
    std::string colors;
    for (int i = 0; i < count; i++) {
      const int which = i * 7 / 5 % 3;
      picture.Fill(4 + i % 20 * 30, 4 + i / 20 * 12, 6 + i % 4 * 6, 6,
                   std::array{kRed, kGreen, kBlue}[which]);
      colors += "rgb"[which];
    }
    return colors;
  }

  // A picture with a red and a green patch on the first row, and a blue one on the second.
  static Picture ThreePatches() {
    return Picture(100, 60)
        .Fill(60, 8, 30, 10, kGreen)
        .Fill(10, 10, 20, 10, kRed)
        .Fill(20, 40, 50, 10, kBlue);
  }
};

#endif
