/* What the rest of the library needs of a device: pages, streams, events, copies and graphs. The
 * host implements it too, so that the pool, plans and scheduler run unchanged without a GPU. Every
 * function may be called from any thread; a stream belongs to one thread at a time, unless it is
 * used only for copies, events and waits. */
#ifndef TARN_DEVICE_DEVICE_H
#define TARN_DEVICE_DEVICE_H

#include "base/error.h"

/* Addresses are reserved and mapped in multiples of this, on every device. */
#define DEVICE_GRANULE ((size_t)2 << 20)

typedef enum device_kind { DEVICE_HOST, DEVICE_CUDA } device_kind_t;

typedef struct device_id {
  device_kind_t kind;
  int ordinal;
} device_id_t;

typedef struct device device_t;
typedef struct device_stream device_stream_t;
typedef struct device_event device_event_t;
typedef struct device_graph device_graph_t;

/* When streams have kernels ready together, those of the more urgent stream start first. */
typedef enum device_urgency {
  DEVICE_ROUTINE,
  DEVICE_FAVOURED,
  DEVICE_URGENT,
  DEVICE_URGENCIES
} device_urgency_t;

typedef struct device_memory {
  size_t total_bytes;
  size_t free_bytes;
  /* For a GPU, what all processes use of it. For the host, this process's resident memory. */
  size_t used_bytes;
} device_memory_t;

typedef struct device_ops {
  /* Frees the device. `reset` also destroys the GPU's context, for every user of it in the
   * process. */
  void (*close)(device_t *device, bool reset);
  pipeline_status_t (*memory)(device_t *device, device_memory_t *out, pipeline_error_t *error);

  pipeline_status_t (*reserve)(device_t *device, size_t bytes, char **out, pipeline_error_t *error);
  void (*unreserve)(device_t *device, char *address, size_t bytes);
  /* Backs reserved addresses with one physical piece, whose content is undefined. */
  pipeline_status_t (*map)(device_t *device, char *address, size_t bytes, pipeline_error_t *error);
  /* Frees exactly one piece that `map` or `move` made. It does not wait for work that uses it. */
  void (*unmap)(device_t *device, char *address, size_t bytes);
  /* Like unmapping `from` and mapping `to`, but spares the driver clearing a new piece. `from` is
   * unmapped even on failure. */
  pipeline_status_t (*move)(device_t *device, char *from, char *to, size_t bytes,
                            pipeline_error_t *error);

  pipeline_status_t (*stream_create)(device_t *device, const char *name, device_urgency_t urgency,
                                     device_stream_t **out, pipeline_error_t *error);
  void (*stream_destroy)(device_stream_t *stream);
  pipeline_status_t (*stream_wait)(device_stream_t *stream, pipeline_error_t *error);

  /* Waits for the stream's work as stream_wait does, but keeps a core busy for only `awake_seconds`
   * and then sleeps. It answers later, and reports no failure, so follow it with stream_wait. */
  void (*stream_rest)(device_stream_t *stream, double awake_seconds);

  /* Creates an event whose event_wait sleeps, and which costs a little more to record. */
  pipeline_status_t (*event_create_sleeping)(device_t *device, device_event_t **out,
                                             pipeline_error_t *error);
  pipeline_status_t (*event_create)(device_t *device, device_event_t **out,
                                    pipeline_error_t *error);
  void (*event_destroy)(device_t *device, device_event_t *event);
  /* Makes the event stand for the work now on the stream. event_record, event_wait and
   * stream_follow return no status: the stream's next stream_wait reports a failure. */
  void (*event_record)(device_stream_t *stream, device_event_t *event);
  /* Blocks the calling thread until the event's work is done. */
  void (*event_wait)(device_t *device, device_event_t *event);
  /* Later work on the stream waits for the event; the host does not. */
  void (*stream_follow)(device_stream_t *stream, device_event_t *event);
  /* Later work on the stream waits for all that is now on `foreign`, a CUDA stream of the
   * program's. The host device refuses with PIPELINE_BAD_INPUT. */
  pipeline_status_t (*stream_follow_foreign)(device_stream_t *stream, void *foreign,
                                             pipeline_error_t *error);
  /* stream_enter and stream_leave bracket a user's own CUDA calls. stream_enter makes the context
   * current and returns the CUDA stream. Both pointers are NULL on the host. */
  void *(*stream_enter)(device_stream_t *stream);
  void (*stream_leave)(void);

  /* Page-locks host memory, so that copies of it are fast and do not block. Locking itself is slow.
   * Returns false if the driver refuses. */
  bool (*lock_pages)(device_t *device, void *memory, size_t bytes);
  void (*unlock_pages)(device_t *device, void *memory);
  /* Whether Tarn, or anything else in the process, has page-locked this memory. */
  bool (*is_page_locked)(device_t *device, const void *memory);
  /* Whether a kernel could read the byte at an address that a caller gives. */
  bool (*can_read)(device_t *device, const void *address);

  /* Queues a copy from the host to the device. `from` must stay as it is until the stream has been
   * waited for. */
  pipeline_status_t (*upload)(device_stream_t *stream, void *to, const void *from, size_t bytes,
                              pipeline_error_t *error);
  /* Copies to the host after the stream's earlier work, and returns when the bytes have arrived. */
  pipeline_status_t (*download)(device_stream_t *stream, void *to, const void *from, size_t bytes,
                                pipeline_error_t *error);
  /* Queues a copy to page-locked host memory. The bytes are there once the stream has been waited
   * for. */
  pipeline_status_t (*download_locked)(device_stream_t *stream, void *to, const void *from,
                                       size_t bytes, pipeline_error_t *error);

  /* After graph_begin returns true, launches on the stream are recorded instead of run, until
   * graph_end, which gives NULL if the graph cannot be built. All four graph_* pointers are NULL on
   * a device that has no graphs. */
  bool (*graph_begin)(device_stream_t *stream);
  device_graph_t *(*graph_end)(device_stream_t *stream);
  pipeline_status_t (*graph_launch)(device_stream_t *stream, device_graph_t *graph,
                                    pipeline_error_t *error);
  void (*graph_destroy)(device_t *device, device_graph_t *graph);
} device_ops_t;

struct device {
  const device_ops_t *ops;
  device_id_t id;
  char name[24];     /* "cpu" or "cuda:0" */
  char product[128]; /* "NVIDIA H100 80GB HBM3" */
  /* The bytes of addresses that a region of unknown size should reserve. */
  size_t region_limit;
  int ample_regions; /* How many regions of `region_limit` leave the process addresses to spare. */
  /* Streams, events, graphs and library handles that exist. Use device_count_objects. */
  int64_t objects;
};

/* Adds `change` to the device's count of driver objects, atomically, and returns the new count. */
static inline int64_t device_count_objects(device_t *device, int change) {
  return __atomic_add_fetch(&device->objects, change, __ATOMIC_RELAXED);
}

typedef pipeline_status_t device_copy_t(device_stream_t *stream, void *to, const void *from,
                                        size_t bytes, pipeline_error_t *error);
/* Does a device's `upload` or either download a slice at a time. The driver holds up other threads
 * while it copies memory that is not page-locked, and this lets them in between. */
pipeline_status_t device_copy_in_slices(device_copy_t *copy, device_stream_t *stream, void *to,
                                        const void *from, size_t bytes, pipeline_error_t *error);

/* The machine's memory, or its container's limit if that is less. */
size_t host_physical_bytes(void);

/* Resolves "auto" (or NULL), "cpu", "cuda" or "cuda:N" without creating a context. "auto" gives
 * the host only where there is no GPU: one that is present but unusable is an error. */
pipeline_status_t device_choose(const char *name, device_id_t *out, pipeline_error_t *error);
pipeline_status_t device_open(device_id_t id, device_t **out, pipeline_error_t *error);

#endif
