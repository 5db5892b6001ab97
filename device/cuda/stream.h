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
  unsigned grid[3];  /* 0 stands for 1. */
  unsigned block[2]; /* Likewise. */
  unsigned shared_bytes;
  const void *argument; /* Each kernel takes one struct by value. */
} cuda_launch_t;

/* These three need the context to be current. From Hopper on, a kernel may start before the one
 * ahead of it has ended, and must wait for that itself. */
pipeline_status_t cuda_launch(device_stream_t *stream, const cuda_launch_t *launch,
                              pipeline_error_t *error);
/* Brackets one library call, which must run on `*out`. */
pipeline_status_t cuda_library_begin(device_stream_t *stream, CUstream *out,
                                     pipeline_error_t *error);
void cuda_library_end(device_stream_t *stream);

/* The rest implement device_ops_t. */
pipeline_status_t cuda_stream_create(device_t *device, const char *name, device_stream_t **out,
                                     pipeline_error_t *error);
void cuda_stream_destroy(device_stream_t *stream);
pipeline_status_t cuda_stream_wait(device_stream_t *stream, pipeline_error_t *error);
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
