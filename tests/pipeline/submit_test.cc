#include <list>

#include "tests/pipeline/held_lanes.h"

namespace {

using Submitting = ServiceTest;
using Deadlines = ServiceTest;

TEST_F(Submitting, AnswersEachRequestOnceAndABadOneFailsNoOther) {
  Pipeline pipeline = Load(kChainConfig);
  std::vector<Answer> answers(60);
  std::list<std::vector<float>> rows;
  for (size_t i = 0; i < answers.size(); i++) {
    const std::vector<int64_t> own_shape = {1, i % 5 ? kWidth : 7};
    const std::string name = "row";
    const pipeline_input_t input =
        TensorInput(rows.emplace_back(own_shape[1], i), own_shape, name.c_str());
    const pipeline_request_t request = {sizeof request, &input, 1};
    ASSERT_OK(
        pipeline_submit(pipeline.get(), &request, Answer::Callback, &answers[i], nullptr, &error));
  }
  pipeline.reset();
  for (size_t i = 0; i < answers.size(); i++) {
    ASSERT_EQ(answers[i].calls.Now(), 1) << "a release waits for the callbacks";
    if (i % 5) {
      ExpectRow(answers[i], 30.0 * static_cast<double>(i));
    } else {
      EXPECT_EQ(answers[i].Await(), PIPELINE_BAD_INPUT);
      EXPECT_CONTAINS(answers[i].error.message, "must be 1x1020, not 1x7");
    }
  }
}

TEST_F(Submitting, CopiesAllOfTheRequestButItsData) {
  const Pipeline pipeline = LoadGated(1, 1);
  Answer first;
  Answer second;
  ASSERT_OK(Submit(pipeline.get(), first));
  std::string texts[] = {"row", "twice.batch", "1", "row"};
  std::vector<int64_t> own_shape = shape;
  pipeline_input_t input = TensorInput(ones, own_shape, texts[0].c_str());
  pipeline_override_t setting = {sizeof setting, texts[1].c_str(), texts[2].c_str()};
  const char *wanted = texts[3].c_str();
  pipeline_request_t request = {
      sizeof request, &input, 1, PIPELINE_MEMORY_HOST, 0, nullptr, &setting, 1, &wanted, 1};
  ASSERT_OK(pipeline_submit(pipeline.get(), &request, Answer::Callback, &second, nullptr, &error));
  for (std::string &text : texts) text[0] = '?';
  own_shape[1] = 3;
  input = {};
  setting = {};
  wanted = nullptr;
  request = {};
  opened.Add();
  ExpectRow(first);
  ExpectRow(second);
  EXPECT_EQ(pipeline_result_count(At(second.result, "")), 1U);
}

TEST_F(Submitting, AFullQueueIsBusyAndARefusalHasNoCallback) {
  Pipeline pipeline = LoadGated(3, 2);
  Answer answers[5];
  Answer refused;
  for (Answer &answer : answers) ASSERT_OK(Submit(pipeline.get(), answer));
  EXPECT_EQ(Submit(pipeline.get(), refused), PIPELINE_BUSY);
  EXPECT_STREQ(error.message, "the queue is full: 3 requests are waiting");
  EXPECT_EQ(Submit(pipeline.get(), refused, NAN), PIPELINE_BAD_INPUT);
  EXPECT_EQ(Submit(nullptr, refused), PIPELINE_BAD_INPUT);
  EXPECT_EQ(refused.id, 0U);
  arrived.Await(2);
  EXPECT_EQ(ThreadsNamed("tarn runner"), 2);
  opened.Add();
  for (Answer &answer : answers) ExpectRow(answer);
  Answer later;
  ASSERT_OK(Submit(pipeline.get(), later));
  pipeline.reset();
  ExpectRow(later);
  EXPECT_EQ(refused.calls.Now(), 0);
  EXPECT_TRUE(
      Eventually([] { return ThreadsNamed("tarn runner") + ThreadsNamed("tarn watcher") == 0; }));
}

TEST_F(Submitting, ATrickleOfRequestsDoesNotKeepABurstsRunners) {
  Pipeline pipeline = LoadGated(0, 8);
  Answer burst[8];
  for (Answer &answer : burst) ASSERT_OK(Submit(pipeline.get(), answer));
  ASSERT_TRUE(Eventually([] { return ThreadsNamed("tarn runner") == 8; }));
  opened.Add();
  for (Answer &answer : burst) ExpectRow(answer);
  std::list<Answer> trickle;
  EXPECT_TRUE(Eventually([&] {
    EXPECT_OK(Submit(pipeline.get(), trickle.emplace_back()));
    ExpectRow(trickle.back());
    return ThreadsNamed("tarn runner") <= 3;
  }));
  pipeline.reset();
}

TEST_F(Submitting, ACallbackMaySubmitRunAndReload) {
  const Pipeline pipeline = LoadGated(1, 1);
  opened.Add();
  Answer first;
  Answer second;
  first.then = [&] {
    EXPECT_OK(Submit(pipeline.get(), second));
    EXPECT_OK(RunWithin(pipeline, 0));
    EXPECT_OK(pipeline_reload(pipeline.get(), nullptr, &error));
    EXPECT_EQ(pipeline_shutdown(nullptr, &error), PIPELINE_BUSY);
  };
  ASSERT_OK(Submit(pipeline.get(), first));
  ExpectRow(first);
  ExpectRow(second);
}

TEST_F(Submitting, ACallbackMayGiveTheLastRelease) {
  pipeline_t *pipeline = LoadGated(4, 1).release();
  Answer first;
  Answer queued;
  Answer refused;
  first.then = [&] {
    pipeline_release(pipeline);
    pipeline_release(pipeline_retain(pipeline));
    EXPECT_EQ(Submit(pipeline, refused), PIPELINE_CANCELLED);
  };
  ASSERT_OK(Submit(pipeline, first));
  ASSERT_OK(Submit(pipeline, queued));
  opened.Add();
  ExpectRow(first);
  ASSERT_OK(pipeline_shutdown(nullptr, &error));
  ASSERT_EQ(queued.calls.Now(), 1);
  ExpectRow(queued);
  EXPECT_TRUE(Eventually([] { return ThreadsNamed("tarn watcher") == 0; }));
}

TEST_F(Submitting, TwoPipelinesCallbacksMayReleaseEachOther) {
  pipeline_t *pipelines[] = {LoadGated().release(), LoadGated().release()};
  Answer answers[2];
  Count inside;
  for (int i : {0, 1}) {
    answers[i].then = [&, i] {
      inside.Add();
      inside.Await(2);
      pipeline_release(pipelines[1 - i]);
    };
    ASSERT_OK(Submit(pipelines[i], answers[i]));
  }
  opened.Add();
  for (Answer &answer : answers) ExpectRow(answer);
  ASSERT_OK(pipeline_shutdown(nullptr, &error));
}

TEST_F(Submitting, CancelsRacingWithAnswersLeaveOneCallbackEach) {
  Pipeline pipeline = LoadGated(8, 6);
  opened.Add();
  std::vector<Answer> answers(400);
  std::vector<pipeline_status_t> admitted(answers.size());
  std::vector<std::thread> threads;
  for (size_t first = 0; first < 4; first++) {
    threads.emplace_back([&, first] {
      for (size_t i = first; i < answers.size(); i += 4) {
        admitted[i] = Submit(pipeline.get(), answers[i], i % 3 ? 0 : 1e-5 * static_cast<double>(i));
        if (i % 5 == 0) pipeline_cancel(pipeline.get(), answers[i].id);
        if (i % 7 == 0 && !admitted[i]) answers[i].Await();
      }
    });
  }
  for (std::thread &thread : threads) thread.join();
  pipeline.reset();
  for (size_t i = 0; i < answers.size(); i++) {
    ASSERT_EQ(answers[i].calls.Now(), admitted[i] == PIPELINE_OK) << i;
    const pipeline_status_t status = admitted[i] ? admitted[i] : answers[i].Await();
    const bool excused = status == PIPELINE_BUSY || (status == PIPELINE_TIMED_OUT && i % 3 == 0) ||
                         (status == PIPELINE_CANCELLED && i % 5 == 0);
    if (!excused) ExpectRow(answers[i]);
  }
}

TEST_F(Deadlines, AQueuedRequestIsAnsweredWhileEveryRunnerIsHeld) {
  const Pipeline pipeline = LoadGated(4, 1);
  Answer held;
  Answer cancelled;
  Answer late;
  Answer patient;
  ASSERT_OK(Submit(pipeline.get(), held));
  ASSERT_OK(Submit(pipeline.get(), patient, 1e300));
  ASSERT_OK(Submit(pipeline.get(), cancelled, 3600));
  ASSERT_OK(Submit(pipeline.get(), late, 0.02));
  EXPECT_EQ(late.Await(), PIPELINE_TIMED_OUT);
  EXPECT_STREQ(late.error.message, "the request's limit of 20 ms passed while it was queued");
  EXPECT_EQ(pipeline_cancel(pipeline.get(), cancelled.id), 1U);
  EXPECT_EQ(cancelled.Await(), PIPELINE_CANCELLED);
  EXPECT_EQ(pipeline_cancel(pipeline.get(), cancelled.id), 0U);
  opened.Add();
  ExpectRow(held);
  ExpectRow(patient);
}

// On a slow machine a short limit passes before the request reaches the wait.
template <typename Attempt>
void ExpectTimeout(const pipeline_error_t &error, const char *when, Attempt attempt) {
  for (int milliseconds = 10; milliseconds < 30000; milliseconds *= 2) {
    ASSERT_EQ(attempt(milliseconds / 1e3), PIPELINE_TIMED_OUT) << error.message;
    if (strstr(error.message, when)) return;
  }
  FAIL() << error.message;
}

TEST_F(Deadlines, EndTheWaitForALane) {
  const Pipeline pipeline = LoadGated();
  const Pipeline other = Load(kChainConfig);
  const Session session = Open(Multiplier(3));
  opened.Add();
  HeldLanes lanes(LANE_COUNT);
  Answer held[COMMON_LANES];
  Answer on_the_last_lane;
  Answer cancelled;
  Answer patient;
  for (Answer &answer : held) ASSERT_OK(Submit(pipeline.get(), answer));
  lanes.arrived.Await(COMMON_LANES);
  ASSERT_OK(Submit(other.get(), on_the_last_lane));
  lanes.arrived.Await(LANE_COUNT);
  ASSERT_OK(Submit(pipeline.get(), cancelled));
  ASSERT_OK(Submit(pipeline.get(), patient));
  ExpectTimeout(error, "waited for a lane",
                [&](double limit) { return RunWithin(pipeline, limit); });
  ExpectTimeout(error, "waited for a lane", [&](double limit) {
    const pipeline_request_t request = Request(limit);
    pipeline_result_t *result = nullptr;
    return pipeline_session_run(session.get(), &request, &result, &error);
  });
  pipeline_cancel(pipeline.get(), cancelled.id);
  EXPECT_EQ(cancelled.Await(), PIPELINE_CANCELLED);
  lanes.opened.Add();
  for (Answer &answer : held) ExpectRow(answer);
  ExpectRow(on_the_last_lane, 30);
  ExpectRow(patient);
}

TEST_F(Deadlines, EndTheWaitForASeat) {
  SetBudget(24 * MIB);
  const Pipeline pipeline = LoadGated();
  Answer held[COMMON_LANES];
  for (Answer &answer : held) ASSERT_OK(Submit(pipeline.get(), answer));
  arrived.Await(COMMON_LANES);
  ExpectTimeout(error, "waited for a seat",
                [&](double limit) { return RunWithin(pipeline, limit); });
  opened.Add();
  for (Answer &answer : held) ExpectRow(answer);
}

TEST_F(Deadlines, EndTheWaitForMemory) {
  SetBudget(24 * MIB);
  memory = 13 * MIB;
  const Pipeline pipeline = LoadGated();
  Answer held;
  Answer cancelled;
  Answer patient;
  ASSERT_OK(Submit(pipeline.get(), held));
  arrived.Await(1);
  ASSERT_OK(Submit(pipeline.get(), cancelled));
  ASSERT_OK(Submit(pipeline.get(), patient));
  ExpectTimeout(error, "waited for memory",
                [&](double limit) { return RunWithin(pipeline, limit); });
  pipeline_cancel(pipeline.get(), cancelled.id);
  EXPECT_EQ(cancelled.Await(), PIPELINE_CANCELLED);
  opened.Add();
  ExpectRow(held);
  ExpectRow(patient);
}

TEST_F(Deadlines, ARunningRequestStopsBeforeItsNextStep) {
  const Pipeline pipeline = LoadGated(4, 2);
  Answer answers[4];
  for (Answer &answer : answers) ASSERT_OK(Submit(pipeline.get(), answer));
  arrived.Await(2);
  EXPECT_EQ(pipeline_cancel(pipeline.get(), PIPELINE_ALL_REQUESTS), 4U);
  EXPECT_EQ(answers[0].calls.Now(), 0) << "it still reads its input";
  opened.Add();
  for (Answer &answer : answers) EXPECT_EQ(answer.Await(), PIPELINE_CANCELLED);
  EXPECT_STREQ(answers[0].error.message, "the request was cancelled while it ran");
  EXPECT_EQ(Account(pipeline, "double").runs, 0U);
  EXPECT_EQ(Factor(pipeline), 2);
}

TEST_F(Deadlines, OneThatHasPassedRunsNothing) {
  const Pipeline pipeline = LoadGated();
  Answer answer;
  ASSERT_OK(Submit(pipeline.get(), answer, -0.5));
  EXPECT_EQ(answer.Await(), PIPELINE_TIMED_OUT);
  EXPECT_EQ(RunWithin(pipeline, -INFINITY), PIPELINE_TIMED_OUT);
  EXPECT_EQ(arrived.Now(), 0);
  opened.Add();
  EXPECT_OK(RunWithin(pipeline, INFINITY));
}

}  // namespace
