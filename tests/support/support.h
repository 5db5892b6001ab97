// What the suites share. They run from the top of the repository, or of the bundle.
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

// $TARN_TEST_DEVICE, else "cpu". No test skips: if the device is missing, they fail.
const char *TestDevice();
device_t *OpenedTestDevice();

// Seeded by the test's name and --gtest_random_seed, which a failing run prints.
std::mt19937 TestRandom();
int Between(std::mt19937 &random, int low, int high);

std::string ReadFile(const std::string &path);

// Removed, with its content, when it goes out of scope.
class Folder {
 public:
  Folder();
  ~Folder();
  Folder(const Folder &) = delete;
  Folder &operator=(const Folder &) = delete;
  // Returns the file's path.
  std::string Write(const std::string &name, const std::string &content) const;

 private:
  std::filesystem::path path_;
};

// Use with a pipeline_error_t named `error`.
#define ASSERT_OK(call) ASSERT_EQ(call, PIPELINE_OK) << error.message
#define EXPECT_OK(call) EXPECT_EQ(call, PIPELINE_OK) << error.message
#define EXPECT_CONTAINS(text, part) EXPECT_PRED_FORMAT2(testing::IsSubstring, part, text)

#endif
