#include "tests/pipeline/failing_graphs.h"
#include "tests/pipeline/faulty_device.h"
#include "tests/pipeline/service.h"

extern "C" {
#include "base/log.h"
}

namespace {

class Log : public ServiceTest {
 protected:
  ~Log() override {
    pipeline_set_log(PIPELINE_LOG_DEBUG, nullptr, nullptr);
  }

  void Listen(pipeline_log_level_t least) {
    pipeline_set_log(least, Hear, this);
  }

  // The lines since the last time, each after its level's initial.
  std::string Heard() {
    const std::lock_guard lock(mutex_);
    return std::exchange(heard_, "");
  }

  std::function<void()> on_message;

 private:
  static void Hear(pipeline_log_level_t level, const char *message, void *context) {
    auto *self = static_cast<Log *>(context);
    if (self->on_message) self->on_message();
    const std::lock_guard lock(self->mutex_);
    self->heard_ += std::string(1, "DIWE"[level]) + " " + message + "\n";
  }

  std::mutex mutex_;
  std::string heard_;
};

TEST_F(Log, TellsOfLoadsSwapsAndReloadsBeforeTheyReturn) {
  Listen(PIPELINE_LOG_INFO);
  const std::string path = folder.Write("chain.yaml", kChainConfig);
  const Pipeline pipeline = LoadFile(path);
  std::string heard = Heard();
  EXPECT_CONTAINS(heard, "I model 'third': loaded /");
  EXPECT_CONTAINS(heard, "I loading " + path + " took ");
  ASSERT_EQ(Factor(pipeline), 30);
  EXPECT_EQ(Heard(), "");
  ASSERT_OK(pipeline_swap_model(pipeline.get(), "first", "3.onnx", nullptr, &error));
  heard = Heard();
  EXPECT_CONTAINS(heard, "I model 'first': shares the loaded /");
  EXPECT_CONTAINS(heard, "I chain.yaml: swapping model 'first' for 3.onnx took ");
  pipeline_reload(pipeline.get(), "no\n\xff.yaml", nullptr);
  heard = Heard();
  EXPECT_CONTAINS(heard, "E chain.yaml: reloading no\\x0a\\xff.yaml failed (bad config): ");
  EXPECT_CONTAINS(heard, "No such file");
  EXPECT_EQ(std::count(heard.begin(), heard.end(), '\n'), 1);
}

TEST_F(Log, TellsOfFailedRequestsByTheirIds) {
  const Pipeline pipeline = LoadGated();
  const Session session = Open(Multiplier(3));
  opened.Add();
  Listen(PIPELINE_LOG_INFO);
  Answer late;
  ASSERT_OK(Submit(pipeline.get(), late, 1e-9));
  EXPECT_EQ(late.Await(), PIPELINE_TIMED_OUT);
  EXPECT_EQ(Heard(), "W gated.yaml: request " + std::to_string(late.id) +
                         " failed (timed out): " + late.error.message + "\n");
  EXPECT_FALSE(Run(session, {}));
  EXPECT_CONTAINS(Heard(), "request " + std::to_string(late.id + 1) + " failed (bad input): ");
  const Result result = Run(pipeline, {row});
  const pipeline_value_t *details = pipeline_result_details(result.get());
  EXPECT_EQ(pipeline_result_number(pipeline_result_field(details, "request")), late.id + 2);
  Listen(PIPELINE_LOG_WARNING);
  EXPECT_FALSE(Run(pipeline, {}));
  EXPECT_EQ(Heard(), "");
}

TEST_F(Log, TheFunctionMayUseWhatIsBeingEvictedOrReplaced) {
  SetBudget(8 * MIB);
  const Pipeline pipeline = Load(kChainConfig);
  std::atomic<bool> once{false};
  on_message = [&] {
    if (once.exchange(true)) return;
    EXPECT_EQ(Factor(pipeline), 30);
    EXPECT_OK(pipeline_reload(pipeline.get(), nullptr, &error));
  };
  Listen(PIPELINE_LOG_DEBUG);
  EXPECT_EQ(Factor(pipeline), 30);
  pipeline_set_log(PIPELINE_LOG_DEBUG, nullptr, nullptr);
  const std::string heard = Heard();
  EXPECT_CONTAINS(heard, "D model 'second': evicted from ");
  EXPECT_CONTAINS(heard, "D model 'second': swapped in to ");
}

TEST_F(Log, TellsOfALostDeviceOnceAndOfMemoryThatIsRefused) {
  FaultyDevice device;
  const Pipeline pipeline = Load(kChainConfig);
  ASSERT_OK(pipeline_pool_trim(TestDevice(), &error));
  Listen(PIPELINE_LOG_WARNING);
  device.capacity = 12 * MIB;
  EXPECT_EQ(Factor(pipeline), 30);
  device.capacity = SIZE_MAX;
  device.lost = true;
  EXPECT_EQ(Factor(pipeline), 0);
  const std::string cause = error.message;
  EXPECT_EQ(Factor(pipeline), 0);
  pipeline_set_log(PIPELINE_LOG_DEBUG, nullptr, nullptr);
  const std::string heard = Heard();
  EXPECT_CONTAINS(heard, " refused memory while the pool held 12 MiB of its budget");
  EXPECT_CONTAINS(heard, "failed (device lost): " + cause);
  EXPECT_CONTAINS(heard, "E " + cause);
  EXPECT_EQ(heard.find("E " + cause), heard.rfind("E " + cause));

  pipeline_t *list[] = {pipeline.get()};
  pipeline_result_t *metrics = nullptr;
  ASSERT_OK(pipeline_metrics(list, 1, &metrics, &error));
  const std::string text = TextAt(Result(metrics), "");
  EXPECT_EQ(text[text.find("} ", text.find("\ntarn_device_up{")) + 2], '0');
}

TEST_F(Log, TellsOnceOfACaptureThatFails) {
  const FailingGraphs graphs;
  Listen(PIPELINE_LOG_WARNING);
  const Session session = Open(Multiplier(3));
  for (int turn = 0; turn < 4; turn++) EXPECT_TRUE(Run(session, {row}));
  const std::string heard = Heard();
  EXPECT_CONTAINS(heard, "': a CUDA graph could not be captured");
  EXPECT_EQ(std::count(heard.begin(), heard.end(), '\n'), 1);
}

TEST_F(Log, CountsWhatDoesNotFitInItsQueue) {
  Listen(PIPELINE_LOG_DEBUG);
  for (int i = 0; i < LOG_QUEUE_LIMIT + 3; i++) log_note(PIPELINE_LOG_INFO, "%d", i);
  log_deliver();
  std::string expected;
  for (int i = 0; i < LOG_QUEUE_LIMIT; i++) expected += "I " + std::to_string(i) + "\n";
  EXPECT_EQ(Heard(), expected + "W the log fell behind, and lost 3 messages\n");
}

TEST_F(Log, ReplacingTheFunctionWaitsForItsCallsButNotForItself) {
  Count entered;
  Count replacing;
  std::atomic<bool> left{false};
  on_message = [&] {
    entered.Add();
    replacing.Await(1);
    pipeline_set_log(PIPELINE_LOG_DEBUG, nullptr, nullptr);
    left = true;
  };
  Listen(PIPELINE_LOG_ERROR);
  std::thread failing([&] { EXPECT_FALSE(LoadFile("absent.yaml")); });
  entered.Await(1);
  replacing.Add();
  pipeline_set_log(PIPELINE_LOG_DEBUG, nullptr, nullptr);
  EXPECT_TRUE(left);
  failing.join();
}

}  // namespace
