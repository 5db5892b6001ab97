// What one request may choose: settings and outputs.
#include <thread>

#include "tests/pipeline/toy.h"

namespace {

using RequestOptions = ToyTest;

TEST_F(RequestOptions, AnOverrideHoldsForItsRequestAlone) {
  const Pipeline pipeline = Load(kToyConfig);
  const Picture picture = ThreePatches();
  const std::pair<Choices, const char *> cases[] = {
      {{{{"patch_in.width", "9"}, {"patch_in.width_step", "null"}}}, "rgb"},
      {{{{"boxes.max_boxes", "1"}}}, "g"},
      {{{{"patch_in.channels", "bgr"}, {"boxes.max_boxes", "2"}}}, "bg"},
      {{{{"patch_in.mean", "[200, 0, 255]"}, {"patch_in.range", "255"}}}, "rgg"}};
  std::vector<std::thread> threads;
  threads.reserve(6);
  for (int i = 0; i < 6; i++) {
    threads.emplace_back([&, i] {
      for (int turn = 0; turn < 10; turn++) {
        const auto &[choices, colors] = cases[(i + turn) % 4];
        EXPECT_EQ(Colors(Run(pipeline, {picture.Input()}, choices)), colors);
      }
    });
  }
  for (std::thread &thread : threads) thread.join();
}

TEST_F(RequestOptions, AnOverrideIsCheckedAsTheConfigIs) {
  const Pipeline pipeline = Load(kToyConfig);
  const std::string huge(70000, '1');
  const char *const cases[][3] = {
      {"boxes.threshold", "2",
       "override 'boxes.threshold':1:1: 'threshold' must be a number from 0 to 1"},
      {"boxes.treshold", "1", "step 'boxes' has no setting 'treshold'; did you mean 'threshold'?"},
      {"boxs.threshold", "1", "names no step; did you mean 'boxes'?"},
      {"threshold", "1", "needs a name of the form STEP.SETTING"},
      {"boxes.threshold", nullptr, "and a value"},
      {"boxes.threshold", "", "needs a value"},
      {"boxes.threshold", huge.c_str(), "at most 64 KiB"},
      {"boxes.threshold", "[", "not valid YAML"},
      {"patch_in.min_side", "9", "'min_side' applies only without 'height'"},
      {"patch_in.width", "9", "'width_step' applies only with 'height' and without 'width'"},
      {"patch_in.layout", "nhwc", "'patch_in.layout' cannot change for one request"},
      {"color.labels", "[a, b, c]", "'color.labels' cannot change for one request"},
      {"color.from", "map", "'color.from' cannot change for one request"}};
  for (const auto &[name, value, message] : cases) {
    EXPECT_CONTAINS(Json(Run(pipeline, {ThreePatches().Input()}, {{{name, value}}})), message);
    EXPECT_EQ(error.status, PIPELINE_BAD_INPUT) << message;
  }
  EXPECT_CONTAINS(Json(Run(pipeline, {ThreePatches().Input()},
                           {{{"boxes.unclip", "1"}, {"boxes.unclip", "2"}}})),
                  "is given twice");
}

TEST_F(RequestOptions, WhatNoWantedOutputNeedsDoesNotRun) {
  const Pipeline pipeline =
      Load(Replaced(Extended("", "{labels: color.label, scores: boxes.score, own: given.index}"),
                    "page: image", "page: image, given: boxes"));
  const Picture picture = ThreePatches();
  const Result scores = Run(pipeline, {picture.Input("page")}, {{}, {"scores"}});
  EXPECT_EQ(pipeline_result_count(pipeline_result_outputs(scores.get())), 1U) << error.message;
  EXPECT_EQ(NumbersAt(scores, "scores").size(), 3U);
  EXPECT_EQ(Json(Run(pipeline, {TensorInput({0, 0, 1, 1}, {1, 4}, "given")}, {{}, {"own"}})),
            R"({"own": [0.0]})");
  EXPECT_EQ(Account(pipeline, "finder").runs, 1U);
  EXPECT_EQ(Account(pipeline, "painter").runs, 0U);
  EXPECT_EQ(Json(Run(pipeline, {picture.Input("page")}, {{}, {"labels"}})),
            R"({"labels": ["red", "green", "blue"]})");
  EXPECT_EQ(Json(Run(pipeline, {picture.Input("page")})), "the request lacks input 'given'");
  EXPECT_CONTAINS(Json(Run(pipeline, {}, {{}, {"label"}})), "did you mean 'labels'?");
  EXPECT_EQ(error.status, PIPELINE_BAD_INPUT);
}

TEST_F(RequestOptions, PixelsMayStayOnTheDevice) {
  const Pipeline pipeline = Load(
      Extended("  small: {op: to_pixels, from: patch, height: 2, width: 3}", "{crops: small}"));
  const Picture picture = ThreePatches();
  const Result kept = Run(pipeline, {picture.Input()}, {{}, {}, PIPELINE_MEMORY_DEVICE});
  const pipeline_tensor_t *green =
      pipeline_result_tensor(kept.get(), NumberAt(kept, "crops/1/tensor"));
  ASSERT_TRUE(green) << error.message;
  EXPECT_EQ(green->memory, PIPELINE_MEMORY_DEVICE);
  const pipeline_input_t again = {
      sizeof again, nullptr, PIPELINE_INPUT_PIXELS, green->memory, green->data, green->bytes, 3, 2};
  EXPECT_EQ(Colors(Run(Load(Replaced(kToyConfig, "unclip: 0", "unclip: 0, min_size: 0")), {again})),
            "g");
}

TEST_F(RequestOptions, ARequestFromAnOlderHeaderHasNone) {
  const Pipeline pipeline = Load(kToyConfig);
  const Picture picture = ThreePatches();
  const pipeline_input_t input = picture.Input();
  pipeline_request_t request = {offsetof(pipeline_request_t, overrides), &input, 1};
  request.override_count = request.output_count = 7;
  pipeline_result_t *result = nullptr;
  EXPECT_OK(pipeline_run(pipeline.get(), &request, &result, &error));
  EXPECT_EQ(Colors(Result(result)), "rgb");
}

}  // namespace
