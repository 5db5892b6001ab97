// What a profiler is told. NVTX looks for one once in a process, so this is a program of its own.
#include <fnmatch.h>

#include <map>
#include <set>
#include <sstream>

#include "tests/pipeline/failing_graphs.h"
#include "tests/pipeline/service.h"

namespace {

struct Call {
  std::string call;
  int thread = 0;
  uint64_t id = 0;
  uint32_t color = 0;
  int64_t payload = 0;
  std::string category;
  std::string name;  // A pushed range's follows those around it, as in "outer/inner".
};

class Nvtx : public ServiceTest {
 protected:
  static void SetUpTestSuite() {
    static const Folder records;
    record = records.Write("record", "");
    setenv("NVTX_RECORD", record.c_str(), true);
    setenv("NVTX_INJECTION64_PATH", "tests/libnvtx_recorder.so", true);
    setenv("TARN_TRACE_OPERATORS", "1", true);
  }

  // Whatever a test did, each range has ended, and on the right thread.
  void TearDown() override {
    ServiceTest::TearDown();
    Read();
    for (const auto &[thread, stack] : stacks) EXPECT_TRUE(stack.empty()) << stack.back();
    EXPECT_TRUE(started.empty());
  }

  // The calls since the last time. An end or a sample has the name of its range or counter.
  static std::vector<Call> Read() {
    const std::string whole = ReadFile(record);
    const size_t end = whole.rfind('\n') + 1;
    std::istringstream lines(whole.substr(read_bytes, end - read_bytes));
    read_bytes = end;
    std::vector<Call> calls;
    uint32_t category = 0;
    for (Call call;
         lines >> call.call >> call.thread >> call.id >> call.color >> call.payload >> category;) {
      std::getline(lines.ignore(), call.name);
      if (call.call == "category") categories[category] = call.name;
      call.category = categories[category];
      Follow(call);
      calls.push_back(call);
    }
    return calls;
  }

  static std::vector<Call> Matching(const std::vector<Call> &calls, const std::string &pattern) {
    std::vector<Call> found;
    std::copy_if(calls.begin(), calls.end(), std::back_inserter(found), [&](const Call &call) {
      return fnmatch(pattern.c_str(), (call.call + " " + call.name).c_str(), FNM_PATHNAME) == 0;
    });
    return found;
  }

  Pipeline LoadChain() {
    Pipeline pipeline = LoadFile(folder.Write("chain.yaml", kChainConfig));
    Read();
    return pipeline;
  }

 private:
  static void Follow(Call &call) {
    std::vector<std::string> &stack = stacks[call.thread];
    if (call.call == "push") {
      call.name = stack.emplace_back(stack.empty() ? call.name : stack.back() + "/" + call.name);
    } else if (call.call == "pop") {
      ASSERT_FALSE(stack.empty());
      stack.pop_back();
    } else if (call.call == "start" || call.call == "counter") {
      names[call.id] = call.name;
      if (call.call == "start") started.insert(call.id);
    } else if (call.call == "end" || call.call == "sample") {
      call.name = names.at(call.id);
      EXPECT_EQ(started.erase(call.id), call.call == "end");
    }
  }

  static inline std::string record;
  static inline size_t read_bytes;
  static inline std::map<uint32_t, std::string> categories;
  static inline std::map<int, std::vector<std::string>> stacks;
  static inline std::map<uint64_t, std::string> names;
  static inline std::set<uint64_t> started;
};

TEST_F(Nvtx, RangesNestDownToOperatorsAndCarryTheRequestsId) {
  const Pipeline pipeline = LoadChain();
  const Result result = Run(pipeline, {row});
  const std::vector<Call> calls = Read();
  const std::map<std::string, std::string> expected = {
      {"chain.yaml", "request"},
      {"chain.yaml/b", "step"},
      {"chain.yaml/b/second", "model"},
      {"chain.yaml/b/second/batch of 1*", "batch"},
      {"chain.yaml/b/second/Fused dense *", "operator"},
  };
  for (const auto &[path, category] : expected) {
    ASSERT_FALSE(Matching(calls, "push " + path).empty()) << path;
    EXPECT_EQ(Matching(calls, "push " + path)[0].category, category);
  }
  const double id = pipeline_result_number(
      pipeline_result_field(pipeline_result_details(result.get()), "request"));
  for (const Call &call : calls) {
    EXPECT_TRUE(call.call != "push" || call.payload == id) << call.name;
  }
  ASSERT_OK(pipeline_reload(pipeline.get(), nullptr, &error));
  EXPECT_EQ(Matching(Read(), "push reload/load first").at(0).payload, -1);
}

TEST_F(Nvtx, EachModelHasOneColourForAllThatIsDoneToIt) {
  SetBudget(8 * MIB);
  const Pipeline pipeline = LoadChain();
  for (int turn = 0; turn < 2; turn++) ASSERT_EQ(Factor(pipeline), 30);
  const std::vector<Call> calls = Read();
  std::set<uint32_t> colors = {Matching(calls, "push */a").at(0).color};
  for (const std::string model : {"first", "second", "third"}) {
    const uint32_t color = Matching(calls, "push */*/" + model).at(0).color;
    EXPECT_TRUE(colors.insert(color).second) << model;
    for (const std::string &path : {"*/swap in " + model, "*/evict " + model, model + "/batch *",
                                    model + "/Fused dense *", model}) {
      const std::vector<Call> ranges = Matching(calls, "push */*/" + path);
      EXPECT_FALSE(ranges.empty()) << path;
      for (const Call &range : ranges) EXPECT_EQ(range.color, color) << range.name;
    }
  }
}

TEST_F(Nvtx, ASubmittedRequestHasRangesThatEndOnAnotherThread) {
  const Pipeline pipeline = LoadGated(1, 1);
  Answer answers[3];
  for (int i = 0; i < 2; i++) ASSERT_OK(Submit(pipeline.get(), answers[i]));
  EXPECT_EQ(Submit(pipeline.get(), answers[2]), PIPELINE_BUSY);
  pipeline_cancel(pipeline.get(), answers[1].id);
  EXPECT_EQ(answers[1].Await(), PIPELINE_CANCELLED);
  opened.Add();
  ExpectRow(answers[0]);
  const std::vector<Call> calls = Read();
  for (const std::string name : {"gated.yaml", "queued"}) {
    const std::vector<Call> starts = Matching(calls, "start " + name);
    ASSERT_EQ(starts.size(), 2U);
    for (size_t i = 0; i < 2; i++) {
      EXPECT_EQ(starts[i].payload, answers[i].id);
      EXPECT_EQ(starts[i].thread, gettid());
      EXPECT_NE(Matching(calls, "end " + name).at(i).thread, gettid());
    }
  }
  const Call step = Matching(calls, "push gated.yaml/twice").at(0);
  EXPECT_EQ(step.payload, answers[0].id);
  EXPECT_EQ(Matching(calls, "thread tarn runner").at(0).id, step.thread);
}

TEST_F(Nvtx, WaitsForASeatAndForMemoryShow) {
  SetBudget(24 * MIB);
  memory = 13 * MIB;
  const Pipeline pipeline = LoadGated(8, 8);
  Answer answers[8];
  for (Answer &answer : answers) ASSERT_OK(Submit(pipeline.get(), answer));
  size_t for_seat = 0;
  size_t for_memory = 0;
  EXPECT_TRUE(Eventually([&] {
    const std::vector<Call> calls = Read();
    for_seat += Matching(calls, "push gated.yaml/wait for a seat").size();
    for_memory += Matching(calls, "push gated.yaml/held/wait for memory").size();
    return for_seat && for_memory;
  }));
  opened.Add();
  for (Answer &answer : answers) ExpectRow(answer);
}

TEST_F(Nvtx, CountersFollowThePoolAndAreMarksWhereTheToolHasNone) {
  Pipeline pipeline = LoadChain();
  const pipeline_model_stats_t third = Account(pipeline, "third");
  ASSERT_EQ(Factor(pipeline), 30);
  std::vector<Call> calls = Read();
  ASSERT_FALSE(Matching(calls, "mark * pool edges").empty());
  EXPECT_GT(Matching(calls, "mark * pool edges").front().payload, 0);
  EXPECT_EQ(Matching(calls, "mark * pool edges").back().payload, 0);
  const auto last = [&](const std::string &name) {
    std::vector<Call> samples = Matching(calls, "sample * " + name);
    if (samples.empty()) samples = Matching(calls, "mark * " + name);  // Before CUDA 13.
    return samples.empty() ? -1 : samples.back().payload;
  };
  EXPECT_EQ(last("pool held"), PoolStats().held_bytes);
  SetBudget(4 * MIB);
  calls = Read();
  EXPECT_EQ(last("model 'first'"), 0);
  EXPECT_EQ(last("pool weights"), third.weight_bytes);
  EXPECT_EQ(last("pool held"), 4 * MIB);
}

TEST_F(Nvtx, RangesForOperatorsRuleOutGraphs) {
  const FailingGraphs graphs;
  const Pipeline pipeline = LoadChain();
  for (int turn = 0; turn < 3; turn++) EXPECT_EQ(Factor(pipeline), 30);
  EXPECT_EQ(FailingGraphs::attempts, 0);
  EXPECT_GE(Matching(Read(), "push */*/first/Fused dense *").size(), 3U);
}

}  // namespace
