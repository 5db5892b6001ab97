// The public API wrapped for tests, with owners for its handles, so that a test that stops at a
// failed assertion still releases them.
#ifndef TARN_TESTS_SUPPORT_API_H
#define TARN_TESTS_SUPPORT_API_H

#include <memory>

#include "tests/support/onnx_writer.h"
#include "tests/support/support.h"

struct Release {
  void operator()(pipeline_t *pipeline) const {
    pipeline_release(pipeline);
  }
  void operator()(pipeline_session_t *session) const {
    pipeline_session_release(session);
  }
  void operator()(pipeline_result_t *result) const {
    pipeline_result_release(result);
  }
};

using Pipeline = std::unique_ptr<pipeline_t, Release>;
using Session = std::unique_ptr<pipeline_session_t, Release>;
using Result = std::unique_ptr<pipeline_result_t, Release>;

// RGB pixels, black at first.
struct Picture {
  Picture(int width, int height);
  Picture &Fill(int left, int top, int across, int down, std::array<uint8_t, 3> color);
  pipeline_input_t Input(const char *name = nullptr) const;

  int width;
  int height;
  std::vector<uint8_t> rgb;
};

// The request options that ApiTest::Run passes on.
struct Choices {
  std::vector<std::pair<const char *, const char *>> overrides;
  std::vector<const char *> outputs;
  pipeline_memory_t output_memory = PIPELINE_MEMORY_HOST;
};

// An input made by EncodedInput or TensorInput borrows its arguments, which must outlive it.
pipeline_input_t EncodedInput(const std::string &bytes);
pipeline_input_t TensorInput(const std::vector<float> &values, const std::vector<int64_t> &shape,
                             const char *name = nullptr);

// Follows a path of field names and list positions, such as "lines/0/text".
const pipeline_value_t *At(const Result &result, const std::string &path);
double NumberAt(const Result &result, const std::string &path);
std::string TextAt(const Result &result, const std::string &path);
// Every number under the path, in order.
std::vector<double> NumbersAt(const Result &result, const std::string &path);

// The lanes that a model step ran on.
std::vector<double> LanesOf(const Result &result, const char *step);

pipeline_pool_stats_t PoolStats();

// A fixture that ends each test by checking that the pool holds nothing after a trim, and that
// nothing keeps the library from shutting down. Its helpers return null on failure, and leave the
// reason in `error`.
class ApiTest : public testing::Test {
 protected:
  void TearDown() override;

  Pipeline LoadFile(const std::string &path);
  Pipeline Load(const std::string &yaml);
  Session Open(const std::string &model, const char *precision = nullptr,
               const char *graphs = nullptr);
  Result Run(const Pipeline &pipeline, const std::vector<pipeline_input_t> &inputs,
             const Choices &choices = {});
  Result Run(const Session &session, const std::vector<pipeline_input_t> &inputs);
  // The result's outputs as JSON, or the error's message if there is no result.
  static std::string Json(const Result &result);
  static void ExpectNear(const std::vector<double> &got, const std::vector<double> &expected,
                         double tolerance = 1e-5);
  Result Accounts(const Pipeline &pipeline);
  pipeline_model_stats_t Account(const Pipeline &pipeline, const char *model);
  void Configure(pipeline_pool_options_t options);
  void SetBudget(uint64_t bytes);

  Folder folder;
  static thread_local pipeline_error_t error;
};

#endif
