#include <fstream>

#include "tests/support/support.h"

extern "C" {
#include "base/container.h"
}

namespace {

using Files = std::vector<std::pair<std::string, std::string>>;
using Limits = std::array<int64_t, 3>;  // Memory, free memory and cores.

constexpr int64_t kNone = INT64_MAX;

Limits LimitsOf(const Files &files) {
  const Folder folder;
  const std::string root = std::filesystem::path(folder.Write("root", "")).parent_path();
  for (const auto &[path, content] : files) {
    std::filesystem::create_directories(std::filesystem::path(root + path).parent_path());
    std::ofstream(root + path) << content;
  }
  container_limits_t limits;
  pipeline_error_t error;
  EXPECT_OK(container_read_limits(root.c_str(), &limits, &error));
  return {limits.memory_bytes, limits.free_bytes, limits.cores};
}

std::string Version2Mount(const std::string &group, const std::string &folder = "/cg") {
  return "30 23 0:26 " + group + " " + folder + " rw,nosuid shared:4 - cgroup2 cgroup2 rw\n";
}

TEST(Container, TheLeastOfNestedLimitsHolds) {
  const std::string overlay = "1 0 0:1 / / rw - overlay overlay " + std::string(9000, 'x') + "\n";
  EXPECT_EQ(LimitsOf({{"/proc/self/mountinfo", overlay + Version2Mount("/")},
                      {"/proc/self/cgroup", "0::/a/b/c\n"},
                      {"/cg/a/memory.max", "3000\n"},
                      {"/cg/a/memory.stat", "anon_thp 7\nanon 2500\nfile 400\n"},
                      {"/cg/a/cpu.max", "800000 100000\n"},
                      {"/cg/a/b/memory.max", "2000\n"},
                      {"/cg/a/b/memory.stat", "anon 100\n"},
                      {"/cg/a/b/cpu.max", "125000 50000\n"},
                      {"/cg/a/b/c/memory.max", "max\n"},
                      {"/cg/a/b/c/cpu.max", "max 100000\n"},
                      {"/cg/a/sibling/memory.max", "5\n"}}),
            (Limits{2000, 500, 3}));
}

TEST(Container, ANamespaceShowsItsOwnGroupAtTheTop) {
  EXPECT_EQ(LimitsOf({{"/proc/self/mountinfo", Version2Mount("/")},
                      {"/proc/self/cgroup", "0::/\n"},
                      {"/cg/memory.max", "4096\n"},
                      {"/cg/cpu.max", "10000 100000\n"}}),
            (Limits{4096, 4096, 1}));
}

TEST(Container, Version1HasAMountForEachController) {
  EXPECT_EQ(
      LimitsOf(
          {{"/proc/self/mountinfo",
            "1 0 0:1 /box /cg/cpuset rw - cgroup cgroup rw,cpuset\n"
            "2 0 0:2 /box /cg/cpu,cpuacct rw - cgroup cgroup rw,cpu,cpuacct\n"
            "3 0 0:3 /box /cg/memory rw master:9 - cgroup cgroup rw,memory\n" +
                Version2Mount("/", "/cg/unified")},
           {"/proc/self/cgroup", "5:cpuset:/box\n4:cpu,cpuacct:/box/job\n3:memory:/box\n0::/\n"},
           {"/cg/cpu,cpuacct/cpu.cfs_quota_us", "-1\n"},
           {"/cg/cpu,cpuacct/cpu.cfs_period_us", "100000\n"},
           {"/cg/cpu,cpuacct/job/cpu.cfs_quota_us", "200000\n"},
           {"/cg/cpu,cpuacct/job/cpu.cfs_period_us", "100000\n"},
           {"/cg/memory/memory.limit_in_bytes", "9223372036854771712\n"},
           {"/cg/memory/memory.stat", "rss 1\nhierarchical_memory_limit 8000\ntotal_rss 1000\n"}}),
      (Limits{8000, 7000, 2}));
}

TEST(Container, PathsMayHoldSpacesBackslashesAndColons) {
  EXPECT_EQ(LimitsOf({{"/proc/self/mountinfo",
                       "3 0 0:3 /a\\134x2db /c\\040g rw - cgroup cgroup rw,memory\n"},
                      {"/proc/self/cgroup", "3:memory:/a\\x2db/pod:1"},
                      {"/c g/pod:1/memory.limit_in_bytes", "700"}}),
            (Limits{700, 700, kNone}));
}

TEST(Container, AGroupThatIsNotTheProcessesSetsNoLimit) {
  for (const auto &[mounted, own] :
       Files{{"/box", "/boxer"}, {"/box", "/"}, {"/box", "/elsewhere"}, {"/", "/../other"}}) {
    EXPECT_EQ(LimitsOf({{"/proc/self/mountinfo", Version2Mount(mounted)},
                        {"/proc/self/cgroup", "0::" + own + "\n"},
                        {"/cg/memory.max", "4096\n"}}),
              (Limits{kNone, kNone, kNone}))
        << own;
  }
}

TEST(Container, AbsentOrSenselessFilesSetNoLimit) {
  EXPECT_EQ(LimitsOf({}), (Limits{kNone, kNone, kNone}));
  EXPECT_EQ(LimitsOf({{"/proc/self/mountinfo", "\n - \n1 - cgroup2 a b\n" + Version2Mount("/")},
                      {"/proc/self/cgroup", "\nnonsense\n0:\n0::/\n"},
                      {"/cg/memory.max", "99999999999999999999999\n"},
                      {"/cg/cpu.max", "100000 0\n"}}),
            (Limits{kNone, kNone, kNone}));
}

}  // namespace
