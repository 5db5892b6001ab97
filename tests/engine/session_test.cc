#include <thread>

#include "tests/support/api.h"

namespace {

using Sessions = ApiTest;

// y = relu(x * weight), by way of a 256 x 256 matrix.
std::string Scaler(float weight) {
  std::vector<float> matrix(size_t{256} * 256);
  for (size_t i = 0; i < 256; i++) matrix[i * 257] = weight;
  return OnnxWriter()
      .Input("x", {-1, 256})
      .Weights("w", {256, 256}, matrix)
      .Node("MatMul", {"x", "w"}, "p")
      .Node("Relu", {"p"}, "y")
      .Output("y")
      .Bytes();
}

std::vector<float> Values(const Result &result) {
  const pipeline_tensor_t *tensor = pipeline_result_tensor(result.get(), 0);
  if (!tensor) return {};
  const float *data = static_cast<const float *>(tensor->data);
  return {data, data + tensor->bytes / sizeof(float)};
}

std::vector<float> Filled(int rows, float value) {
  return std::vector<float>(size_t{256} * rows, value);
}

TEST_F(Sessions, TheSameContentIsLoadedOnceAndFreedByItsLastUser) {
  Session first = Open(Scaler(2));
  const uint64_t weights = PoolStats().weight_bytes;
  EXPECT_GE(weights, 256U * 256 * 4);
  Session second = Open(Scaler(2));
  Session retained(pipeline_session_retain(second.get()));
  EXPECT_EQ(PoolStats().weight_bytes, weights);
  first.reset();
  second.reset();
  EXPECT_EQ(Values(Run(retained, {TensorInput(Filled(1, 3), {1, 256})})), Filled(1, 6));
  retained.reset();
  EXPECT_EQ(PoolStats().weight_bytes, 0U);
}

TEST_F(Sessions, AFileReplacedAtTheSamePathIsAnotherModel) {
  const Session before = Open(Scaler(2));
  const Session after = Open(Scaler(5));
  EXPECT_EQ(Values(Run(before, {TensorInput(Filled(1, 1), {1, 256})})), Filled(1, 2));
  EXPECT_EQ(Values(Run(after, {TensorInput(Filled(1, 1), {1, 256})})), Filled(1, 5));
}

TEST_F(Sessions, RecurringShapesReadNewInputsAcrossATrim) {
  for (const char *precision : {"fp32", "tf32", "fp16"}) {
    for (const char *graphs : {"on", "off"}) {
      const Session session = Open(Scaler(2), precision, graphs);
      for (int turn = 1; turn <= 5; turn++) {
        EXPECT_EQ(Values(Run(session, {TensorInput(Filled(3, turn), {3, 256})})),
                  Filled(3, 2 * turn))
            << error.message;
        if (turn == 3) pipeline_pool_trim(TestDevice(), nullptr);
      }
    }
  }
}

TEST_F(Sessions, MoreShapesThanTheCacheHoldsOnManyThreads) {
  const Session session = Open(Scaler(2), "fp16");
  std::vector<std::thread> threads(6);
  for (size_t i = 0; i < threads.size(); i++) {
    threads[i] = std::thread([&, i] {
      for (int turn = 0; turn < 150; turn++) {
        const int rows = 1 + static_cast<int>(i) * 50 + turn / 2;
        ASSERT_EQ(Values(Run(session, {TensorInput(Filled(rows, turn), {rows, 256})})),
                  Filled(rows, 2 * turn))
            << error.message;
      }
    });
  }
  for (std::thread &thread : threads) thread.join();
}

TEST_F(Sessions, ADeviceResultFeedsAnotherRunAndOutlivesItsSession) {
  Session session = Open(Scaler(2));
  const std::vector<float> ones = Filled(2, 1);
  const std::vector<int64_t> shape = {2, 256};
  pipeline_input_t input = TensorInput(ones, shape);
  const pipeline_request_t request = {sizeof request, &input, 1, PIPELINE_MEMORY_DEVICE};
  pipeline_result_t *raw = nullptr;
  ASSERT_OK(pipeline_session_run(session.get(), &request, &raw, &error));
  const Result on_device(raw);
  session.reset();
  pipeline_pool_trim(TestDevice(), nullptr);
  EXPECT_EQ(PoolStats().edge_bytes, 2U * 256 * 4);
  input.memory = PIPELINE_MEMORY_DEVICE;
  input.data = pipeline_result_tensor(raw, 0)->data;
  EXPECT_EQ(Values(Run(Open(Scaler(3)), {input})), Filled(2, 6));
}

TEST_F(Sessions, WorkPastTheBudgetFailsAndTheNextRunIsRight) {
  const Session session = Open(Scaler(2));
  SetBudget(8 * MIB);
  EXPECT_FALSE(Run(session, {TensorInput(Filled(9000, 1), {9000, 256})}));
  EXPECT_EQ(error.status, PIPELINE_OVER_BUDGET);
  EXPECT_CONTAINS(error.message, "but the budget is 8 MiB");
  EXPECT_EQ(PoolStats().scratch_bytes + PoolStats().edge_bytes, 0U);
  EXPECT_EQ(Values(Run(session, {TensorInput(Filled(1, 1), {1, 256})})), Filled(1, 2));
}

TEST_F(Sessions, BadInputsAreNamed) {
  const Session session = Open(Scaler(2));
  const std::vector<float> row = Filled(1, 1);
  const std::vector<int64_t> right = {1, 256};
  const std::vector<int64_t> wrong = {2, 128};
  const std::vector<int64_t> longer = {2, 256};
  const std::pair<std::vector<pipeline_input_t>, const char *> cases[] = {
      {{}, "lacks input 'x'"},
      {{TensorInput(row, right, "z")}, "no input named 'z'; the inputs are 'x'"},
      {{TensorInput(row, right), TensorInput(row, right)}, "given twice"},
      {{TensorInput(row, wrong)}, "must be ?x256, not 2x128"},
      {{TensorInput(row, longer)}, "it has 1024"},
      {{EncodedInput("")}, "must be a tensor of float32"},
      {{pipeline_input_t{}}, "set the 'size'"},
  };
  for (const auto &[inputs, message] : cases) {
    EXPECT_FALSE(Run(session, inputs));
    EXPECT_EQ(error.status, PIPELINE_BAD_INPUT);
    EXPECT_CONTAINS(error.message, message);
  }
}

TEST_F(Sessions, EverythingUnsupportedIsListedAtOnce) {
  EXPECT_FALSE(Open(OnnxWriter()
                        .Input("x")
                        .Node("Det", {"x"}, "a")
                        .Node("Det", {"a"}, "b")
                        .Node("Cast", {"b"}, "y", {{"to", {8}}})
                        .Output("y")
                        .Bytes()));
  EXPECT_EQ(error.status, PIPELINE_UNSUPPORTED);
  EXPECT_CONTAINS(error.message, "Tarn does not support Det; Cast to string");
}

TEST_F(Sessions, FilesThatAreNotModelsAreNamedForWhatTheyAre) {
  const std::pair<std::string, const char *> cases[] = {
      {"", "is empty"},
      {"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "Git LFS pointer"},
      {"\n<!DOCTYPE html><html>", "web page"},
      {"\xef\xbb\xbf<head>", "web page"},
      {R"({"error": "Invalid credentials"})", "JSON, such as a server's error"},
      {"PK\3\4archive/data.pkl", "zip file, as PyTorch and Keras save"},
      {std::string("\x38\0\0\0\0\0\0\0{\"w\"", 12), "safetensors file"},
      {Scaler(1).substr(0, 5000), "cut short"},
      {OnnxWriter().Input("x").Node("Relu", {"z"}, "y").Output("y").Bytes(),
       "reads 'z', which nothing before it produces"},
      {OnnxWriter().Weights("w", {3}, {1, 2}).Output("w").Bytes(), "is float32 3, but has 8 bytes"},
  };
  for (const auto &[content, message] : cases) {
    EXPECT_FALSE(Open(content));
    EXPECT_EQ(error.status, PIPELINE_BAD_MODEL);
    EXPECT_CONTAINS(error.message, message);
  }
}

TEST_F(Sessions, DeeplyNestedSubgraphsDoNotRecurse) {
  std::string graph;
  for (int depth = 0; depth < 10000; depth++) {
    graph = OnnxWriter::Field(1, OnnxWriter::Field(5, OnnxWriter::Field(6, graph)));
  }
  EXPECT_FALSE(Open(OnnxWriter::Field(7, graph)));
  EXPECT_EQ(error.status, PIPELINE_UNSUPPORTED);
  EXPECT_CONTAINS(error.message, "nest past the limit of 32 levels");
}

TEST_F(Sessions, DamagedModelsFailCleanlyOrRun) {
  const std::string model = OnnxWriter()
                                .Input("x")
                                .Weights("w", {2, 2, 1, 1}, {1, 2, 3, 4})
                                .Node("Conv", {"x", "w"}, "a",
                                      {{"strides", {1, 2}}, {"pads", {1, 0, 1, 0}}, {"group", {1}}})
                                .Node("MaxPool", {"a"}, "b", {{"kernel_shape", {2, 2}}})
                                .Node("Transpose", {"b"}, "c", {{"perm", {0, 2, 3, 1}}})
                                .Node("Concat", {"c", "c"}, "d", {{"axis", {2}}})
                                .Node("Softmax", {"d"}, "y", {{"axis", {1}}})
                                .Output("y")
                                .Bytes();
  std::mt19937 random = TestRandom();
  int ran = 0;
  for (int turn = 0; turn < 1500; turn++) {
    std::string damaged = model;
    damaged[Between(random, 0, static_cast<int>(model.size()) - 1)] =
        static_cast<char>(Between(random, 0, turn % 2 ? 5 : 255));
    const bool succeeded =
        Run(Open(damaged), {TensorInput(std::vector<float>(32, 1), {1, 2, 4, 4})}) != nullptr;
    ran += succeeded;
    ASSERT_TRUE(succeeded || error.status <= PIPELINE_UNSUPPORTED) << error.message;
  }
  EXPECT_GT(ran, 100);
}

}  // namespace
