// A small pipeline's whole life, from load to release, in which one allocation fails. Tests repeat
// it with each allocation failing in turn, so that every path that unwinds is taken.
#ifndef TARN_TESTS_PIPELINE_LIFE_CYCLE_H
#define TARN_TESTS_PIPELINE_LIFE_CYCLE_H

#include "tests/pipeline/service.h"

class LifeCycleTest : public ToyTest {
 protected:
  // A function with the contract of memory_fail_after, for the kind of allocation that is to fail.
  using FailAfter = std::function<long(long)>;

  LifeCycleTest() {
    folder.Write("brightest.onnx", Scaled({1, 1, 1}, "ReduceMax", {{"axes", {1}}}));
    folder.Write("mean.onnx", Scaled({3, 1, 1}, "GlobalAveragePool"));
    folder.Write("labels.txt", "red\ngreen\nblue\n");
  }

  // Runs one life with no failure, and keeps its answers, which each later life must match.
  void LiveFirst() {
    Live([](long) { return -1L; }, -1);
    ASSERT_EQ(answers_.size(), 5U);
    EXPECT_CONTAINS(answers_[0], "red");
    EXPECT_CONTAINS(answers_[3], "blue");
  }

  // Runs one life in which an allocation fails after `successes` others, and returns whether that
  // failure was reached. The budget has room for one model at a time.
  bool Live(const FailAfter &fail_after, long successes) {
    fail_after_ = &fail_after;
    successes_ = successes;
    answered_ = 0;
    pipeline_t *pipeline = nullptr;
    const pipeline_pool_options_t pool = {sizeof pool, 6 * MIB};
    const pipeline_options_t options = {sizeof options, TestDevice(), nullptr, 1, 1};
    Do("configure", [&] { return pipeline_pool_configure(TestDevice(), &pool, &error); });
    Do("load", [&] { return pipeline_load(config_.c_str(), &options, &pipeline, &error); });
    if (!pipeline) return false;
    Ask("run", [&](pipeline_result_t **out) { return RunOn(pipeline, jpeg_, out); });
    Ask("submit", [&](pipeline_result_t **out) { return SubmitTo(pipeline, out); });
    Ask("run a PNG", [&](pipeline_result_t **out) { return RunOn(pipeline, png_, out); });
    Do("swap",
       [&] { return pipeline_swap_model(pipeline, "painter", blue_.c_str(), nullptr, &error); });
    Ask("run again", [&](pipeline_result_t **out) { return RunOn(pipeline, png_, out); });
    Ask("describe",
        [&](pipeline_result_t **out) { return pipeline_describe(pipeline, out, &error); });
    Do("release", [&] {
      pipeline_release(pipeline);
      return PIPELINE_OK;
    });
    const pipeline_pool_stats_t stats = PoolStats();
    EXPECT_EQ(stats.held_bytes + stats.host_bytes, stats.idle_bytes);
    return successes_ < 0;
  }

 private:
  static std::string Scaled(const std::vector<float> &factors, const std::string &op,
                            const std::map<std::string, OnnxWriter::Dims> &attributes = {}) {
    return OnnxWriter()
        .Input("x")
        .Weights("w", {3, 1, 1}, factors)
        .Node("Mul", {"x", "w"}, "a")
        .Node(op, {"a"}, "y", attributes)
        .Output("y")
        .Bytes();
  }

  // Favours blue. It counts the channels and takes each in a turn of a loop, so it runs in
  // segments.
  static std::string BlueByTurns() {
    const OnnxWriter body = OnnxWriter()
                                .Input("turn")
                                .Input("going")
                                .Node("SequenceAt", {"channels", "turn"}, "channel")
                                .Node("GlobalAveragePool", {"channel"}, "mean")
                                .Output("going")
                                .Output("mean");
    return OnnxWriter()
        .Input("x")
        .Weights("w", {3, 1, 1}, {1, 1, 3})
        .Node("Mul", {"x", "w"}, "a")
        .Node("ReduceMax", {"a"}, "peaks", {{"axes", {0, 2, 3}}, {"keepdims", {0}}})
        .Node("NonZero", {"peaks"}, "lit")
        .Node("Size", {"lit"}, "count")
        .Node("SplitToSequence", {"a"}, "channels", {{"axis", {1}}})
        .Loop("count", body, "means")
        .Node("Transpose", {"means"}, "y", {{"perm", {1, 0, 2, 3, 4}}})
        .Output("y")
        .Bytes();
  }

  static pipeline_status_t RunOn(pipeline_t *pipeline, const std::string &file,
                                 pipeline_result_t **out) {
    const pipeline_input_t input = EncodedInput(file);
    const pipeline_request_t request = {sizeof request, &input, 1};
    return pipeline_run(pipeline, &request, out, &error);
  }

  pipeline_status_t SubmitTo(pipeline_t *pipeline, pipeline_result_t **out) const {
    const pipeline_input_t input = EncodedInput(png_);
    const pipeline_override_t wider = {sizeof wider, "boxes.threshold", "0.25"};
    pipeline_request_t request = {sizeof request, &input, 1};
    request.overrides = &wider;
    request.override_count = 1;
    Answer answer;
    const pipeline_status_t status =
        pipeline_submit(pipeline, &request, Answer::Callback, &answer, nullptr, &error);
    if (status) return status;
    answer.Await();
    *out = answer.result.release();
    error = answer.error;
    return error.status;
  }

  // Makes `call` with the failure armed, so that the test's own allocations do not count. A call
  // that fails must work the second time.
  template <typename Call>
  void Do(const char *what, Call call) {
    const bool due = successes_ >= 0;
    (*fail_after_)(successes_);
    pipeline_status_t status = call();
    successes_ = (*fail_after_)(-1);
    if (status && due && successes_ < 0) {
      EXPECT_EQ(status, PIPELINE_OUT_OF_MEMORY) << what << ": " << error.message;
      EXPECT_EQ(error.status, status) << what;
      status = call();
    }
    EXPECT_EQ(status, PIPELINE_OK) << what << ": " << error.message;
  }

  template <typename Call>
  void Ask(const char *what, Call call) {
    pipeline_result_t *result = nullptr;
    Do(what, [&] { return call(&result); });
    const Result owner(result);
    Do(what, [&] { return pipeline_result_json(result) ? PIPELINE_OK : error_no_memory(&error); });
    if (answered_ == answers_.size()) answers_.push_back(Json(owner));
    EXPECT_EQ(Json(owner), answers_[answered_++]) << what;
  }

  // Both pictures are white, and stored on their sides, so a decoder that loses the EXIF
  // orientation gives another quad.
  const std::string jpeg_ = ReadFile("tests/data/tiny/sideways.jpg");
  const std::string png_ = ReadFile("tests/data/tiny/sideways.png");
  const std::string blue_ = folder.Write("blue.onnx", BlueByTurns());
  const std::string config_ = folder.Write(
      "life.yaml", Replaced(Replaced("priority: high\n" + Replaced(kToyConfig, "mean.onnx}",
                                                                   "mean.onnx, batching: true}"),
                                     "[red, green, blue]", "labels.txt"),
                            "from: page}", "from: page, height: 16, width: 16}"));
  const FailAfter *fail_after_ = nullptr;
  long successes_ = -1;
  std::vector<std::string> answers_;
  size_t answered_ = 0;
};

#endif
