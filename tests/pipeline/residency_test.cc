#include "tests/pipeline/chain.h"

namespace {

using Residency = ChainTest;

// One model's weights, with scratch and edges. cuBLASLt's workspace fits in the scratch's granule.
constexpr size_t kRoomForOne = 8 * MIB;

TEST_F(Residency, ModelsThatDoNotFitTogetherTakeTurnsThroughTheHost) {
  SetBudget(kRoomForOne);
  const Pipeline pipeline = Load(kChainConfig);
  for (int turn = 0; turn < 3; turn++) ASSERT_EQ(Factor(pipeline), 30) << error.message;
  const pipeline_model_stats_t before = Account(pipeline, "second");
  ASSERT_EQ(Factor(pipeline), 30);
  const pipeline_model_stats_t after = Account(pipeline, "second");
  EXPECT_EQ(after.loads, before.loads + 1);
  EXPECT_EQ(after.evictions, before.evictions + 1);
  EXPECT_EQ(after.file_loads, 1U);
  EXPECT_EQ(after.graphs_built, before.graphs_built);
  EXPECT_EQ(after.host_bytes, after.weight_bytes);
  EXPECT_FALSE(after.resident);
  EXPECT_LE(PoolStats().peak_held_bytes, kRoomForOne);
  EXPECT_TRUE(Eventually([&] { return PoolStats().host_pinned_bytes == 3 * after.weight_bytes; }));
}

TEST_F(Residency, AModelThatWasNeverEvictedHasNoHostCopy) {
  const Pipeline pipeline = Load(kChainConfig);
  ASSERT_EQ(Factor(pipeline), 30);
  EXPECT_EQ(PoolStats().host_bytes, 0U);
}

TEST_F(Residency, TheNextModelComesInWhileThisOneComputes) {
  SetBudget(kRoomForOne + 4 * MIB);
  const Pipeline pipeline = Load(kChainConfig);
  ASSERT_EQ(Factor(pipeline), 30);
  ASSERT_TRUE(Eventually([] { return PoolStats().host_pinned_bytes == PoolStats().host_bytes; }));
  const uint64_t before = Account(pipeline, "third").prefetches;
  ASSERT_EQ(Factor(pipeline), 30);
  EXPECT_EQ(Account(pipeline, "third").prefetches, before + 1);
}

TEST_F(Residency, PastTheHostBudgetWeightsComeFromTheOpenFile) {
  Configure({0, kRoomForOne, 5 * MIB});
  const Pipeline pipeline = Load(kChainConfig);
  const std::filesystem::path newer = WriteModel(7);
  std::filesystem::rename(newer, newer.parent_path() / "3.onnx");
  EXPECT_EQ(Factor(pipeline), 30) << error.message;
  EXPECT_GT(Account(pipeline, "second").file_loads, 1U);
  EXPECT_LE(PoolStats().host_bytes, 5 * MIB);
}

TEST_F(Residency, StaleHostCopiesMakeWayForModelsInUse) {
  Configure({0, kRoomForOne, 13 * MIB});
  const Pipeline stale = Load(kChainConfig);
  ASSERT_EQ(Factor(stale), 30);
  for (const int factor : {4, 6, 7}) WriteModel(factor);
  const Pipeline busy =
      Load(Replaced(Replaced(Replaced(kChainConfig, "2.onnx", "4.onnx"), "3.onnx", "6.onnx"),
                    "5.onnx", "7.onnx"));
  for (int turn = 0; turn < 3; turn++) ASSERT_EQ(Factor(busy), 168);
  const uint64_t before = Account(busy, "second").file_loads;
  for (int turn = 0; turn < 3; turn++) ASSERT_EQ(Factor(busy), 168);
  EXPECT_EQ(Account(busy, "second").file_loads, before);
  EXPECT_EQ(Account(stale, "second").host_bytes, 0U);
}

TEST_F(Residency, PlansAreCountedAndTrimmed) {
  const Pipeline pipeline = Load(kChainConfig);
  ASSERT_EQ(Factor(pipeline), 30);
  EXPECT_GT(Account(pipeline, "first").plan_bytes, 0U);
  EXPECT_EQ(PoolStats().host_plan_bytes, 3 * Account(pipeline, "first").plan_bytes);
  ASSERT_OK(pipeline_pool_trim(TestDevice(), &error));
  EXPECT_EQ(PoolStats().host_plan_bytes, 0U);
  EXPECT_EQ(Factor(pipeline), 30);
}

TEST_F(Residency, AFileOverwrittenInPlaceIsCaughtByItsHashAndAReloadMendsIt) {
  SetBudget(kRoomForOne);
  const Pipeline pipeline = Load(kChainConfig);
  folder.Write("3.onnx", Multiplier(7));
  EXPECT_EQ(Factor(pipeline), 30);
  ASSERT_OK(pipeline_pool_trim(TestDevice(), &error));
  EXPECT_EQ(Factor(pipeline), 0);
  EXPECT_CONTAINS(error.message, "3.onnx: it was overwritten after it was loaded");
  ASSERT_OK(pipeline_reload(pipeline.get(), nullptr, &error));
  EXPECT_EQ(Factor(pipeline), 70);
}

TEST_F(Residency, PinnedWeightsStayAndCountAgainstWhatCanEverFit) {
  const std::string yaml = Replaced(kChainConfig, "2.onnx", "2.onnx, pinned: true");
  SetBudget(kRoomForOne + 4 * MIB);
  Pipeline pipeline = Load(yaml);
  for (int turn = 0; turn < 2; turn++) EXPECT_EQ(Factor(pipeline), 30);
  EXPECT_EQ(Account(pipeline, "first").evictions, 0U);
  SetBudget(kRoomForOne);
  EXPECT_EQ(Factor(pipeline), 0);
  EXPECT_CONTAINS(error.message, "running model 'second' needs 12 MiB in all");
  EXPECT_CONTAINS(error.message, "4 MiB that is pinned), but the budget is 8 MiB; held by");
  const pipeline_pool_options_t too_small = {sizeof too_small, 2 * MIB};
  EXPECT_EQ(pipeline_pool_configure(TestDevice(), &too_small, &error), PIPELINE_OVER_BUDGET);
  pipeline.reset();
  SetBudget(6 * MIB);
  EXPECT_FALSE(Load(yaml));
  EXPECT_CONTAINS(error.message, "needs 8 MiB for weights alone");
}

TEST_F(Residency, ASharedModelIsChargedOnceAndPinnedWhileAnyUserPinsIt) {
  const Pipeline plain = Load(kChainConfig);
  const uint64_t weights = PoolStats().weight_bytes;
  Pipeline pinning = Load(
      Replaced(Replaced(kChainConfig, "first: {path: 2.onnx", "other: {path: 2.onnx, pinned: true"),
               "model: first", "model: other"));
  EXPECT_EQ(PoolStats().weight_bytes, weights);
  EXPECT_TRUE(Account(plain, "first").pinned);
  EXPECT_CONTAINS(pipeline_result_json(Accounts(plain).get()), R"("users": ["other", "first"])");
  pinning.reset();
  EXPECT_FALSE(Account(plain, "first").pinned);
}

TEST_F(Residency, ALazyModelTakesNothingUntilItRuns) {
  const Pipeline pipeline = Load(Replaced(kChainConfig, "3.onnx", "3.onnx, lazy: true"));
  EXPECT_EQ(Account(pipeline, "second").loads, 0U);
  EXPECT_EQ(PoolStats().weight_bytes, 2 * Account(pipeline, "first").weight_bytes);
  EXPECT_EQ(Factor(pipeline), 30);
  EXPECT_TRUE(Account(pipeline, "second").resident);
}

TEST_F(Residency, AnIdleTimeoutGivesBackAllButWhatIsPinned) {
  const Pipeline pipeline = Load(Replaced(kChainConfig, "2.onnx", "2.onnx, pinned: true"));
  Configure({0, 0, 0, 0.02});
  for (int turn = 0; turn < 2; turn++) {
    ASSERT_EQ(Factor(pipeline), 30);
    EXPECT_TRUE(Eventually([] { return PoolStats().held_bytes == 4 * MIB; }));
  }
}

TEST_F(Residency, ThreadsAndTrimsUnderRoomForOneAllFinishRight) {
  Configure({0, kRoomForOne + 2 * MIB, 0, 0.002});
  const Pipeline pipeline = Load(kChainConfig);
  std::vector<std::thread> threads(8);
  for (std::thread &thread : threads) {
    thread = std::thread([&] {
      for (int turn = 0; turn < 12; turn++) ASSERT_EQ(Factor(pipeline), 30) << error.message;
      pipeline_pool_trim(TestDevice(), nullptr);
    });
  }
  for (std::thread &thread : threads) thread.join();
  EXPECT_LE(PoolStats().peak_held_bytes, kRoomForOne + 2 * MIB);
}

TEST_F(Residency, DeviceOutputsHoldOnlyThemselvesAndCountAsPinned) {
  Pipeline pipeline = Load(kChainConfig);
  const std::vector<float> ones(kWidth, 1);
  const std::vector<int64_t> shape = {1, kWidth};
  pipeline_input_t input = TensorInput(ones, shape);
  const pipeline_request_t request = {sizeof request, &input, 1, PIPELINE_MEMORY_DEVICE};
  pipeline_result_t *raw = nullptr;
  ASSERT_OK(pipeline_run(pipeline.get(), &request, &raw, &error));
  const Result result(raw);
  EXPECT_STREQ(pipeline_result_json(raw), R"({"row": {"tensor": 0}})");
  EXPECT_EQ(PoolStats().edge_bytes, 4096U);
  input.memory = PIPELINE_MEMORY_DEVICE;
  input.data = pipeline_result_tensor(raw, 0)->data;
  EXPECT_EQ(NumberAt(Run(pipeline, {input}), "row/0/5"), 900);
  SetBudget(kRoomForOne);
  EXPECT_EQ(Factor(pipeline), 0);
  EXPECT_CONTAINS(error.message, "2 MiB that is pinned");
  pipeline.reset();
  EXPECT_EQ(pipeline_shutdown(nullptr, &error), PIPELINE_BUSY);
}

TEST_F(Residency, AModelThatIsListedSeveralTimesIsPinnedOnce) {
  SetBudget(10 * MIB);
  const Pipeline pipeline = Load(Replaced(
      kChainConfig, "  second:",
      "  twin: {path: 2.onnx, pinned: true}\n  triplet: {path: 2.onnx, pinned: true}\n  second:"));
  ASSERT_TRUE(pipeline) << error.message;
  EXPECT_EQ(PoolStats().pinned_bytes, 4 * MIB);
}

}  // namespace
