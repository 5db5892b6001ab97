// What the C++ suites share. The environment chooses the device, so the same tests run on the CPU
// and on a GPU. They run from the top of the repository, or of the folder that `./dev bundle`
// makes.
#ifndef TARN_TESTS_SUPPORT_SUPPORT_H
#define TARN_TESTS_SUPPORT_SUPPORT_H

#include <gtest/gtest.h>
#include <tarn/pipeline.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <filesystem>
#include <numeric>
#include <random>
#include <string>
#include <vector>

extern "C" {
#include "base/memory.h"
#include "base/numbers.h"
#include "pool/edges.h"
}

// The name of the device to test: $TARN_TEST_DEVICE, or else "cpu". If that device is missing,
// tests fail and do not skip.
const char *TestDevice();
device_t *OpenedTestDevice();

// A generator seeded by the test's name and --gtest_random_seed, which every run prints.
std::mt19937 TestRandom();
// A random integer from `low` to `high`, both included.
int Between(std::mt19937 &random, int low, int high);

std::string ReadFile(const std::string &path);

// A temporary folder, which is removed with its content when it goes out of scope.
class Folder {
 public:
  Folder();
  ~Folder();
  Folder(const Folder &) = delete;
  Folder &operator=(const Folder &) = delete;
  // Writes a file in the folder, and returns its path.
  std::string Write(const std::string &name, const std::string &content) const;

 private:
  std::filesystem::path path_;
};

// ASSERT_OK and EXPECT_OK need a pipeline_error_t named `error` in scope.
#define ASSERT_OK(call) ASSERT_EQ(call, PIPELINE_OK) << error.message
#define EXPECT_OK(call) EXPECT_EQ(call, PIPELINE_OK) << error.message
#define EXPECT_CONTAINS(text, part) EXPECT_PRED_FORMAT2(testing::IsSubstring, part, text)

#endif
