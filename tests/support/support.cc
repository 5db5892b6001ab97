#include "tests/support/support.h"

#include <fstream>
#include <sstream>

const char *TestDevice() {
  const char *name = getenv("TARN_TEST_DEVICE");
  return name ? name : "cpu";
}

device_t *OpenedTestDevice() {
  static device_t *const device = [] {
    device_id_t id;
    device_t *opened = nullptr;
    pipeline_error_t error;
    if (device_choose(TestDevice(), &id, &error) || device_open(id, &opened, &error)) {
      throw std::runtime_error(error.message);
    }
    return opened;
  }();
  return device;
}

std::mt19937 TestRandom() {
  const char *name = testing::UnitTest::GetInstance()->current_test_info()->name();
  return std::mt19937(std::hash<std::string>()(name) + GTEST_FLAG_GET(random_seed));
}

int Between(std::mt19937 &random, int low, int high) {
  return std::uniform_int_distribution<int>(low, high)(random);
}

std::string ReadFile(const std::string &path) {
  std::ifstream file(path, std::ios::binary);
  if (!file) throw std::runtime_error("cannot read " + path);
  std::ostringstream content;
  content << file.rdbuf();
  return content.str();
}

Folder::Folder() {
  std::string pattern = testing::TempDir() + "/tarn-XXXXXX";
  if (!mkdtemp(pattern.data())) throw std::runtime_error("cannot create " + pattern);
  path_ = pattern;
}

Folder::~Folder() {
  std::error_code ignored;
  std::filesystem::remove_all(path_, ignored);
}

std::string Folder::Write(const std::string &name, const std::string &content) const {
  std::ofstream(path_ / name, std::ios::binary) << content;
  return path_ / name;
}

int main(int argc, char **argv) {
  testing::InitGoogleTest(&argc, argv);
  printf("Device %s, --gtest_random_seed=%d\n", TestDevice(), GTEST_FLAG_GET(random_seed));
  return RUN_ALL_TESTS();
}
