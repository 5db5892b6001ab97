/* Preloaded, this tells a process that it may run on 64 cores, and has it read /proc/self's
 * `cgroup` and `mountinfo` from the folder $LARGE_HOST_FILES. */
#include <dlfcn.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { CORES = 64 };

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): glibc's are reserved.
int sched_getaffinity(pid_t process, size_t size, cpu_set_t *cores) {
  (void)process;
  CPU_ZERO_S(size, cores);
  for (int core = 0; core < CORES; core++) CPU_SET_S(core, size, cores);
  return 0;
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): likewise.
FILE *fopen(const char *path, const char *mode) {
  FILE *(*open_file)(const char *, const char *) = dlsym(RTLD_NEXT, "fopen");
  if (strcmp(path, "/proc/self/cgroup") != 0 && strcmp(path, "/proc/self/mountinfo") != 0) {
    return open_file(path, mode);
  }
  char moved[PATH_MAX];
  snprintf(moved, sizeof moved, "%s%s", getenv("LARGE_HOST_FILES"), strrchr(path, '/'));
  return open_file(moved, mode);
}
