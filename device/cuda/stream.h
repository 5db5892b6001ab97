/* CUDA streams, and the work that goes on them.
 *
 * A graph is built node by node, without stream capture: a device-wide synchronise elsewhere in
 * the process would break a capture, and fail itself. Only calls into cuDNN and cuBLASLt are
 * captured, one at a time, on a private stream. */
#ifndef TARN_DEVICE_CUDA_STREAM_H
#define TARN_DEVICE_CUDA_STREAM_H

#include "device/cuda/cuda_device.h"

typedef struct cuda_launch {
  CUfunction function;
  unsigned grid[3];  /* The blocks along x, y and z; 0 stands for 1. */
  unsigned block[2]; /* A block's threads along x and y; 0 stands for 1. */
  unsigned shared_bytes;
  const void *argument; /* Each kernel takes one struct by value. */
  unsigned cluster; /* The blocks along x that form a cluster, from Hopper on; 0 for no clusters. */
  /* Whether it may run beside the launches before it, back to the latest for which this is false.
   */
  bool overlaps;
} cuda_launch_t;

/* Queues a kernel, or adds it to the graph that is being recorded. The context must be current.
 * From Hopper on, a kernel may start before the one ahead of it has ended, and must wait for that
 * itself, with await_earlier_kernels. */
pipeline_status_t cuda_launch(device_stream_t *stream, const cuda_launch_t *launch,
                              pipeline_error_t *error);
/* cuda_library_begin and cuda_library_end bracket one call into cuDNN or cuBLASLt, which must run
 * on the stream `*out`. The context must be current. If beginning fails, do not call the end.
 *
 * For a graph, the call is captured. A thread that synchronises the whole device meanwhile breaks
 * the capture, gets an error itself, and may crash in the driver. So after that has happened once,
 * beginning always fails on the device while a graph is being recorded. */
pipeline_status_t cuda_library_begin(device_stream_t *stream, CUstream *out,
                                     pipeline_error_t *error);
void cuda_library_end(device_stream_t *stream);

/* The functions below implement the members of device_ops_t, where their contracts are. */
pipeline_status_t cuda_stream_create(device_t *device, const char *name, device_urgency_t urgency,
                                     device_stream_t **out, pipeline_error_t *error);
void cuda_stream_destroy(device_stream_t *stream);
pipeline_status_t cuda_stream_wait(device_stream_t *stream, pipeline_error_t *error);
void cuda_stream_rest(device_stream_t *stream, double awake_seconds);
pipeline_status_t cuda_event_create_sleeping(device_t *device, device_event_t **out,
                                             pipeline_error_t *error);
pipeline_status_t cuda_event_create(device_t *device, device_event_t **out,
                                    pipeline_error_t *error);
void cuda_event_destroy(device_t *device, device_event_t *event);
void cuda_event_record(device_stream_t *stream, device_event_t *event);
void cuda_event_wait(device_t *device, device_event_t *event);
void cuda_stream_follow(device_stream_t *stream, device_event_t *event);
pipeline_status_t cuda_stream_follow_foreign(device_stream_t *stream, void *foreign,
                                             pipeline_error_t *error);
void *cuda_stream_enter(device_stream_t *stream);
pipeline_status_t cuda_upload(device_stream_t *stream, void *to, const void *from, size_t bytes,
                              pipeline_error_t *error);
pipeline_status_t cuda_download(device_stream_t *stream, void *to, const void *from, size_t bytes,
                                pipeline_error_t *error);
pipeline_status_t cuda_download_locked(device_stream_t *stream, void *to, const void *from,
                                       size_t bytes, pipeline_error_t *error);
bool cuda_graph_begin(device_stream_t *stream);
device_graph_t *cuda_graph_end(device_stream_t *stream);
pipeline_status_t cuda_graph_launch(device_stream_t *stream, device_graph_t *graph,
                                    pipeline_error_t *error);
void cuda_graph_destroy(device_t *device, device_graph_t *graph);

#endif
