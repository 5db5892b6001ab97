#include "device/cuda/stream.h"

#include <nvtx3/nvToolsExtCuda.h>
#include <stdatomic.h>

#include "base/memory.h"
#include "base/numbers.h"

enum { SLEEPING_EVENT = CU_EVENT_DISABLE_TIMING | CU_EVENT_BLOCKING_SYNC };

/* Nodes of a graph that may run at the same time. */
typedef struct wave {
  size_t count;
  CUgraphNode nodes[16];
} wave_t;

struct device_stream {
  device_t *device;
  CUstream handle;
  CUstream capture;  /* For recording library calls. It is created at first need. */
  CUevent alarm;     /* What cuda_stream_rest sleeps on. */
  CUevent joint;     /* For following a stream of the caller's. */
  CUgraph recording; /* NULL unless a graph is being built. */
  wave_t last_wave;
  wave_t wave_before;
  bool last_is_kernel;
  bool recording_failed;
  /* `finished` equals `queued` while a wait has covered all the work that was queued, and the next
   * wait can then skip the driver. */
  atomic_uint_least64_t queued;
  atomic_uint_least64_t finished;
};

/* Use in place of cuda_leave after a call that queues work. */
static void leave_busy(device_stream_t *stream) {
  stream->queued++;
  cuda_leave();
}

pipeline_status_t cuda_stream_create(device_t *device, const char *name, device_urgency_t urgency,
                                     device_stream_t **out, pipeline_error_t *error) {
  device_stream_t *stream = memory_zeroed(1, sizeof *stream);
  if (!stream) return error_no_memory(error);
  stream->device = device;
  device_count_objects(device, 1);
  cuda_enter(device);
  /* CUDA's default priority is 0, and lower numbers come first. */
  CUresult result =
      cuda.cuStreamCreateWithPriority(&stream->handle, CU_STREAM_NON_BLOCKING, -(int)urgency);
  if (!result) result = cuda.cuEventCreate(&stream->alarm, SLEEPING_EVENT);
  if (!result) result = cuda.cuEventCreate(&stream->joint, CU_EVENT_DISABLE_TIMING);
  if (!result) nvtxNameCuStreamA(stream->handle, name);
  cuda_leave();
  if (result) cuda_stream_destroy(stream);
  *out = result ? NULL : stream;
  return cuda_status(result, "create a stream", error);
}

void cuda_stream_destroy(device_stream_t *stream) {
  if (!stream) return;
  cuda_enter(stream->device);
  if (stream->handle) cuda.cuStreamDestroy(stream->handle);
  if (stream->capture) cuda.cuStreamDestroy(stream->capture);
  if (stream->alarm) cuda.cuEventDestroy(stream->alarm);
  if (stream->joint) cuda.cuEventDestroy(stream->joint);
  device_count_objects(stream->device, -1);
  cuda_leave();
  memory_free(stream);
}

pipeline_status_t cuda_stream_wait(device_stream_t *stream, pipeline_error_t *error) {
  const uint64_t queued = stream->queued;
  if (queued == stream->finished) return PIPELINE_OK;
  cuda_enter(stream->device);
  CUresult result = cuda.cuStreamSynchronize(stream->handle);
  cuda_leave();
  if (!result) stream->finished = queued;
  return cuda_status(result, "finish the GPU's work", error);
}

void cuda_stream_rest(device_stream_t *stream, double awake_seconds) {
  const uint64_t queued = stream->queued;
  if (queued == stream->finished) return;
  cuda_enter(stream->device);
  CUresult result = cuda.cuEventRecord(stream->alarm, stream->handle);
  const double until = monotonic_seconds() + awake_seconds;
  if (!result) result = CUDA_ERROR_NOT_READY;
  while (result == CUDA_ERROR_NOT_READY) {
    result =
        (monotonic_seconds() < until ? cuda.cuEventQuery : cuda.cuEventSynchronize)(stream->alarm);
  }
  cuda_leave();
  if (!result) stream->finished = queued;
}

static pipeline_status_t create_event(device_t *device, unsigned flags, device_event_t **out,
                                      pipeline_error_t *error) {
  CUevent event = NULL;
  cuda_enter(device);
  CUresult result = cuda.cuEventCreate(&event, flags);
  cuda_leave();
  *out = (device_event_t *)event;
  device_count_objects(device, result == CUDA_SUCCESS);
  return cuda_status(result, "create an event", error);
}

pipeline_status_t cuda_event_create(device_t *device, device_event_t **out,
                                    pipeline_error_t *error) {
  return create_event(device, CU_EVENT_DISABLE_TIMING, out, error);
}

pipeline_status_t cuda_event_create_sleeping(device_t *device, device_event_t **out,
                                             pipeline_error_t *error) {
  return create_event(device, SLEEPING_EVENT, out, error);
}

void cuda_event_destroy(device_t *device, device_event_t *event) {
  if (!event) return;
  cuda_enter(device);
  cuda.cuEventDestroy((CUevent)event);
  device_count_objects(device, -1);
  cuda_leave();
}

void cuda_event_record(device_stream_t *stream, device_event_t *event) {
  cuda_enter(stream->device);
  cuda.cuEventRecord((CUevent)event, stream->handle);
  cuda_leave();
}

void cuda_event_wait(device_t *device, device_event_t *event) {
  cuda_enter(device);
  cuda.cuEventSynchronize((CUevent)event);
  cuda_leave();
}

void cuda_stream_follow(device_stream_t *stream, device_event_t *event) {
  cuda_enter(stream->device);
  cuda.cuStreamWaitEvent(stream->handle, (CUevent)event, 0);
  leave_busy(stream);
}

pipeline_status_t cuda_stream_follow_foreign(device_stream_t *stream, void *foreign,
                                             pipeline_error_t *error) {
  cuda_enter(stream->device);
  CUresult result = cuda.cuEventRecord(stream->joint, foreign);
  if (!result) result = cuda.cuStreamWaitEvent(stream->handle, stream->joint, 0);
  leave_busy(stream);
  if (result != CUDA_ERROR_INVALID_HANDLE && result != CUDA_ERROR_INVALID_CONTEXT) {
    return cuda_status(result, "follow the request's stream", error);
  }
  return error_set(error, PIPELINE_BAD_INPUT,
                   "the request's stream is not one of %s's primary context", stream->device->name);
}

void *cuda_stream_enter(device_stream_t *stream) {
  cuda_enter(stream->device);
  stream->queued++; /* Nothing waits for the stream until the caller has left. */
  return stream->handle;
}

pipeline_status_t cuda_upload(device_stream_t *stream, void *to, const void *from, size_t bytes,
                              pipeline_error_t *error) {
  if (!bytes) return PIPELINE_OK;
  cuda_enter(stream->device);
  CUresult result = cuda.cuMemcpyHtoDAsync((CUdeviceptr)to, from, bytes, stream->handle);
  leave_busy(stream);
  return cuda_status(result, "copy to the GPU", error);
}

pipeline_status_t cuda_download_locked(device_stream_t *stream, void *to, const void *from,
                                       size_t bytes, pipeline_error_t *error) {
  if (!bytes) return PIPELINE_OK;
  cuda_enter(stream->device);
  CUresult result = cuda.cuMemcpyDtoHAsync(to, (CUdeviceptr)from, bytes, stream->handle);
  leave_busy(stream);
  return cuda_status(result, "copy from the GPU", error);
}

pipeline_status_t cuda_download(device_stream_t *stream, void *to, const void *from, size_t bytes,
                                pipeline_error_t *error) {
  if (!bytes) return PIPELINE_OK;
  cuda_enter(stream->device);
  /* A copy to pageable memory would wait for the stream inside the driver, where it holds up other
   * threads' calls. */
  CUresult result = cuda.cuStreamSynchronize(stream->handle);
  if (!result) result = cuda.cuMemcpyDtoHAsync(to, (CUdeviceptr)from, bytes, stream->handle);
  if (!result) result = cuda.cuStreamSynchronize(stream->handle);
  cuda_leave();
  return cuda_status(result, "copy from the GPU", error);
}

static unsigned extent(unsigned given) {
  return given ? given : 1;
}

static bool kernels_overlap(const device_stream_t *stream) {
  return ((const cuda_device_t *)stream->device)->generation >= CUDA_HOPPER;
}

/* Returns the place for a new node, which must follow those of `wave_before`. */
static CUgraphNode *next_node(device_stream_t *stream, bool joins_wave) {
  wave_t *wave = &stream->last_wave;
  if (!joins_wave || wave->count == COUNT_OF(wave->nodes)) {
    stream->wave_before = *wave;
    wave->count = 0;
  }
  return &wave->nodes[wave->count++];
}

/* Where kernels can overlap by themselves, a graph is one chain. Elsewhere it has branches. */
static CUresult record_kernel(device_stream_t *stream, const CUDA_KERNEL_NODE_PARAMS *node,
                              const CUlaunchAttribute *cluster, bool overlaps) {
  static const CUgraphEdgeData overlapping = {.from_port = CU_GRAPH_KERNEL_NODE_PORT_PROGRAMMATIC,
                                              .type = CU_GRAPH_DEPENDENCY_TYPE_PROGRAMMATIC};
  const CUgraphEdgeData *edge =
      stream->last_is_kernel && kernels_overlap(stream) ? &overlapping : NULL;
  CUgraphNode *added = next_node(stream, overlaps && !kernels_overlap(stream));
  CUresult result = cuda.cuGraphAddKernelNode(added, stream->recording, NULL, 0, node);
  if (!result && cluster) {
    result = cuda.cuGraphKernelNodeSetAttribute(*added, cluster->id, &cluster->value);
  }
  stream->last_is_kernel = true;
  for (size_t i = 0; i < stream->wave_before.count && !result; i++) {
    result = cuda.cuGraphAddDependencies_v2(stream->recording, &stream->wave_before.nodes[i], added,
                                            edge, 1);
  }
  return result;
}

static CUresult start_kernel(device_stream_t *stream, const CUDA_KERNEL_NODE_PARAMS *node,
                             const CUlaunchAttribute *cluster) {
  CUlaunchAttribute attributes[2];
  CUlaunchConfig config = {node->gridDimX,       node->gridDimY,  node->gridDimZ,
                           node->blockDimX,      node->blockDimY, node->blockDimZ,
                           node->sharedMemBytes, stream->handle,  attributes};
  if (kernels_overlap(stream)) {
    attributes[config.numAttrs++] =
        (CUlaunchAttribute){CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                            .value.programmaticStreamSerializationAllowed = 1};
  }
  if (cluster) attributes[config.numAttrs++] = *cluster;
  return cuda.cuLaunchKernelEx(&config, node->func, node->kernelParams, NULL);
}

pipeline_status_t cuda_launch(device_stream_t *stream, const cuda_launch_t *launch,
                              pipeline_error_t *error) {
  void *arguments[] = {(void *)launch->argument};
  CUDA_KERNEL_NODE_PARAMS node = {
      .func = launch->function,
      .gridDimX = extent(launch->grid[0]),
      .gridDimY = extent(launch->grid[1]),
      .gridDimZ = extent(launch->grid[2]),
      .blockDimX = extent(launch->block[0]),
      .blockDimY = extent(launch->block[1]),
      .blockDimZ = 1,
      .sharedMemBytes = launch->shared_bytes,
      .kernelParams = arguments,
  };
  const CUlaunchAttribute cluster = {CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION,
                                     .value.clusterDim = {launch->cluster, 1, 1}};
  const CUlaunchAttribute *attribute = launch->cluster ? &cluster : NULL;
  const CUresult result = stream->recording
                              ? record_kernel(stream, &node, attribute, launch->overlaps)
                              : start_kernel(stream, &node, attribute);
  stream->queued++;
  return cuda_status(result, "launch a kernel", error);
}

pipeline_status_t cuda_library_begin(device_stream_t *stream, CUstream *out,
                                     pipeline_error_t *error) {
  *out = stream->handle;
  if (!stream->recording) return PIPELINE_OK;
  if (((cuda_device_t *)stream->device)->has_lost_a_capture) {
    return error_set(error, PIPELINE_BUSY, "an earlier capture was broken");
  }
  CUresult result = stream->capture ? CUDA_SUCCESS
                                    : cuda.cuStreamCreate(&stream->capture, CU_STREAM_NON_BLOCKING);
  *out = stream->capture;
  if (!result) result = cuda.cuStreamBeginCapture(*out, CU_STREAM_CAPTURE_MODE_THREAD_LOCAL);
  return cuda_status(result, "capture a library call", error);
}

void cuda_library_end(device_stream_t *stream) {
  stream->queued++;
  if (!stream->recording) return;
  CUgraph call = NULL;
  stream->last_is_kernel = false;
  CUresult result = cuda.cuStreamEndCapture(stream->capture, &call);
  if (result == CUDA_ERROR_STREAM_CAPTURE_INVALIDATED) {
    ((cuda_device_t *)stream->device)->has_lost_a_capture = true;
  }
  if (!result) {
    CUgraphNode *added = next_node(stream, false);
    result = cuda.cuGraphAddChildGraphNode(added, stream->recording, stream->wave_before.nodes,
                                           stream->wave_before.count, call);
  }
  if (call) cuda.cuGraphDestroy(call);
  if (result) stream->recording_failed = true;
}

bool cuda_graph_begin(device_stream_t *stream) {
  stream->last_wave.count = stream->wave_before.count = 0;
  stream->recording_failed = false;
  cuda_enter(stream->device);
  if (cuda.cuGraphCreate(&stream->recording, 0)) stream->recording = NULL;
  cuda_leave();
  return stream->recording != NULL;
}

device_graph_t *cuda_graph_end(device_stream_t *stream) {
  CUgraphExec graph = NULL;
  cuda_enter(stream->device);
  if (stream->recording_failed || cuda.cuGraphInstantiateWithFlags(&graph, stream->recording, 0)) {
    graph = NULL;
  }
  cuda.cuGraphDestroy(stream->recording);
  cuda_leave();
  stream->recording = NULL;
  device_count_objects(stream->device, graph != NULL);
  return (device_graph_t *)graph;
}

pipeline_status_t cuda_graph_launch(device_stream_t *stream, device_graph_t *graph,
                                    pipeline_error_t *error) {
  cuda_enter(stream->device);
  CUresult result = cuda.cuGraphLaunch((CUgraphExec)graph, stream->handle);
  leave_busy(stream);
  return cuda_status(result, "launch a graph", error);
}

void cuda_graph_destroy(device_t *device, device_graph_t *graph) {
  cuda_enter(device);
  cuda.cuGraphExecDestroy((CUgraphExec)graph);
  device_count_objects(device, -1);
  cuda_leave();
}
