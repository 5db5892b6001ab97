// Several requests and pipelines on one device: batches, priorities and refusals.
#include <deque>

#include "tests/pipeline/held_lanes.h"

namespace {

class Sharing : public ServiceTest {
 protected:
  // One submitted request, whose row is all `value`.
  struct Call : Answer {
    std::vector<float> values;
  };

  Pipeline LoadDoubler(const std::string &batching, const std::string &more = "",
                       size_t threads = 0) {
    const std::string path = folder.Write("doubler.yaml", R"(version: 1
inputs: {row: {type: float32, shape: [1, 1020]}}
steps: {twice: {model: double, from: row}}
outputs: {row: twice}
models: {double: {path: 2.onnx, batching: )" + batching + "}}\n" +
                                                              more);
    const pipeline_options_t options = {sizeof options, TestDevice(), nullptr, 0,
                                        threads ? threads : 16};
    pipeline_t *pipeline = nullptr;
    EXPECT_OK(pipeline_load(path.c_str(), &options, &pipeline, &error));
    return Pipeline(pipeline);
  }

  Call &Send(const Pipeline &pipeline, float value,
             pipeline_priority_t priority = PIPELINE_PRIORITY_DEFAULT, double timeout = 0) {
    Call &call = calls.emplace_back();
    call.values.assign(kWidth, value);
    call.then = [this, value] {
      const std::lock_guard lock(mutex);
      order.push_back(value);
    };
    const pipeline_input_t input = TensorInput(call.values, shape);
    pipeline_request_t request = {sizeof request, &input, 1};
    request.priority = priority;
    request.timeout_seconds = timeout;
    sent = pipeline_submit(pipeline.get(), &request, Answer::Callback, static_cast<Answer *>(&call),
                           &call.id, &error);
    return call;
  }

  void ExpectAllDoubled() {
    for (Call &call : calls) ExpectRow(call, 2 * call.values[0]);
  }

  std::string Metrics(const Pipeline &pipeline) {
    pipeline_t *raw = pipeline.get();
    pipeline_result_t *report = nullptr;
    EXPECT_OK(pipeline_metrics(&raw, 1, &report, &error));
    return TextAt(Result(report), "");
  }

  std::deque<Call> calls;
  pipeline_status_t sent = PIPELINE_OK;
  std::mutex mutex;
  std::vector<float> order;
};

TEST_F(Sharing, RowsThatWaitForALaneGoInOneRunAndGetTheirOwnAnswers) {
  const Pipeline pipeline = LoadDoubler("true");
  HeldLanes held(COMMON_LANES);
  for (int i = 0; i < COMMON_LANES; i++) Send(pipeline, i);
  held.arrived.Await(COMMON_LANES);
  for (int i = 10; i < 19; i++) Send(pipeline, i);
  held.AwaitWaiting(9);
  held.opened.Add();
  ExpectAllDoubled();
  const pipeline_model_stats_t stats = Account(pipeline, "double");
  EXPECT_EQ(stats.rows, 13U);
  EXPECT_EQ(stats.batched_requests, 13U);
  EXPECT_LE(stats.runs, COMMON_LANES + 2U) << "two lanes may come free before either has gathered";
}

TEST_F(Sharing, WithoutBatchingEachRequestRunsAlone) {
  const Pipeline pipeline = LoadDoubler("false");
  HeldLanes held(COMMON_LANES);
  for (int i = 0; i < 12; i++) Send(pipeline, i);
  held.AwaitWaiting(12 - COMMON_LANES);
  held.opened.Add();
  ExpectAllDoubled();
  EXPECT_EQ(Account(pipeline, "double").runs, 12U);
}

TEST_F(Sharing, AWaitEndsWhenTheBatchIsFullAndPipelinesShareIt) {
  const std::string batching = "{max_rows: 6, wait_ms: 10000}";
  const Pipeline pipelines[] = {LoadDoubler(batching, "name: left"), LoadDoubler(batching)};
  ASSERT_OK(pipeline_trace_start(&error));
  for (int i = 0; i < 6; i++) Send(pipelines[i % 2], i);
  ExpectAllDoubled();
  pipeline_result_t *raw = nullptr;
  ASSERT_OK(pipeline_trace_stop(&raw, &error));
  const std::string trace = Json(Result(raw));
  const size_t start = trace.find("batch of 6 for requests ");
  ASSERT_NE(start, std::string::npos);
  const std::string name = trace.substr(start, trace.find('"', start) - start);
  for (const Call &call : calls) EXPECT_CONTAINS(name, " " + std::to_string(call.id));
  const std::string metrics = Metrics(pipelines[0]);
  for (const char *line : {R"(batch_requests_bucket{pipeline="left",model="double",le="4"} 0)",
                           R"(batch_requests_bucket{pipeline="left",model="double",le="8"} 1)",
                           R"(model_rows_total{pipeline="left",model="double"} 3)",
                           R"(model_cache_hits_total{pipeline="left",model="double"} 3)"}) {
    EXPECT_CONTAINS(metrics, line);
  }
  for (const char *line :
       {"device_seconds_total{pipeline=\"left\"} ", "queue_seconds_total{pipeline=\"left\"} "}) {
    EXPECT_GT(std::stod(metrics.substr(metrics.find(line) + strlen(line))), 0) << line;
  }
}

TEST_F(Sharing, AWaitEndsWithItsTimeOrLeavesSomeOfTheRequests) {
  EXPECT_EQ(Factor(LoadDoubler("{wait_ms: 1}")), 2);
  const Pipeline patient = LoadDoubler("{wait_ms: 10000}");
  ExpectRow(Send(patient, 1, PIPELINE_PRIORITY_DEFAULT, 2));
}

TEST_F(Sharing, OneThatIsCancelledLeavesTheBatchAlone) {
  const Pipeline pipeline = LoadDoubler("{max_rows: 3, wait_ms: 10000}");
  const HeldLanes none(0);
  Call &first = Send(pipeline, 1);
  Call &cancelled = Send(pipeline, 2);
  none.AwaitWaiting(2);
  pipeline_cancel(pipeline.get(), cancelled.id);
  EXPECT_EQ(cancelled.Await(), PIPELINE_CANCELLED);
  EXPECT_CONTAINS(cancelled.error.message, "while it waited for a lane");
  Call &third = Send(pipeline, 3);
  ExpectRow(Send(pipeline, 4), 8);
  ExpectRow(first, 2);
  ExpectRow(third, 6);
  EXPECT_EQ(Account(pipeline, "double").runs, 1U);
}

TEST_F(Sharing, AnAllocationThatFailsInABatchFailsOneRequestAtMost) {
  const Pipeline pipeline = LoadDoubler("{max_rows: 3, wait_ms: 20}");
  for (long successes = 0;; successes++) {
    ASSERT_OK(pipeline_pool_trim(TestDevice(), &error));
    calls.clear();
    int failures = 0;
    memory_fail_after(successes);
    for (int i = 0; i < 3; i++) {
      Send(pipeline, i);
      if (sent) calls.pop_back();
      failures += sent != PIPELINE_OK;
    }
    for (Call &call : calls) failures += call.Await() != PIPELINE_OK;
    const bool none_failed = memory_fail_after(-1) >= 0;
    ASSERT_LE(failures, !none_failed);
    for (Call &call : calls) {
      if (call.Await() != PIPELINE_OUT_OF_MEMORY) ExpectRow(call, 2 * call.values[0]);
    }
    if (none_failed) break;
  }
}

TEST_F(Sharing, ALightPipelineDoesNotWaitForTheLongRunsOfAnother) {
  const Pipeline heavy = LoadDoubler("false");
  const Pipeline light = Load(kChainConfig);
  HeldLanes held(COMMON_LANES);
  for (int i = 0; i < 8; i++) Send(heavy, i);
  held.AwaitWaiting(8 - COMMON_LANES);
  held.arrived.Await(COMMON_LANES);
  EXPECT_EQ(Factor(light), 30) << error.message;
  held.opened.Add();
  ExpectAllDoubled();
}

TEST_F(Sharing, RequestsThatComputeOnTheHostHoldNoLane) {
  const Pipeline gated = LoadGated(8, 8);
  Answer answers[8];
  for (Answer &answer : answers) ASSERT_OK(Submit(gated.get(), answer));
  arrived.Await(8);
  EXPECT_EQ(Factor(Load(kChainConfig)), 30);
  opened.Add();
  for (Answer &answer : answers) ExpectRow(answer);
}

TEST_F(Sharing, QueuedRequestsGoByPriorityAndAConfigSetsTheDefault) {
  const Pipeline pipeline = LoadDoubler("false", "priority: low", 1);
  HeldLanes held(1);
  Send(pipeline, 0);
  held.arrived.Await(1);
  Send(pipeline, 3);
  Send(pipeline, 2, PIPELINE_PRIORITY_NORMAL);
  Send(pipeline, 1, PIPELINE_PRIORITY_HIGH);
  held.opened.Add();
  ExpectAllDoubled();
  EXPECT_EQ(order, (std::vector<float>{0, 1, 2, 3}));
  int unknown = 4;
  pipeline_request_t request = Request();
  memcpy(&request.priority, &unknown, sizeof unknown);
  pipeline_result_t *result = nullptr;
  EXPECT_EQ(pipeline_run(pipeline.get(), &request, &result, &error), PIPELINE_BAD_INPUT);
}

TEST_F(Sharing, ARequestThatCannotMeetItsLimitIsRefusedAtOnceIfThatIsAskedFor) {
  for (const bool refuses : {false, true}) {
    const Pipeline pipeline = LoadDoubler("false", refuses ? "refuse_late: true" : "", 1);
    {
      HeldLanes slow(1);
      Call &first = Send(pipeline, 1);
      slow.arrived.Await(1);
      std::this_thread::sleep_for(std::chrono::milliseconds(100));
      slow.opened.Add();
      ExpectRow(first);
    }
    Call &hasty = Send(pipeline, 1, PIPELINE_PRIORITY_DEFAULT, 0.05);
    EXPECT_EQ(sent, refuses ? PIPELINE_TIMED_OUT : PIPELINE_OK);
    if (refuses) {
      EXPECT_CONTAINS(error.message, "was refused: with 0 ahead of it, it would take about");
    } else {
      hasty.Await();
    }
    ExpectRow(Send(pipeline, 1, PIPELINE_PRIORITY_DEFAULT, 3600));
  }
}

TEST_F(Sharing, IdleThreadsEndAndStartAgain) {
  const Pipeline pipeline = LoadDoubler("true");
  for (int round = 0; round < 2; round++) {
    for (int i = 0; i < 16; i++) Send(pipeline, i, PIPELINE_PRIORITY_DEFAULT, 3600);
    ExpectAllDoubled();
    EXPECT_TRUE(
        Eventually([] { return ThreadsNamed("tarn runner") + ThreadsNamed("tarn watcher") == 0; }));
  }
}

TEST_F(Sharing, ASessionSubmitsBatchesPinsAndCounts) {
  pipeline_session_options_t options = {sizeof options, TestDevice(), "tripler"};
  options.pinned = 1;
  options.batch_max_rows = 2;
  options.batch_wait_seconds = 10;
  options.quota_bytes = MIB;
  const std::string path = WriteModel(3);
  pipeline_session_t *raw = nullptr;
  EXPECT_EQ(pipeline_session_open(path.c_str(), &options, &raw, &error), PIPELINE_OVER_QUOTA);
  options.quota_bytes = 64 * MIB;
  ASSERT_OK(pipeline_session_open(path.c_str(), &options, &raw, &error));
  const Session session(raw);
  const pipeline_request_t request = Request();
  Answer answers[3];
  for (Answer &answer : answers) {
    ASSERT_OK(
        pipeline_session_submit(raw, &request, Answer::Callback, &answer, &answer.id, &error));
    if (&answer != answers) continue;
    EXPECT_EQ(pipeline_session_cancel(raw, answer.id), 1U);
    EXPECT_EQ(answer.Await(), PIPELINE_CANCELLED);
  }
  for (Answer *answer : {&answers[1], &answers[2]}) {
    ASSERT_EQ(answer->Await(), PIPELINE_OK) << answer->error.message;
    EXPECT_EQ(static_cast<const float *>(pipeline_result_tensor(answer->result.get(), 0)->data)[7],
              3);
  }
  pipeline_model_stats_t stats = {sizeof stats};
  ASSERT_OK(pipeline_session_account(raw, &stats, &error));
  EXPECT_EQ(stats.runs, 1U);
  EXPECT_TRUE(stats.pinned);
  EXPECT_EQ(PoolStats().pinned_bytes, 4 * MIB);
  pipeline_result_t *report = nullptr;
  ASSERT_OK(pipeline_metrics_with_sessions(nullptr, 0, &raw, 1, &report, &error));
  EXPECT_CONTAINS(TextAt(Result(report), ""),
                  R"(tarn_requests_total{pipeline="tripler",status="ok"} 2)");
}

}  // namespace
