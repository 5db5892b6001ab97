// Models that meet a shape for the first time, cannot be captured, or lose their file while
// loading.
#include "tests/pipeline/faulty_device.h"
#include "tests/support/api.h"

namespace {

class OddModels : public ApiTest {
 protected:
  // It gives twice the sum of each 3x3 window.
  Pipeline LoadConvolution() {
    folder.Write("m.onnx", OnnxWriter()
                               .Input("x")
                               .Weights("w", {1, 1, 3, 3}, std::vector<float>(9, 2))
                               .Node("Conv", {"x", "w"}, "y")
                               .Output("y")
                               .Bytes());
    return Load(
        "{version: 1, inputs: {x: {type: float32, shape: [1, 1, 3, width]}}, models: {m: m.onnx},"
        " steps: {y: {model: m, from: x}}, outputs: {y: y}}");
  }

  void ExpectRight(const Pipeline &pipeline, int width, float value) {
    const Result result =
        Run(pipeline, {TensorInput(std::vector<float>(3 * width, value), {1, 1, 3, width})});
    ExpectNear(NumbersAt(result, "y"), std::vector<double>(width - 2, 18 * value), 1e-3);
  }
};

// While it exists, the test device has `ops`, which start as its own.
struct ChangedDevice {
  ChangedDevice() : device(device_seats(TestDevice())->device) {
    real = device->ops;
    ops = *real;
    device->ops = &ops;
  }
  ~ChangedDevice() {
    device->ops = real;
  }

  device_t *device;
  device_ops_t ops;
  static inline const device_ops_t *real;
};

TEST_F(OddModels, AnUnseenShapeAllocatesLoadsAndCapturesNothing) {
  FaultyDevice device;
  const Pipeline pipeline = LoadConvolution();
  ExpectRight(pipeline, 500, 1);
  const pipeline_model_stats_t before = Account(pipeline, "m");
  device.FailAfter(0);
  for (int width = 3; width < 100; width++) ExpectRight(pipeline, width, 2);
  EXPECT_EQ(device.FailAfter(-1), 0) << "the device was asked for memory, a stream or an event";
  const pipeline_model_stats_t after = Account(pipeline, "m");
  EXPECT_EQ(after.runs, before.runs + 97) << "one run for each request, and none to tune";
  EXPECT_EQ(after.loads, before.loads);
  EXPECT_EQ(after.graphs_built, before.graphs_built);
}

TEST_F(OddModels, OneThatCannotBeCapturedRunsWithoutAGraph) {
  static int attempts;
  attempts = 0;
  ChangedDevice device;
  // The host records nothing, so its capture fails at the start, and a GPU's at the end.
  device.ops.graph_begin = [](device_stream_t *stream) {
    attempts++;
    return ChangedDevice::real->graph_begin && ChangedDevice::real->graph_begin(stream);
  };
  device.ops.graph_end = [](device_stream_t *stream) -> device_graph_t * {
    device_graph_t *graph = ChangedDevice::real->graph_end(stream);
    if (graph) ChangedDevice::real->graph_destroy(device_seats(TestDevice())->device, graph);
    return nullptr;
  };
  const Pipeline pipeline = LoadConvolution();
  for (int turn = 0; turn < 5; turn++) ExpectRight(pipeline, 40, turn);
  EXPECT_EQ(attempts, 1);
  EXPECT_EQ(Account(pipeline, "m").graphs_built, 0U);
}

TEST_F(OddModels, ExternalDataThatIsCutShortDuringALoadIsAnError) {
  const auto field = OnnxWriter::Field;
  // float32 1024x1024, in the file "data".
  const std::string tensor = "\x08\x80\x08\x08\x80\x08\x10\x01\x70\x01" + field(8, "w") +
                             field(13, field(1, "location") + field(2, "data"));
  const std::string model =
      OnnxWriter().Input("x").Node("MatMul", {"x", "w"}, "y").Output("y").Bytes() +
      field(7, field(5, tensor));
  static std::string data;
  data = folder.Write("data", std::string(4 * MIB, '\0'));
  {
    ChangedDevice device;
    // Between the import and the upload.
    device.ops.reserve = [](device_t *own, size_t bytes, char **out, pipeline_error_t *failure) {
      std::filesystem::resize_file(data, 100);
      return ChangedDevice::real->reserve(own, bytes, out, failure);
    };
    EXPECT_FALSE(Open(model));
    EXPECT_EQ(error.status, PIPELINE_BAD_MODEL);
    EXPECT_CONTAINS(error.message, "file 'data': it was cut short while it was being read");
  }
  std::filesystem::resize_file(data, 4 * MIB);
  EXPECT_TRUE(Open(model)) << error.message;
}

}  // namespace
