/* The limits that the process's control group sets on memory and processor time, as Docker,
 * Kubernetes and systemd do. The system's usual figures are those of the whole machine, so defaults
 * taken from them would get a container killed or throttled. Both versions of cgroups are read. */
#ifndef TARN_BASE_CONTAINER_H
#define TARN_BASE_CONTAINER_H

#include "base/error.h"

/* Each is the least of the process's own group and those above it, or INT64_MAX for no limit. */
typedef struct container_limits {
  int64_t memory_bytes;
  int64_t free_bytes; /* What the group's processes leave of it. Cached files count as free. */
  int64_t cores;      /* The quota of processor time, rounded up to whole cores. */
} container_limits_t;

/* Reads the limits as they are now. `root` is put before every path: it is "" for the real files.
 * A file that is absent or makes no sense sets no limit, and only a shortage of descriptors or
 * memory is a failure. */
pipeline_status_t container_read_limits(const char *root, container_limits_t *out,
                                        pipeline_error_t *error);

/* The process's `memory_bytes` and `cores`, which are remembered once they have been read. */
int64_t container_memory_bytes(void);
int64_t container_cores(void);

/* Reads the number after `key` at the start of a line of one of the kernel's text files. It is 0 if
 * the file or the key is absent, and only a shortage is a failure. */
pipeline_status_t read_kernel_figure(const char *path, const char *key, int64_t *figure,
                                     pipeline_error_t *error);

#endif
