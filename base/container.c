/* /proc/self/cgroup gives the process's group in each hierarchy, and /proc/self/mountinfo says
 * which part of that hierarchy can be seen, and where. See cgroups(7) and proc(5). */
#include "base/container.h"

#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/numbers.h"

/* Version 1 writes "no limit" as a number near INT64_MAX. */
#define LARGEST_LIMIT (INT64_MAX / 2)

typedef struct reader {
  const char *root;
  container_limits_t limits;
  pipeline_status_t status; /* Once it is a failure, no more files are opened. */
  pipeline_error_t *error;
} reader_t;

typedef struct mount {
  char *group; /* The group that is seen at `folder`. */
  char *folder;
  const char *controllers; /* With commas between, or NULL for version 2. */
} mount_t;

/* ---- The kernel's text files ----------------------------------------------------------------- */

/* NULL if it cannot be opened. `name` starts with a slash. */
static FILE *open_text(reader_t *reader, const char *folder, const char *name) {
  char path[PATH_MAX];
  const int length = snprintf(path, sizeof path, "%s%s%s", reader->root, folder, name);
  if (reader->status || length >= PATH_MAX) return NULL;
  FILE *file = fopen(path, "re");
  pipeline_error_t cause;
  if (!file && file_failure(PIPELINE_UNSUPPORTED, &cause) != PIPELINE_UNSUPPORTED) {
    reader->status =
        error_set(reader->error, PIPELINE_OUT_OF_MEMORY, "%s: %s", path, cause.message);
  }
  return file;
}

/* Reads a line without its end, and drops what does not fit. False after the last line. */
static bool next_line(FILE *file, char *line, int size) {
  if (!fgets(line, size, file)) return false;
  char *end = line + strcspn(line, "\n");
  for (int skipped = (unsigned char)*end; skipped != '\n' && skipped != EOF;) skipped = getc(file);
  *end = '\0';
  return true;
}

/* The number at `position`, from 0, among those after `key`. It is 0 if there is none. */
static int64_t figure_of(reader_t *reader, const char *folder, const char *name, const char *key,
                         int position) {
  FILE *file = open_text(reader, folder, name);
  if (!file) return 0;
  int64_t figure = 0;
  char line[256];
  while (!figure && next_line(file, line, sizeof line)) {
    if (strncmp(line, key, strlen(key)) != 0) continue;
    char *next = line + strlen(key);
    for (int i = 0; i <= position; i++) figure = strtoll(next, &next, 10);
  }
  fclose(file);
  return figure;
}

pipeline_status_t read_kernel_figure(const char *path, const char *key, int64_t *figure,
                                     pipeline_error_t *error) {
  reader_t reader = {"", .error = error};
  *figure = figure_of(&reader, "", path, key, 0);
  return reader.status;
}

/* ---- One group's limits ---------------------------------------------------------------------- */

static bool is_limit(int64_t figure) {
  return figure > 0 && figure <= LARGEST_LIMIT;
}

/* `used_key` names the line of memory.stat that counts the memory that no file backs. */
static void limit_memory(reader_t *reader, const char *folder, int64_t limit,
                         const char *used_key) {
  if (!is_limit(limit)) return;
  const int64_t used = clamp_int(figure_of(reader, folder, "/memory.stat", used_key, 0), 0, limit);
  reader->limits.memory_bytes = min_int(reader->limits.memory_bytes, limit);
  reader->limits.free_bytes = min_int(reader->limits.free_bytes, limit - used);
}

static void limit_cores(reader_t *reader, int64_t quota, int64_t period) {
  if (!is_limit(quota) || !is_limit(period)) return;
  reader->limits.cores = min_int(reader->limits.cores, divide_up(quota, period));
}

static void read_version_2(reader_t *reader, const char *folder) {
  limit_memory(reader, folder, figure_of(reader, folder, "/memory.max", "", 0), "anon ");
  limit_cores(reader, figure_of(reader, folder, "/cpu.max", "", 0),
              figure_of(reader, folder, "/cpu.max", "", 1));
}

static void read_version_1_memory(reader_t *reader, const char *folder) {
  const int64_t own = figure_of(reader, folder, "/memory.limit_in_bytes", "", 0);
  /* This one also covers the groups above that the mount hides. */
  const int64_t above = figure_of(reader, folder, "/memory.stat", "hierarchical_memory_limit ", 0);
  limit_memory(reader, folder, own, "total_rss ");
  limit_memory(reader, folder, above, "total_rss ");
}

static void read_version_1_cpu(reader_t *reader, const char *folder) {
  limit_cores(reader, figure_of(reader, folder, "/cpu.cfs_quota_us", "", 0),
              figure_of(reader, folder, "/cpu.cfs_period_us", "", 0));
}

/* ---- Finding the groups ---------------------------------------------------------------------- */

/* Whether `word` is one of those between the commas of `list`. An empty list has the empty word. */
static bool lists(const char *list, const char *word) {
  for (;; list++) {
    const size_t length = strcspn(list, ",");
    if (length == strlen(word) && strncmp(list, word, length) == 0) return true;
    list += length;
    if (!*list) return false;
  }
}

/* mountinfo writes a space or a backslash in a path as a backslash and three octal digits. */
static char *unescape(char *path) {
  char *to = path;
  for (const char *from = path; *from; from++) {
    if (*from == '\\' && strspn(from + 1, "01234567") >= 3) {
      *to++ = (char)strtol((char[]){from[1], from[2], from[3], '\0'}, NULL, 8);
      from += 3;
    } else {
      *to++ = *from;
    }
  }
  *to = '\0';
  return path;
}

/* A line is "id parent device group folder options... - type source controllers". False unless it
 * is a mount of control groups. */
static bool parse_mount(char *line, mount_t *out) {
  char *tail = strstr(line, " - ");
  if (!tail) return false;
  tail += strlen(" - ");
  const char *type = strsep(&tail, " ");
  strsep(&tail, " ");
  for (int i = 0; i < 3; i++) strsep(&line, " ");
  char *group = strsep(&line, " ");
  char *folder = strsep(&line, " ");
  if (!folder || !tail) return false;
  const bool version_1 = strcmp(type, "cgroup") == 0;
  *out = (mount_t){unescape(group), unescape(folder), version_1 ? tail : NULL};
  return version_1 || strcmp(type, "cgroup2") == 0;
}

/* The part of `group` that is below the mount's own, or NULL if the mount does not show it. */
static const char *path_within(const mount_t *mount, const char *group) {
  const size_t length = strcmp(mount->group, "/") == 0 ? 0 : strlen(mount->group);
  if (strncmp(group, mount->group, length) != 0) return NULL;
  const char *rest = group + length;
  if (!*rest || strcmp(rest, "/") == 0) return "";
  const bool outside = strcmp(rest, "/..") == 0 || strncmp(rest, "/../", 4) == 0;
  return *rest == '/' && !outside ? rest : NULL;
}

/* Writes the folder of the process's group for `controller`, which is "" in version 2. */
static bool find_folder(reader_t *reader, const mount_t *mount, const char *controller,
                        char folder[PATH_MAX]) {
  FILE *file = open_text(reader, "/proc/self", "/cgroup");
  if (!file) return false;
  const char *rest = NULL;
  char line[PATH_MAX];
  while (!rest && next_line(file, line, sizeof line)) {
    char *group = line; /* A line is "id:controllers:group". */
    strsep(&group, ":");
    const char *controllers = strsep(&group, ":");
    if (group && lists(controllers, controller)) rest = path_within(mount, group);
  }
  fclose(file);
  return rest && snprintf(folder, PATH_MAX, "%s%s", mount->folder, rest) < PATH_MAX;
}

/* Calls `read_group` on the process's group, and on each above it that the mount shows. */
static void read_groups(reader_t *reader, const mount_t *mount, const char *controller,
                        void (*read_group)(reader_t *reader, const char *folder)) {
  char folder[PATH_MAX];
  if (!lists(mount->controllers ? mount->controllers : "", controller) ||
      !find_folder(reader, mount, controller, folder)) {
    return;
  }
  for (;;) {
    read_group(reader, folder);
    char *slash = strrchr(folder + strlen(mount->folder), '/');
    if (!slash) return;
    *slash = '\0';
  }
}

pipeline_status_t container_read_limits(const char *root, container_limits_t *out,
                                        pipeline_error_t *error) {
  reader_t reader = {root, {INT64_MAX, INT64_MAX, INT64_MAX}, .error = error};
  FILE *file = open_text(&reader, "/proc/self", "/mountinfo");
  char line[PATH_MAX];
  while (file && next_line(file, line, sizeof line)) {
    mount_t mount;
    if (!parse_mount(line, &mount)) continue;
    read_groups(&reader, &mount, "", read_version_2);
    read_groups(&reader, &mount, "memory", read_version_1_memory);
    read_groups(&reader, &mount, "cpu", read_version_1_cpu);
  }
  if (file) fclose(file);
  *out = reader.limits;
  return reader.status;
}

/* What a shortage has cut short is used, but not remembered. */
static container_limits_t remembered_limits(void) {
  static atomic_int_least64_t memory_bytes;
  static atomic_int_least64_t cores; /* It is 0 until both are set. */
  container_limits_t limits;
  if (cores) return (container_limits_t){memory_bytes, .cores = cores};
  if (container_read_limits("", &limits, NULL) == PIPELINE_OK) {
    memory_bytes = limits.memory_bytes;
    cores = limits.cores;
  }
  return limits;
}

int64_t container_memory_bytes(void) {
  return remembered_limits().memory_bytes;
}

int64_t container_cores(void) {
  return remembered_limits().cores;
}
