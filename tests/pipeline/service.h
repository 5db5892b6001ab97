// What the tests of queues, deadlines and cancellation share: a step that holds requests, and
// callbacks that can be awaited. With them a test decides the order of events without sleeping.
#ifndef TARN_TESTS_PIPELINE_SERVICE_H
#define TARN_TESTS_PIPELINE_SERVICE_H

#include <condition_variable>
#include <fstream>
#include <mutex>

#include "tests/pipeline/chain.h"

// A number that threads wait on.
class Count {
 public:
  void Add(int more = 1) {
    const std::lock_guard lock(mutex_);
    count_ += more;
    changed_.notify_all();
  }

  void Await(int least) {
    std::unique_lock lock(mutex_);
    changed_.wait(lock, [&] { return count_ >= least; });
  }

  int Now() {
    const std::lock_guard lock(mutex_);
    return count_;
  }

 private:
  std::mutex mutex_;
  std::condition_variable changed_;
  int count_ = 0;
};

// Receives the outcome of one submitted request. Pass Callback, with the Answer as its context.
struct Answer {
  static void Callback(pipeline_result_t *result, const pipeline_error_t *error, void *context) {
    auto *answer = static_cast<Answer *>(context);
    EXPECT_NE(result == nullptr, error == nullptr);
    answer->result.reset(result);
    if (error) answer->error = *error;
    if (answer->then) answer->then();
    answer->calls.Add();
  }

  pipeline_status_t Await() {
    calls.Await(1);
    return error.status;
  }

  std::function<void()> then;  // If set, is called inside the callback.
  uint64_t id = 0;
  Count calls;
  Result result;
  pipeline_error_t error = {};
};

// How many threads of this process have the name.
inline int ThreadsNamed(const std::string &name) {
  int count = 0;
  for (const auto &task : std::filesystem::directory_iterator("/proc/self/task")) {
    std::string own;
    std::getline(std::ifstream(task.path() / "comm"), own);
    count += own == name;
  }
  return count;
}

// LoadGated's pipeline doubles a row. Before that, each request takes `memory` bytes from the pool,
// adds to `arrived`, and waits in its seat until the test adds to `opened`.
class ServiceTest : public ChainTest {
 protected:
  ServiceTest() {
    static const pipeline_status_t registered = RegisterGate();
    EXPECT_EQ(registered, PIPELINE_OK);
    current = this;
  }

  Pipeline LoadGated(size_t queue_size = 0, size_t threads = 0) {
    const std::string path = folder.Write("gated.yaml", R"(version: 1
inputs: {row: {type: float32, shape: [1, 1020]}}
models: {double: 2.onnx}
steps:
  held: {op: test.gate, from: row}
  twice: {model: double, from: row, when: {held: 1}}
outputs: {row: twice, plain: row}
)");
    const pipeline_options_t options = {sizeof options, TestDevice(), nullptr, queue_size, threads};
    pipeline_t *pipeline = nullptr;
    EXPECT_OK(pipeline_load(path.c_str(), &options, &pipeline, &error));
    return Pipeline(pipeline);
  }

  pipeline_request_t Request(double timeout = 0) const {
    pipeline_request_t request = {sizeof request, &row, 1};
    request.timeout_seconds = timeout;
    return request;
  }

  pipeline_status_t Submit(pipeline_t *pipeline, Answer &answer, double timeout = 0) const {
    const pipeline_request_t request = Request(timeout);
    return pipeline_submit(pipeline, &request, Answer::Callback, &answer, &answer.id, &error);
  }

  pipeline_status_t RunWithin(const Pipeline &pipeline, double timeout) const {
    const pipeline_request_t request = Request(timeout);
    pipeline_result_t *result = nullptr;
    const pipeline_status_t status = pipeline_run(pipeline.get(), &request, &result, &error);
    pipeline_result_release(result);
    return status;
  }

  static void ExpectRow(Answer &answer, double value = 2) {
    EXPECT_EQ(answer.Await(), PIPELINE_OK) << answer.error.message;
    EXPECT_EQ(NumbersAt(answer.result, "row"), std::vector<double>(kWidth, value));
  }

  const std::vector<float> ones = std::vector<float>(kWidth, 1);
  const std::vector<int64_t> shape = {1, kWidth};
  const pipeline_input_t row = TensorInput(ones, shape);
  std::atomic<size_t> memory{0};
  Count arrived;
  Count opened;

 private:
  // The gate is the step's `run_cuda` as well as its `run`, so that its memory is the pool's on a
  // GPU too.
  static pipeline_status_t Gate(pipeline_call_t *call, void *, pipeline_error_t *) {
    if (current->memory && !pipeline_call_memory(call, current->memory)) return PIPELINE_OK;
    current->arrived.Add();
    current->opened.Await(1);
    pipeline_call_set_number(call, "open", 1);
    return PIPELINE_OK;
  }

  static pipeline_status_t RegisterGate() {
    const pipeline_port_t in = {sizeof in, "row", PIPELINE_PORT_TENSOR};
    const pipeline_port_t out = {sizeof out, "open", PIPELINE_PORT_NUMBER};
    pipeline_step_t step = {sizeof step, "test.gate", &in, 1, &out, 1};
    step.run = step.run_cuda = Gate;
    return pipeline_register_step(&step, nullptr);
  }

  static inline ServiceTest *current;
};

#endif
