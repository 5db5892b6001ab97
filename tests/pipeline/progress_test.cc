#include <set>
#include <sstream>

#include "tests/pipeline/service.h"

namespace {

// Graphs of models that scale a long row or add two, with any fan-in and fan-out. Each model and
// each lane's scratch takes a granule, and a request's edges take one or two.
class Progress : public ApiTest {
 protected:
  static constexpr int64_t kLength = 80000;

  struct Graph {
    Pipeline pipeline;
    double factor;
  };

  Progress() {
    for (int factor : {1, 2, 3}) {
      folder.Write(std::to_string(factor) + ".onnx",
                   OnnxWriter()
                       .Input("x")
                       .Weights("w", {kLength}, std::vector<float>(kLength, factor))
                       .Node("Mul", {"x", "w"}, "y")
                       .Output("y")
                       .Bytes());
    }
    folder.Write(
        "add.onnx",
        OnnxWriter().Input("a").Input("b").Node("Add", {"a", "b"}, "y").Output("y").Bytes());
    folder.Write("least.onnx", OneNodeModel("ReduceMin", {{"axes", {1}}}).Bytes());
  }

  // The values that nothing reads are added up at the end, so every step is needed.
  Graph RandomGraph() {
    std::vector<double> factors = {1};
    std::set<int> unread = {0};
    std::ostringstream steps;
    const auto add_step = [&](int a, int b, int factor) {
      steps << "  v" << factors.size() << ": {model: ";
      if (factor) steps << "times" << factor << ", from: v" << a << "}\n";
      if (!factor) steps << "add, from: {a: v" << a << ", b: v" << b << "}}\n";
      unread.erase(a);
      if (!factor) unread.erase(b);
      unread.insert(static_cast<int>(factors.size()));
      factors.push_back(factor ? factors[a] * factor : factors[a] + factors[b]);
    };
    for (int last = 0, count = Between(random, 2, 6); last < count; last++) {
      add_step(Between(random, 0, last), Between(random, 0, last), Between(random, 0, 3));
    }
    while (unread.size() > 1) add_step(*unread.begin(), *unread.rbegin(), 0);
    steps << "  least: {model: least, from: v" << *unread.begin() << "}\n";
    const std::string yaml = R"(version: 1
inputs: {v0: {type: float32, shape: [1, 80000]}}
models: {times1: {path: 1.onnx, pinned: true, batching: true}, times2: 2.onnx,
         times3: {path: 3.onnx, lazy: true, batching: {wait_ms: 1}}, add: {path: add.onnx, batching: true},
         least: least.onnx}
outputs: {least: least}
steps:
)" + steps.str();
    Pipeline pipeline = Load(yaml);
    EXPECT_TRUE(pipeline) << error.message << "\n" << yaml;
    return {std::move(pipeline), factors.back()};
  }

  std::mt19937 random = TestRandom();
};

TEST_F(Progress, RandomGraphsUnderTightBudgetsAllFinishRight) {
  const std::vector<int64_t> shape = {1, kLength};
  std::vector<std::vector<float>> rows;
  for (int i = 1; i <= 12; i++) rows.emplace_back(kLength, i);
  for (int round = 0; round < 10 && !HasFailure(); round++) {
    SetBudget(Between(random, 5, 7) * DEVICE_GRANULE);
    std::vector<Answer> answers(rows.size());
    const Graph graphs[] = {RandomGraph(), RandomGraph()};
    for (size_t i = 0; i < rows.size(); i++) {
      const pipeline_input_t input = TensorInput(rows[i], shape);
      pipeline_request_t request = {sizeof request, &input, 1};
      request.priority = static_cast<pipeline_priority_t>(Between(random, 0, 3));
      ASSERT_OK(pipeline_submit(graphs[i % 2].pipeline.get(), &request, Answer::Callback,
                                &answers[i], nullptr, &error));
    }
    for (size_t i = 0; i < rows.size(); i++) {
      EXPECT_EQ(answers[i].Await(), PIPELINE_OK) << answers[i].error.message;
      EXPECT_EQ(NumbersAt(answers[i].result, "least"),
                std::vector{graphs[i % 2].factor * rows[i][0]});
    }
    EXPECT_LE(PoolStats().held_bytes, PoolStats().budget_bytes);
  }
}

}  // namespace
