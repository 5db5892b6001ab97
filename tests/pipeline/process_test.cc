// Forking and exiting. Tests that need a fresh process run again in one, as death tests.
#include <sys/wait.h>
#include <unistd.h>

#include "tests/pipeline/service.h"

namespace {

class Process : public ServiceTest {
 protected:
  Process() {
    GTEST_FLAG_SET(death_test_style, "threadsafe");
  }

  template <typename Work>
  static int StatusOfChild(Work work) {
    fflush(nullptr);
    const pid_t child = fork();
    if (child == 0) {
      work();
      fflush(nullptr);
      _exit(HasFailure());
    }
    int status = -1;
    waitpid(child, &status, 0);
    return status;
  }

  // Exiting destroys nothing on the stack.
  [[noreturn]] void Exit() {
    folder.~Folder();
    exit(HasFailure());
  }

  void ForkFirst() {
    opened.Add();
    const auto work = [&] { EXPECT_EQ(Factor(LoadGated()), 2); };
    EXPECT_EQ(StatusOfChild(work), 0);
    work();
    EXPECT_OK(pipeline_shutdown(nullptr, &error));
    setenv("TARN_TEST_DEVICE", "cpu", 1);
    EXPECT_EQ(StatusOfChild(work), 0);
    Exit();
  }

  // Each callback submits again, so every runner is busy until the end. Products of two computed
  // tensors go to OpenBLAS or cuBLASLt, which an exit unloads.
  pipeline_t *StartTraffic() {
    static const std::vector<float> values(size_t{256} * 256, 1);
    static const std::vector<int64_t> square = {256, 256};
    static const pipeline_input_t input = TensorInput(values, square);
    static const pipeline_request_t request = {sizeof request, &input, 1, PIPELINE_MEMORY_DEVICE};
    static Count answered;
    static pipeline_callback_t *const again = [](pipeline_result_t *result,
                                                 const pipeline_error_t *failure, void *pipeline) {
      if (failure && failure->status != PIPELINE_CANCELLED) abort();
      pipeline_result_release(result);
      if (!pipeline_submit(static_cast<pipeline_t *>(pipeline), &request, again, pipeline, nullptr,
                           nullptr)) {
        answered.Add();
      }
    };
    folder.Write("square.onnx",
                 OnnxWriter().Input("x").Node("MatMul", {"x", "x"}, "y").Output("y").Bytes());
    pipeline_t *pipeline = Load(R"({version: 1, inputs: {x: {type: float32, shape: [256, 256]}},
      models: {square: square.onnx}, steps: {y: {model: square, from: x}}, outputs: {y: y}})")
                               .release();
    Configure({0, 0, 0, 0.001});
    for (int i = 0; i < 16; i++) again(nullptr, nullptr, pipeline);
    answered.Await(40);
    return pipeline;
  }

  void ExitAndReleaseThen() {
    static pipeline_t *pipeline;
    atexit([] {
      pipeline_release(pipeline);
      if (pipeline_shutdown(nullptr, nullptr)) abort();
    });
    pipeline = StartTraffic();
    Exit();
  }

  void ExitFromACallback() {
    Answer answer;
    answer.then = [&] { Exit(); };
    StartTraffic();
    opened.Add();
    EXPECT_OK(Submit(LoadGated().release(), answer));
    answer.Await();
  }
};

TEST_F(Process, AForkBeforeFirstUseOrAfterAShutdownWorks) {
  EXPECT_EXIT(ForkFirst(), testing::ExitedWithCode(0), "");
}

TEST_F(Process, AChildForkedAfterItIsRefusedAndTheParentGoesOn) {
  Pipeline pipeline = LoadGated(4, 2);
  Session session = Open(Multiplier(3));
  Result kept = Run(Load(kChainConfig), {row}, {{}, {}, PIPELINE_MEMORY_DEVICE});
  Answer answers[4];
  for (Answer &answer : answers) ASSERT_OK(Submit(pipeline.get(), answer));
  arrived.Await(2);
  const auto in_child = [&] {
    Answer refused;
    pipeline_pool_stats_t stats = {sizeof stats};
    EXPECT_EQ(RunWithin(pipeline, 0), PIPELINE_UNSUPPORTED);
    EXPECT_CONTAINS(error.message, "forked from one that had used Tarn; fork before the first use");
    EXPECT_EQ(Submit(pipeline.get(), refused), PIPELINE_UNSUPPORTED);
    EXPECT_EQ(pipeline_cancel(pipeline.get(), PIPELINE_ALL_REQUESTS), 0U);
    EXPECT_EQ(pipeline_reload(pipeline.get(), nullptr, &error), PIPELINE_UNSUPPORTED);
    EXPECT_EQ(pipeline_pool_stats(TestDevice(), &stats, &error), PIPELINE_UNSUPPORTED);
    EXPECT_EQ(pipeline_shutdown(nullptr, &error), PIPELINE_UNSUPPORTED);
    pipeline_result_t *report = nullptr;
    EXPECT_EQ(pipeline_describe(pipeline.get(), &report, &error), PIPELINE_UNSUPPORTED);
    EXPECT_EQ(pipeline_accounts(pipeline.get(), &report, &error), PIPELINE_UNSUPPORTED);
    EXPECT_CONTAINS(Json(Run(session, {row})), "forked");
    EXPECT_FALSE(Load(kChainConfig));
    EXPECT_CONTAINS(error.message, "forked");
    kept.reset();
    session.reset();
    pipeline.reset();
  };
  EXPECT_EQ(StatusOfChild(in_child), 0);
  opened.Add();
  for (Answer &answer : answers) ExpectRow(answer);
  EXPECT_EQ(Factor(pipeline), 2);
}

TEST_F(Process, ExitsWithRequestsInFlight) {
  EXPECT_EXIT((StartTraffic(), Exit()), testing::ExitedWithCode(0), "");
}

TEST_F(Process, ReleasesAndShutsDownFromAtexit) {
  EXPECT_EXIT(ExitAndReleaseThen(), testing::ExitedWithCode(0), "");
}

TEST_F(Process, ExitsFromACallback) {
  EXPECT_EXIT(ExitFromACallback(), testing::ExitedWithCode(0), "");
}

}  // namespace
