#include "tests/pipeline/chain.h"

namespace {

class Swap : public ChainTest {
 protected:
  static pipeline_status_t SwapModel(const Pipeline &pipeline, const char *model,
                                     const std::string &path, const char *classes = nullptr) {
    const pipeline_swap_options_t options = {sizeof options, classes};
    return pipeline_swap_model(pipeline.get(), model, path.c_str(), &options, &error);
  }

  // Each answer must be wholly one version's.
  void ReplaceUnderTraffic(const Pipeline &pipeline, const std::function<void(int)> &replace,
                           double other) {
    std::atomic<bool> stopping{false};
    std::vector<std::thread> threads(6);
    for (std::thread &thread : threads) {
      thread = std::thread([&] {
        while (!stopping) {
          const double factor = Factor(pipeline);
          ASSERT_TRUE(factor == 30 || factor == other) << factor << ": " << error.message;
        }
      });
    }
    for (int turn = 0; turn < 6; turn++) {
      replace(turn);
      EXPECT_EQ(Factor(pipeline), turn % 2 ? 30 : other);
    }
    stopping = true;
    for (std::thread &thread : threads) thread.join();
  }
};

TEST_F(Swap, ChangesOneModelAndFreesTheOldBeforeItReturns) {
  const Pipeline pipeline = Load(kChainConfig);
  const uint64_t weights = PoolStats().weight_bytes;
  ASSERT_EQ(Factor(pipeline), 30);
  folder.Write("test.yaml", "no longer a config");
  folder.Write("2.onnx", Multiplier(11));
  ASSERT_OK(SwapModel(pipeline, "second", WriteModel(7)));
  EXPECT_EQ(PoolStats().weight_bytes, weights);
  EXPECT_EQ(Factor(pipeline), 70);
  ASSERT_OK(SwapModel(pipeline, "third", "3.onnx"));
  EXPECT_EQ(Factor(pipeline), 42);
  EXPECT_EQ(Account(pipeline, "first").runs, 3U);
}

TEST_F(Swap, AFailedOneLeavesTheOldVersionServingAndPinned) {
  SetBudget(12 * MIB);
  const Pipeline pipeline = Load(Replaced(kChainConfig, "3.onnx", "3.onnx, pinned: true"));
  const std::vector<float> wide(kWidth * 2300);
  const std::string large = OnnxWriter()
                                .Input("x")
                                .Weights("w", {kWidth, 2300}, wide)
                                .Node("MatMul", {"x", "w"}, "unused")
                                .Output("x")
                                .Output("unused")
                                .Bytes();
  const std::string heavy =
      OnnxWriter()
          .Input("x")
          .Weights("w", {kWidth, 1200}, {wide.begin(), wide.begin() + kWidth * 1200})
          .Node("MatMul", {"x", "w"}, "a")
          .Node("Gemm", {"a", "w"}, "y", {{"transB", {1}}})
          .Output("y")
          .Bytes();
  const std::tuple<const char *, std::string, const char *> cases[] = {
      {"fourth", WriteModel(7), "has no model 'fourth'"},
      {"second", "absent.onnx", "there is no 'absent.onnx'"},
      {"second", folder.Write("junk.onnx", "junk"), "not an ONNX model"},
      {"second", folder.Write("narrow.onnx", Multiplier(7, 64)), "its weights take 64 channels"},
      {"second", folder.Write("large.onnx", large), "several outputs"},
      {"second", folder.Write("heavy.onnx", heavy), "but the budget is 12 MiB"},
  };
  for (const auto &[model, path, message] : cases) {
    EXPECT_NE(SwapModel(pipeline, model, path), PIPELINE_OK) << path;
    EXPECT_CONTAINS(error.message, message);
    EXPECT_EQ(Factor(pipeline), 30);
    EXPECT_TRUE(Account(pipeline, "second").pinned);
  }
}

TEST_F(Swap, NoRequestFailsWithOrWithoutRoomForBothVersions) {
  const std::string paths[] = {WriteModel(7), WriteModel(3)};
  for (size_t budget : {64 * MIB, 12 * MIB}) {
    SetBudget(budget);
    const Pipeline pipeline = Load(Replaced(kChainConfig, "3.onnx", "3.onnx, pinned: true"));
    ReplaceUnderTraffic(
        pipeline, [&](int turn) { EXPECT_OK(SwapModel(pipeline, "second", paths[turn % 2])); }, 70);
    EXPECT_TRUE(Account(pipeline, "second").pinned);
    EXPECT_EQ(PoolStats().pinned_bytes, 4 * MIB);
  }
}

TEST_F(Swap, APinnedModelThatFillsTheBudgetCanBeReplaced) {
  const std::string paths[] = {WriteModel(7), WriteModel(30)};
  SetBudget(8 * MIB);
  const Pipeline pipeline = Load(R"({version: 1, inputs: {row: {type: float32, shape: [1, 1020]}},
    models: {only: {path: 30.onnx, pinned: true}}, steps: {a: {model: only, from: row}}, outputs: {row: a}})");
  ReplaceUnderTraffic(
      pipeline, [&](int turn) { EXPECT_OK(SwapModel(pipeline, "only", paths[turn % 2])); }, 7);
  EXPECT_LE(PoolStats().peak_held_bytes, 8 * MIB);
}

TEST_F(Swap, AReloadChangesSeveralModelsAtOnceAndKeepsTheRest) {
  WriteModel(7);
  WriteModel(11);
  const Pipeline pipeline = Load(kChainConfig);
  const std::string configs[] = {
      Replaced(Replaced(kChainConfig, "2.onnx", "7.onnx"), "5.onnx", "11.onnx"), kChainConfig};
  ReplaceUnderTraffic(
      pipeline,
      [&](int turn) {
        folder.Write("test.yaml", configs[turn % 2]);
        EXPECT_OK(pipeline_reload(pipeline.get(), nullptr, &error));
      },
      231);
  EXPECT_EQ(Account(pipeline, "second").loads, 1U);
  EXPECT_EQ(pipeline_reload(pipeline.get(), folder.Write("bad.yaml", "version: 1").c_str(), &error),
            PIPELINE_BAD_CONFIG);
  EXPECT_EQ(Factor(pipeline), 30);
}

using SwapLabels = ToyTest;

TEST_F(SwapLabels, ChangeWithTheirModelAndOnlyThen) {
  folder.Write("labels.txt", "red\ngreen\nblue");
  const Pipeline pipeline = Load(Replaced(kToyConfig, "[red, green, blue]", "labels.txt"));
  const auto colors = [&] { return Colors(Run(pipeline, {ThreePatches().Input()})); };
  folder.Write("labels.txt", "x\ny\nz");
  ASSERT_OK(pipeline_swap_model(pipeline.get(), "finder", "brightest.onnx", nullptr, &error));
  EXPECT_EQ(colors(), "rgb");
  ASSERT_OK(pipeline_swap_model(pipeline.get(), "painter", "mean.onnx", nullptr, &error));
  EXPECT_EQ(colors(), "xyz");
  const std::string given = folder.Write("given.txt", "k\nl");
  const pipeline_swap_options_t options = {sizeof options, given.c_str()};
  EXPECT_EQ(pipeline_swap_model(pipeline.get(), "painter", "mean.onnx", &options, &error),
            PIPELINE_BAD_CONFIG);
  folder.Write("given.txt", "k\nl\nm");
  EXPECT_EQ(pipeline_swap_model(pipeline.get(), "finder", "brightest.onnx", &options, &error),
            PIPELINE_BAD_INPUT);
  ASSERT_OK(pipeline_swap_model(pipeline.get(), "painter", "mean.onnx", &options, &error));
  EXPECT_EQ(colors(), "klm");
}

}  // namespace
