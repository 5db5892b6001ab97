#include "device/host/host_device.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/uio.h>
#include <unistd.h>

#include "base/container.h"
#include "base/memory.h"
#include "base/numbers.h"

enum { RESERVATION_FLAGS = MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE };

size_t host_physical_bytes(void) {
  return min_int(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE), container_memory_bytes());
}

pipeline_status_t host_memory(device_t *device, device_memory_t *out, pipeline_error_t *error) {
  (void)device;
  int64_t available_kib = 0;
  container_limits_t container = {0};
  int64_t resident_kib = 0;
  pipeline_status_t status =
      read_kernel_figure("/proc/meminfo", "MemAvailable:", &available_kib, error);
  if (!status) status = container_read_limits("", &container, error);
  if (!status) status = read_kernel_figure("/proc/self/status", "VmRSS:", &resident_kib, error);
  const int64_t available = available_kib ? available_kib * KIB : host_physical_bytes();
  out->free_bytes = min_int(available, container.free_bytes);
  out->total_bytes = host_physical_bytes();
  out->used_bytes = resident_kib * KIB;
  return status;
}

/* Aligned to the granule, so that each piece can be one huge page. */
static pipeline_status_t host_reserve(device_t *device, size_t bytes, char **out,
                                      pipeline_error_t *error) {
  (void)device;
  char *start = mmap(NULL, bytes + DEVICE_GRANULE, PROT_NONE, RESERVATION_FLAGS, -1, 0);
  if (start == MAP_FAILED) {
    return error_set(error, PIPELINE_OUT_OF_MEMORY, "cannot reserve %s of addresses: %m",
                     size_text(bytes).text);
  }
  size_t lead = -(uintptr_t)start % DEVICE_GRANULE;
  if (lead) munmap(start, lead);
  munmap(start + lead + bytes, DEVICE_GRANULE - lead);
  *out = start + lead;
  return PIPELINE_OK;
}

static void host_unreserve(device_t *device, char *address, size_t bytes) {
  (void)device;
  munmap(address, bytes);
}

static pipeline_status_t host_map(device_t *device, char *address, size_t bytes,
                                  pipeline_error_t *error) {
  (void)device;
  if (mprotect(address, bytes, PROT_READ | PROT_WRITE) != 0) {
    return error_set(error, PIPELINE_OUT_OF_MEMORY, "cannot map %s: %m", size_text(bytes).text);
  }
  madvise(address, bytes, MADV_HUGEPAGE);
  return PIPELINE_OK;
}

static void host_unmap(device_t *device, char *address, size_t bytes) {
  (void)device;
  madvise(address, bytes, MADV_DONTNEED);
  mprotect(address, bytes, PROT_NONE);
}

static pipeline_status_t host_move(device_t *device, char *from, char *to, size_t bytes,
                                   pipeline_error_t *error) {
  host_unmap(device, from, bytes);
  return host_map(device, to, bytes, error);
}

static pipeline_status_t host_stream_create(device_t *device, const char *name,
                                            device_urgency_t urgency, device_stream_t **out,
                                            pipeline_error_t *error) {
  (void)device;
  (void)name;
  (void)urgency;
  (void)error;
  *out = NULL;
  return PIPELINE_OK;
}

static void host_stream_rest(device_stream_t *stream, double awake_seconds) {
  (void)stream;
  (void)awake_seconds;
}

static void host_stream_destroy(device_stream_t *stream) {
  (void)stream;
}

static pipeline_status_t host_stream_wait(device_stream_t *stream, pipeline_error_t *error) {
  (void)stream;
  (void)error;
  return PIPELINE_OK;
}

static pipeline_status_t host_event_create(device_t *device, device_event_t **out,
                                           pipeline_error_t *error) {
  (void)device;
  (void)error;
  *out = NULL;
  return PIPELINE_OK;
}

static void host_event_ignore(device_t *device, device_event_t *event) {
  (void)device;
  (void)event;
}

static void host_stream_ignore(device_stream_t *stream, device_event_t *event) {
  (void)stream;
  (void)event;
}

static pipeline_status_t host_copy(device_stream_t *stream, void *to, const void *from,
                                   size_t bytes, pipeline_error_t *error) {
  (void)stream;
  (void)error;
  if (bytes) memcpy(to, from, bytes);
  return PIPELINE_OK;
}

static pipeline_status_t host_follow_foreign(device_stream_t *stream, void *foreign,
                                             pipeline_error_t *error) {
  (void)stream;
  (void)foreign;
  return error_set(error, PIPELINE_BAD_INPUT,
                   "the request has a CUDA stream, but it runs on the CPU");
}

/* The host reads any of its memory at full speed. */
static bool host_lock_pages(device_t *device, void *memory, size_t bytes) {
  (void)device;
  (void)memory;
  (void)bytes;
  return true;
}

static void host_unlock_pages(device_t *device, void *memory) {
  (void)device;
  (void)memory;
}

static bool host_is_page_locked(device_t *device, const void *memory) {
  (void)device;
  (void)memory;
  return true;
}

/* The kernel does the reading, so a GPU's address gives an error and not a signal. */
static bool host_can_read(device_t *device, const void *address) {
  (void)device;
  char byte;
  const struct iovec to = {&byte, 1};
  const struct iovec from = {(void *)address, 1};
  return process_vm_readv(getpid(), &to, 1, &from, 1, 0) == 1 || errno != EFAULT;
}

static void host_close(device_t *device, bool reset) {
  (void)reset;
  memory_free(device);
}

static const device_ops_t host_ops = {
    .close = host_close,
    .memory = host_memory,
    .reserve = host_reserve,
    .unreserve = host_unreserve,
    .map = host_map,
    .unmap = host_unmap,
    .move = host_move,
    .stream_create = host_stream_create,
    .stream_destroy = host_stream_destroy,
    .stream_rest = host_stream_rest,
    .event_create_sleeping = host_event_create,
    .stream_wait = host_stream_wait,
    .event_create = host_event_create,
    .event_destroy = host_event_ignore,
    .event_record = host_stream_ignore,
    .event_wait = host_event_ignore,
    .stream_follow = host_stream_ignore,
    .stream_follow_foreign = host_follow_foreign,
    .lock_pages = host_lock_pages,
    .unlock_pages = host_unlock_pages,
    .is_page_locked = host_is_page_locked,
    .can_read = host_can_read,
    .upload = host_copy,
    .download = host_copy,
    .download_locked = host_copy,
};

/* Reservations count against `ulimit -v`. Under it, about ten must fit beside the heap. */
static void size_regions(device_t *device) {
  int64_t limit = min_int(host_physical_bytes(), 64 * GIB);
  struct rlimit addresses;
  const bool scarce = getrlimit(RLIMIT_AS, &addresses) == 0 && addresses.rlim_cur != RLIM_INFINITY;
  if (scarce) limit = min_int(limit, (int64_t)(addresses.rlim_cur / 16));
  device->region_limit = round_up(limit, DEVICE_GRANULE);
  device->ample_regions = scarce ? 3 : 16;
}

pipeline_status_t host_device_open(device_t **out, pipeline_error_t *error) {
  *out = memory_take(sizeof **out);
  if (!*out) return error_no_memory(error);
  **out = (device_t){&host_ops, {DEVICE_HOST, 0}, "cpu", "the host's processors"};
  size_regions(*out);
  return PIPELINE_OK;
}
