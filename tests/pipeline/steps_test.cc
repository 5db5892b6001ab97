#include "tests/pipeline/toy.h"

namespace {

class Steps : public ToyTest {
 protected:
  Result Apply(const std::string &steps, const pipeline_input_t &page) {
    return Run(
        Load("{version: 1, inputs: {page: image}, steps: {" + steps + "}, outputs: {out: out}}"),
        {page});
  }

  std::string SizeOf(const std::string &settings, int width, int height) {
    const Result result =
        Apply("out: {op: to_tensor, from: page, " + settings + "}", Picture(width, height).Input());
    if (!result) return error.message;
    const auto count = [&](const char *path) {
      return std::to_string(pipeline_result_count(At(result, path)));
    };
    return count("out") + " of " + count("out/0/0/0") + "x" + count("out/0/0");
  }
};

TEST_F(Steps, ToTensorSizesBySides) {
  const std::string rule = "min_side: 32, max_side: 96, multiple_of: 8";
  EXPECT_EQ(SizeOf(rule, 61, 43), "1 of 64x40");
  EXPECT_EQ(SizeOf(rule, 20, 10), "1 of 64x32");
  EXPECT_EQ(SizeOf(rule, 48, 4), "1 of 96x8");
  EXPECT_EQ(SizeOf(rule, 400, 300), "1 of 96x72");
  EXPECT_EQ(SizeOf(rule, 64, 400), "1 of 32x200");
  EXPECT_EQ(SizeOf(rule, 32, 1152), "1 of 16x576");
}

TEST_F(Steps, ToTensorSizesByHeight) {
  const std::string rule = "height: 4, min_width: 16, width_step: 8, max_width: 40";
  EXPECT_EQ(SizeOf(rule, 8, 8), "1 of 16x4");
  EXPECT_EQ(SizeOf(rule, 50, 8), "1 of 32x4");
  EXPECT_EQ(SizeOf(rule, 900, 8), "1 of 40x4");
  EXPECT_EQ(SizeOf("height: 4, width: 8, fit: crop_or_pad, windows: 3", 12, 4), "2 of 8x4");
  const std::string apart = "height: 4, width: 8, fit: crop_or_pad, windows: 3, overlap: false";
  EXPECT_EQ(SizeOf(apart, 5, 4), "1 of 8x4");
  EXPECT_EQ(SizeOf(apart, 23, 4), "2 of 8x4");
  EXPECT_EQ(SizeOf(apart, 99, 4), "3 of 8x4");
}

TEST_F(Steps, ToTensorNormalisesThenPadsWithZero) {
  const Picture picture = Picture(1, 1).Fill(0, 0, 1, 1, {255, 0, 51});
  ExpectNear(NumbersAt(Apply("out: {op: to_tensor, from: page, height: 1, min_width: 2, channels: "
                             "bgr, mean: 0.5, std: [0.5, 0.25, 1]}",
                             picture.Input()),
                       "out"),
             {-0.6, 0, -2, 0, 0.5, 0});
}

TEST_F(Steps, ToTensorTakesTheMiddleUnsqueezedAndAveragesWhenShrinking) {
  const Picture picture = Picture(8, 1).Fill(3, 0, 1, 1, kRed);
  ExpectNear(
      NumbersAt(Apply("out: {op: to_tensor, from: page, height: 1, width: 2, fit: crop_or_pad}",
                      picture.Input()),
                "out/0/0"),
      {1, 0});
  ExpectNear(
      NumbersAt(Apply("out: {op: to_tensor, from: page, height: 1, width: 2}", picture.Input()),
                "out/0/0"),
      {0.25, 0});
}

TEST_F(Steps, ALetterboxIsPlacedAndPadded) {
  const Picture picture = Picture(2, 1).Fill(0, 0, 2, 1, {10, 20, 30});
  const std::pair<const char *, std::vector<double>> cases[] = {
      {"height: 4, width: 2, pad: 7", {7, 7, 10, 10, 7, 7, 7, 7}},
      {"height: 2, width: 2, place: top_left, mean: 4, std: 2", {3, 3, -2, -2}},
      {"height: 1, width: 4, place: center, channels: bgr", {0, 30, 30, 0}},
      {"multiple_of: 3, place: top_left, pad: [1, 2, 3]", {10, 10, 1, 1, 1, 1, 1, 1, 1}}};
  for (const auto &[settings, expected] : cases) {
    const std::string step = "out: {op: to_tensor, from: page, fit: letterbox, range: 255, ";
    ExpectNear(NumbersAt(Apply(step + settings + "}", picture.Input()), "out/0/0"), expected);
  }
}

TEST_F(Steps, BytesAreRoundedAndMayBeChannelsLast) {
  const Picture picture = Picture(3, 1).Fill(0, 0, 1, 1, {255, 2, 1});
  EXPECT_EQ(
      Json(Apply("out: {op: to_tensor, from: page, height: 1, width: 1, type: uint8, layout: nhwc}",
                 picture.Input())),
      R"({"out": [[[[85, 1, 0]]]]})");
}

TEST_F(Steps, SettingsThatCannotGoTogetherAreRefused) {
  const std::pair<const char *, const char *> cases[] = {
      {"op: to_tensor, mean: [104, 117, 123]", "for values from 0 to 255, add 'range: 255'"},
      {"op: to_tensor, type: uint8, std: 1", "'std' applies only without 'type: uint8'"},
      {"op: to_tensor, height: 8, fit: letterbox", "'fit' applies only with 'height' and 'width'"},
      {"op: to_tensor, place: top_left", "'place' applies only with 'fit: letterbox'"},
      {"op: tile, height: 8, width: 9, overlap: 8", "'overlap' applies only under"},
      {"op: nms", "works on the items of a set, but what it reads exists only once"}};
  for (const auto &[settings, message] : cases) {
    EXPECT_CONTAINS(
        Json(Apply(std::string("out: {from: page, ") + settings + "}", Picture(1, 1).Input())),
        message);
  }
}

TEST_F(Steps, ArithmeticWorksAlongTheLastWideAxis) {
  const std::vector<float> values = {3, 0, 4, 0, 0, 0};
  const std::vector<int64_t> shape = {2, 3, 1};
  const auto apply = [&](const std::string &step) {
    return Run(
        Load(
            "{version: 1, inputs: {x: {type: float32, shape: [n, 3, 1]}}, steps: {out: {from: x, " +
            step + "}}, outputs: {out: out}}"),
        {TensorInput(values, shape)});
  };
  const double sum = std::exp(3) + 1 + std::exp(4);
  const std::pair<const char *, std::vector<double>> cases[] = {
      {"op: slice, start: 1", {0, 4, 0, 0}},
      {"op: slice, start: -3, end: -2", {3, 0}},
      {"op: slice, axis: 0, end: 1", {3, 0, 4}},
      {"op: scale, factor: 2, offset: -1", {5, -1, 7, -1, -1, -1}},
      {"op: softmax", {std::exp(3) / sum, 1 / sum, std::exp(4) / sum, 1 / 3.0, 1 / 3.0, 1 / 3.0}},
      {"op: l2_normalize", {0.6, 0, 0.8, 0, 0, 0}},
      {"op: to_number, index: 2", {4}}};
  for (const auto &[step, expected] : cases) ExpectNear(NumbersAt(apply(step), "out"), expected);
  EXPECT_CONTAINS(Json(apply("op: slice, end: 4")),
                  "axis 1 of the tensor, 1x3x1, has no part from 0 up to 4");
  EXPECT_CONTAINS(Json(apply("op: slice, axis: 3")), "lacks the axis");
  EXPECT_CONTAINS(Json(apply("op: to_number")), "'index' must choose one of 3 elements");
}

TEST_F(Steps, ClassifyRanksNanLast) {
  const Pipeline pipeline = Load(R"({version: 1, inputs: {x: {type: float32, shape: [1, 4]}},
    steps: {class: {op: classify, from: x, labels: [a, b, c, d], top: 3}},
    outputs: {best: class.label, top: class.top_label}})");
  const std::vector<float> scores = {NAN, 1, 2, 1};
  const std::vector<int64_t> shape = {1, 4};
  EXPECT_EQ(Json(Run(pipeline, {TensorInput(scores, shape)})),
            R"({"best": "c", "top": ["c", "b", "d"]})");
  EXPECT_EQ(Json(Run(pipeline, {TensorInput(scores, shape)}, {{{"class.top", "9"}}, {"top"}})),
            R"({"top": ["c", "b", "d", "a"]})");
}

TEST_F(Steps, RotateTurnsClockwise) {
  const Picture picture = Picture(3, 2).Fill(0, 0, 1, 1, kRed);
  const std::pair<const char *, std::vector<double>> cases[] = {
      {"90", {0, 1, 0, 0, 0, 0}}, {"180", {0, 0, 0, 0, 0, 1}}, {"-90", {0, 0, 0, 0, 1, 0}}};
  for (const auto &[degrees, expected] : cases) {
    const std::string steps = std::string("turned: {op: rotate, from: page, degrees: ") + degrees +
                              "}, out: {op: to_tensor, from: turned}";
    ExpectNear(NumbersAt(Apply(steps, picture.Input()), "out/0/0"), expected);
  }
}

TEST_F(Steps, EveryPixelFormatAndStrideGivesTheSameColour) {
  const std::pair<pipeline_pixel_format_t, std::vector<double>> cases[] = {
      {PIPELINE_PIXELS_RGB, {0.2, 0.4, 0.6}},
      {PIPELINE_PIXELS_BGR, {0.6, 0.4, 0.2}},
      {PIPELINE_PIXELS_RGBX, {0.2, 0.4, 0.6}},
      {PIPELINE_PIXELS_BGRX, {0.6, 0.4, 0.2}},
      {PIPELINE_PIXELS_GRAY, {0.2, 0.2, 0.2}}};
  const uint8_t rows[] = {51, 102, 153, 9, 9, 51, 102, 153, 9};
  pipeline_input_t input = {sizeof input,
                            nullptr,
                            PIPELINE_INPUT_PIXELS,
                            PIPELINE_MEMORY_HOST,
                            rows,
                            sizeof rows,
                            1,
                            2,
                            5};
  for (const auto &[format, expected] : cases) {
    input.format = format;
    ExpectNear(
        NumbersAt(Apply("out: {op: to_tensor, from: page, height: 1, width: 1}", input), "out"),
        expected);
  }
  input.bytes = 5;
  EXPECT_FALSE(Apply("out: {op: to_tensor, from: page}", input));
  EXPECT_CONTAINS(error.message, "cannot hold 1x2 pixels");
}

TEST_F(Steps, BoxesGrowByAreaOverPerimeterAndDropSpecks) {
  const Picture picture = Picture(100, 60)
                              .Fill(30, 20, 39, 9, kRed)
                              .Fill(5, 5, 20, 2, kRed)
                              .Fill(5, 45, 20, 9, {100, 0, 0});
  const Result result =
      Run(Load(Replaced(kToyConfig, "unclip: 0", "unclip: 1.5")), {picture.Input()});
  ExpectNear(NumbersAt(result, "found"), {23.5, 13.5, 75.5, 13.5, 75.5, 35.5, 23.5, 35.5});
}

TEST_F(Steps, BoxesFollowASlantAndJoinDiagonally) {
  Picture picture(120, 80);
  for (int x = 0; x < 80; x++) picture.Fill(20 + x, 10 + x / 2, 1, 10, kRed);
  const Result result = Run(Load(kToyConfig), {picture.Input()});
  const std::vector<double> quad = NumbersAt(result, "found");
  ASSERT_EQ(quad.size(), 8U);
  EXPECT_NEAR((quad[3] - quad[1]) / (quad[2] - quad[0]), 0.5, 0.01);
  EXPECT_NEAR(std::hypot(quad[6] - quad[0], quad[7] - quad[1]), 10.8, 1);
  const Pipeline lenient = Load(Replaced(kToyConfig, "unclip: 0", "unclip: 0, box_threshold: 0.1"));
  EXPECT_EQ(Colors(Run(lenient,
                       {Picture(40, 40).Fill(5, 5, 9, 9, kRed).Fill(15, 15, 9, 9, kRed).Input()})),
            "r");
  EXPECT_EQ(Colors(Run(lenient,
                       {Picture(40, 40).Fill(5, 5, 9, 9, kRed).Fill(16, 15, 9, 9, kRed).Input()})),
            "rr");
}

TEST_F(Steps, AColumnIsLaidFlatWithItsTopAtTheLeft) {
  const Pipeline pipeline =
      Load(Extended("  flat: {op: crop, from: {image: page, region: boxes.quad}, lay_flat: true}",
                    "{flat: flat}"));
  ExpectNear(NumbersAt(Run(pipeline, {Picture(40, 60).Fill(10, 10, 9, 39, kRed).Input()}), "flat"),
             {19.5, 9.5, 19.5, 49.5, 9.5, 49.5, 9.5, 9.5});
}

TEST_F(Steps, CtcDropsBlanksAndRepeatsAndKnowsTheSpace) {
  const std::string yaml =
      R"({version: 1, inputs: {scores: {type: float32, shape: [1, time, 5]}}, models: {same: same.onnx},
    steps: {letters: {model: same, from: scores}, read: {op: ctc_decode, from: letters, alphabet: {metadata: letters}}},
    outputs: {text: read.text, score: read.score}})";
  std::vector<float> scores;
  for (int index : {1, 1, 0, 1, 4, 3, 3, 2}) {
    for (int each = 0; each < 5; each++) {
      scores.push_back(each != index ? 0 : index == 2 ? 0.5F : 1);
    }
  }
  const Result result = Run(Load(yaml), {TensorInput(scores, {1, 8, 5})});
  EXPECT_EQ(TextAt(result, "text"), "aa éb") << error.message;
  EXPECT_NEAR(NumberAt(result, "score"), 0.9, 1e-6);
  folder.Write("alphabet.txt", "x\r\ny\r\nz\r\n   \r\n");
  EXPECT_EQ(TextAt(Run(Load(Replaced(yaml, "{metadata: letters}", "alphabet.txt")),
                       {TensorInput(scores, {1, 8, 5})}),
                   "text"),
            "xx zy");
  EXPECT_FALSE(Load(Replaced(Replaced(yaml, "{metadata: letters}", "[a, b]"), "time", "8")));
  EXPECT_CONTAINS(error.message, "the alphabet has 2 entries, but the model has 5 classes");
}

}  // namespace
