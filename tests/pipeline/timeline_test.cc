#include "tests/pipeline/failing_graphs.h"
#include "tests/pipeline/service.h"

extern "C" {
#include "base/timeline.h"
}

namespace {

struct Event {
  std::string name;
  char phase;
  double start;
  double end;
  double thread;
  double value;  // The request or the bytes, or NaN.
};

class Timeline : public ServiceTest {
 protected:
  static std::vector<Event> Stop() {
    pipeline_result_t *stopped = nullptr;
    EXPECT_OK(pipeline_trace_stop(&stopped, &error));
    const Result trace(stopped);
    std::vector<Event> events;
    for (size_t i = 0; i < pipeline_result_count(At(trace, "traceEvents")); i++) {
      const std::string at = "traceEvents/" + std::to_string(i) + "/";
      const char phase = TextAt(trace, at + "ph")[0];
      const double start = NumberAt(trace, at + "ts");
      events.push_back({TextAt(trace, at + "name"), phase, start,
                        start + NumberAt(trace, at + "dur"), NumberAt(trace, at + "tid"),
                        NumberAt(trace, at + (phase == 'C' ? "args/bytes" : "args/request"))});
    }
    return events;
  }

  // Those whose names end with `name`.
  static std::vector<Event> Named(const std::vector<Event> &events, char phase,
                                  const std::string &name) {
    std::vector<Event> found;
    std::copy_if(events.begin(), events.end(), std::back_inserter(found), [&](const Event &event) {
      return event.phase == phase && event.name.size() >= name.size() &&
             event.name.compare(event.name.size() - name.size(), name.size(), name) == 0;
    });
    return found;
  }
};

TEST_F(Timeline, ShowsEachModelsMemoryAsItComesAndGoes) {
  SetBudget(8 * MIB);
  const Pipeline pipeline = Load(kChainConfig);
  ASSERT_EQ(Factor(pipeline), 30);
  const double weights = static_cast<double>(Account(pipeline, "second").weight_bytes);
  ASSERT_OK(pipeline_trace_start(&error));
  ASSERT_EQ(Factor(pipeline), 30);
  const std::vector<Event> events = Stop();
  const std::string device = TextAt(Accounts(pipeline), "device") + " ";
  const auto values = [&](const std::string &name) {
    std::vector<double> samples;
    for (const Event &event : Named(events, 'C', device + name)) {
      samples.push_back(event.value);
    }
    return samples;
  };
  EXPECT_EQ(values("model 'second'"), (std::vector<double>{weights, 0}));
  EXPECT_EQ(values("model 'third'"), (std::vector<double>{weights, 0, weights}));
  ASSERT_EQ(values("running model 'second'").size(), 2U);
  EXPECT_EQ(values("running model 'second'")[1], 0);
  for (double held : values("pool held")) EXPECT_LE(held, 8 * MIB);
  EXPECT_EQ(values("pool held").back(), PoolStats().held_bytes);
  const Event step = Named(events, 'X', "b").at(0);
  const Event eviction = Named(events, 'X', "evict first").at(0);
  EXPECT_TRUE(step.start <= eviction.start && eviction.end <= step.end);
  EXPECT_EQ(eviction.value, step.value);
}

TEST_F(Timeline, AReloadLeavesAModelsCounterAtItsWeights) {
  const Pipeline pipeline = Load(kChainConfig);
  ASSERT_OK(pipeline_trace_start(&error));
  ASSERT_OK(pipeline_swap_model(pipeline.get(), "first", WriteModel(7).c_str(), nullptr, &error));
  const std::vector<Event> samples = Named(Stop(), 'C', " model 'first'");
  const double weights = static_cast<double>(Account(pipeline, "first").weight_bytes);
  const auto is_both = [&](const Event &sample) { return sample.value == 2 * weights; };
  EXPECT_TRUE(std::any_of(samples.begin(), samples.end(), is_both));
  EXPECT_EQ(samples.at(samples.size() - 1).value, weights);
}

TEST_F(Timeline, FollowsASubmittedRequestAcrossThreads) {
  const Pipeline pipeline = LoadGated(1, 1);
  ASSERT_OK(pipeline_trace_start(&error));
  Answer answers[2];
  for (Answer &answer : answers) ASSERT_OK(Submit(pipeline.get(), answer));
  opened.Add();
  for (Answer &answer : answers) ExpectRow(answer);
  const std::vector<Event> events = Stop();
  for (size_t i = 0; i < 2; i++) {
    const Event ran = Named(events, 'X', "gated.yaml").at(i);
    EXPECT_EQ(ran.value, answers[i].id);
    EXPECT_NE(ran.thread, gettid());
    EXPECT_EQ(Named(events, 'b', "queued").at(i).value, answers[i].id);
    EXPECT_LE(Named(events, 'e', "queued").at(i).start, ran.start);
    EXPECT_GE(Named(events, 'e', "gated.yaml").at(i).start, ran.end);
  }
  EXPECT_GE(Named(events, 'e', "queued")[1].start, Named(events, 'X', "gated.yaml")[0].end);
}

TEST_F(Timeline, ShowsACaptureWithinItsModelAndNoOperatorsUnasked) {
  const FailingGraphs graphs;
  const Session session = Open(Multiplier(3));
  ASSERT_TRUE(Run(session, {row}));
  ASSERT_OK(pipeline_trace_start(&error));
  ASSERT_TRUE(Run(session, {row}));
  std::vector<Event> ranges = Named(Stop(), 'X', "");
  ASSERT_EQ(ranges.size(), 4U) << "the request, the model, the batch and the capture";
  EXPECT_EQ(ranges[3].name, "capture");
  EXPECT_TRUE(ranges[1].start <= ranges[3].start && ranges[3].end <= ranges[1].end);
}

TEST_F(Timeline, MayStopAndStartWhileARequestRuns) {
  const Pipeline pipeline = LoadGated(1, 1);
  ASSERT_OK(pipeline_trace_start(&error));
  EXPECT_EQ(pipeline_trace_start(&error), PIPELINE_BUSY);
  Answer answer;
  ASSERT_OK(Submit(pipeline.get(), answer));
  arrived.Await(1);
  EXPECT_TRUE(Named(Stop(), 'X', "gated.yaml").empty());
  ASSERT_OK(pipeline_trace_start(&error));
  opened.Add();
  ExpectRow(answer);
  const std::vector<Event> events = Stop();
  EXPECT_TRUE(Named(events, 'X', "gated.yaml").empty());
  EXPECT_EQ(Named(events, 'X', "twice").size(), 1U);
  pipeline_result_t *none = nullptr;
  EXPECT_EQ(pipeline_trace_stop(&none, &error), PIPELINE_BAD_INPUT);
}

TEST_F(Timeline, KeepsTheLatestEventsAndTheWeightsThatStayed) {
  const Pipeline pipeline = Load(kChainConfig);
  ASSERT_OK(pipeline_trace_start(&error));
  ASSERT_EQ(Factor(pipeline), 30);
  for (int i = 0; i < TIMELINE_EVENT_LIMIT; i++) trace_bytes("", "filler", i);
  ASSERT_EQ(Factor(pipeline), 30);
  timeline_t timeline;
  ASSERT_OK(timeline_stop(&timeline, &error));
  ASSERT_EQ(timeline.count, TIMELINE_EVENT_LIMIT);
  EXPECT_STREQ(timeline.events->name, " filler");
  EXPECT_GT(timeline.events->value, 0U);
  EXPECT_GT(timeline.dropped, timeline.events->value);
  const auto is_weights = [](const timeline_event_t &event) {
    return event.value > 3 * MIB && strstr(event.name, " model 'third'");
  };
  EXPECT_EQ(std::count_if(timeline.events, timeline.events + timeline.count, is_weights), 1);
  memory_free(timeline.events);
}

}  // namespace
