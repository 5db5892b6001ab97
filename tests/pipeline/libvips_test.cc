#include <dlfcn.h>
#include <gtest/gtest.h>

#include <thread>
#include <vector>

extern "C" {
#include "pipeline/image/libvips.h"
}

namespace {

constexpr char kDomain[] = "VIPS";
constexpr int kWarning = 1 << 4;

void VisitManyTimes() {
  const char *const no_signs[] = {nullptr};
  for (int i = 0; i < 50000; i++) {
    library_visit_t visit = {kDomain, no_signs};
    ASSERT_EQ(library_visit_begin(&visit, nullptr), PIPELINE_OK);
    library_visit_end(&visit);
  }
}

void WarnAsTheProgram() {
  using GlibLog = void(const char *domain, int level, const char *format, ...);
  void *library = dlopen(LIBVIPS_FILE, RTLD_NOW | RTLD_NOLOAD);
  reinterpret_cast<GlibLog *>(dlsym(library, "g_log"))(kDomain, kWarning, "the program's own");
  dlclose(library);
}

TEST(Libvips, ThreadsThatVisitAtOncePrintNothingAndLeaveTheProgramsHandlerInForce) {
  if (libvips_open(nullptr) != PIPELINE_OK) GTEST_SKIP() << "it needs libvips";
  int heard = 0;
  const unsigned handler = libvips.g_log_set_handler(
      kDomain, kWarning,
      [](const char *, int, const char *, void *count) { ++*static_cast<int *>(count); }, &heard);

  testing::internal::CaptureStderr();
  std::vector<std::thread> threads(8);
  for (std::thread &thread : threads) thread = std::thread(VisitManyTimes);
  for (std::thread &thread : threads) thread.join();
  EXPECT_EQ(testing::internal::GetCapturedStderr().substr(0, 200), "");

  WarnAsTheProgram();
  EXPECT_EQ(heard, 1);
  libvips.g_log_remove_handler(kDomain, handler);
}

}  // namespace
