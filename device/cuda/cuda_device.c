#include "device/cuda/cuda_device.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "device/cuda/stream.h"
#include "device/host/host_device.h"

enum { TURING_MINOR = 5, AMPLE_REGIONS = 128 };

static pipeline_status_t cuda_memory(device_t *device, device_memory_t *out,
                                     pipeline_error_t *error) {
  cuda_enter(device);
  CUresult result = cuda.cuMemGetInfo(&out->free_bytes, &out->total_bytes);
  cuda_leave();
  out->used_bytes = out->total_bytes - out->free_bytes;
  if (result || !((cuda_device_t *)device)->integrated) {
    return cuda_status(result, "read the GPU's memory figures", error);
  }
  /* The driver counts the page cache as used, though the kernel would give that up. */
  device_memory_t host;
  const pipeline_status_t status = host_memory(device, &host, error);
  out->free_bytes = min_int(host.free_bytes, out->total_bytes);
  out->used_bytes = out->total_bytes - out->free_bytes;
  return status;
}

static pipeline_status_t cuda_reserve(device_t *device, size_t bytes, char **out,
                                      pipeline_error_t *error) {
  CUdeviceptr address = 0;
  cuda_enter(device);
  CUresult result = cuda.cuMemAddressReserve(&address, bytes, DEVICE_GRANULE, 0, 0);
  cuda_leave();
  *out = (char *)address;
  return cuda_status(result, "reserve GPU addresses", error);
}

static void cuda_unreserve(device_t *device, char *address, size_t bytes) {
  cuda_enter(device);
  cuda.cuMemAddressFree((CUdeviceptr)address, bytes);
  cuda_leave();
}

static CUmemLocation location_of(const device_t *device) {
  return (CUmemLocation){.type = CU_MEM_LOCATION_TYPE_DEVICE, .id = device->id.ordinal};
}

/* The mapping takes over the caller's reference, so unmapping frees the piece. */
static CUresult map_piece(const device_t *device, CUmemGenericAllocationHandle piece,
                          CUdeviceptr address, size_t bytes) {
  CUresult result = cuda.cuMemMap(address, bytes, 0, piece, 0);
  cuda.cuMemRelease(piece);
  if (result != CUDA_SUCCESS) return result;
  CUmemAccessDesc access = {location_of(device), CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  result = cuda.cuMemSetAccess(address, bytes, &access, 1);
  if (result != CUDA_SUCCESS) cuda.cuMemUnmap(address, bytes);
  return result;
}

static CUmemAllocationProp properties_of(const device_t *device) {
  return (CUmemAllocationProp){.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                               .location = location_of(device)};
}

/* Under WSL, a mapping that the host has no memory for is "not ready". */
static pipeline_status_t mapping_status(CUresult result, const char *action,
                                        pipeline_error_t *error) {
  return cuda_status(result == CUDA_ERROR_NOT_READY ? CUDA_ERROR_OUT_OF_MEMORY : result, action,
                     error);
}

static pipeline_status_t cuda_map(device_t *device, char *address, size_t bytes,
                                  pipeline_error_t *error) {
  const CUmemAllocationProp properties = properties_of(device);
  CUmemGenericAllocationHandle piece;
  cuda_enter(device);
  CUresult result = cuda.cuMemCreate(&piece, bytes, &properties, 0);
  if (!result) result = map_piece(device, piece, (CUdeviceptr)address, bytes);
  cuda_leave();
  return mapping_status(result, "take GPU memory", error);
}

static pipeline_status_t cuda_move(device_t *device, char *from, char *to, size_t bytes,
                                   pipeline_error_t *error) {
  CUmemGenericAllocationHandle piece;
  cuda_enter(device);
  CUresult result = cuda.cuMemRetainAllocationHandle(&piece, from);
  cuda.cuMemUnmap((CUdeviceptr)from, bytes);
  if (!result) result = map_piece(device, piece, (CUdeviceptr)to, bytes);
  cuda_leave();
  return mapping_status(result, "move GPU memory", error);
}

static void cuda_unmap(device_t *device, char *address, size_t bytes) {
  cuda_enter(device);
  cuda.cuMemUnmap((CUdeviceptr)address, bytes);
  cuda_leave();
}

static bool cuda_lock_pages(device_t *device, void *memory, size_t bytes) {
  cuda_enter(device);
  CUresult result = cuda.cuMemHostRegister(memory, bytes, 0);
  cuda_leave();
  return result == CUDA_SUCCESS;
}

static void cuda_unlock_pages(device_t *device, void *memory) {
  cuda_enter(device);
  cuda.cuMemHostUnregister(memory);
  cuda_leave();
}

typedef struct pointer_facts {
  CUresult result;
  unsigned type; /* A CUmemorytype, or 0 for memory that the driver does not know. */
  unsigned managed;
  unsigned mapped;
  int ordinal;
} pointer_facts_t;

/* Asked in this form, the driver gives no error for memory that it does not know. */
static pointer_facts_t ask_about(device_t *device, const void *address) {
  CUpointer_attribute which[] = {CU_POINTER_ATTRIBUTE_MEMORY_TYPE, CU_POINTER_ATTRIBUTE_IS_MANAGED,
                                 CU_POINTER_ATTRIBUTE_MAPPED, CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL};
  pointer_facts_t facts = {.ordinal = -1};
  void *answers[] = {&facts.type, &facts.managed, &facts.mapped, &facts.ordinal};
  cuda_enter(device);
  facts.result = cuda.cuPointerGetAttributes(COUNT_OF(which), which, answers, (CUdeviceptr)address);
  cuda_leave();
  return facts;
}

static bool cuda_is_page_locked(device_t *device, const void *memory) {
  return ask_about(device, memory).type != 0;
}

/* Page-locked and managed memory are within any GPU's reach. If the driver cannot say, the GPU is
 * lost, and the request will report that. */
static bool cuda_can_read(device_t *device, const void *address) {
  const pointer_facts_t facts = ask_about(device, address);
  if (facts.result) return facts.result != CUDA_ERROR_INVALID_VALUE;
  return facts.managed || facts.type == CU_MEMORYTYPE_HOST ||
         (facts.type == CU_MEMORYTYPE_DEVICE && facts.mapped &&
          facts.ordinal == device->id.ordinal);
}

static void cuda_close(device_t *base, bool reset) {
  cuda_device_t *device = (cuda_device_t *)base;
  if (device->context) cuda.cuDevicePrimaryCtxRelease(device->handle);
  if (reset) cuda.cuDevicePrimaryCtxReset(device->handle);
  memory_free(device);
}

static const device_ops_t cuda_ops = {
    .close = cuda_close,
    .memory = cuda_memory,
    .reserve = cuda_reserve,
    .unreserve = cuda_unreserve,
    .map = cuda_map,
    .unmap = cuda_unmap,
    .move = cuda_move,
    .stream_create = cuda_stream_create,
    .stream_destroy = cuda_stream_destroy,
    .stream_wait = cuda_stream_wait,
    .stream_rest = cuda_stream_rest,
    .event_create_sleeping = cuda_event_create_sleeping,
    .event_create = cuda_event_create,
    .event_destroy = cuda_event_destroy,
    .event_record = cuda_event_record,
    .event_wait = cuda_event_wait,
    .stream_follow = cuda_stream_follow,
    .stream_follow_foreign = cuda_stream_follow_foreign,
    .stream_enter = cuda_stream_enter,
    .stream_leave = cuda_leave,
    .lock_pages = cuda_lock_pages,
    .unlock_pages = cuda_unlock_pages,
    .is_page_locked = cuda_is_page_locked,
    .can_read = cuda_can_read,
    .upload = cuda_upload,
    .download = cuda_download,
    .download_locked = cuda_download_locked,
    .graph_begin = cuda_graph_begin,
    .graph_end = cuda_graph_end,
    .graph_launch = cuda_graph_launch,
    .graph_destroy = cuda_graph_destroy,
};

static int attribute(const cuda_device_t *device, CUdevice_attribute which) {
  int value = 0;
  cuda.cuDeviceGetAttribute(&value, which, device->handle);
  return value;
}

static pipeline_status_t check_capabilities(const cuda_device_t *device, pipeline_error_t *error) {
  int driver = 0;
  cuda.cuDriverGetVersion(&driver);
  if (driver / 1000 < CUDA_VERSION / 1000) {
    return error_set(error, PIPELINE_UNSUPPORTED,
                     "the NVIDIA driver supports CUDA %d, but this Tarn was built for CUDA %d; "
                     "update the driver",
                     driver / 1000, CUDA_VERSION / 1000);
  }
  if (device->generation * 10 + device->minor < CUDA_TURING * 10 + TURING_MINOR) {
    return error_set(
        error, PIPELINE_UNSUPPORTED,
        "%s cannot be used: it has compute capability %d.%d, and Tarn needs 7.5 or later "
        "(device 'cpu' runs without a GPU)",
        device->base.product, device->generation, device->minor);
  }
  if (!attribute(device, CU_DEVICE_ATTRIBUTE_VIRTUAL_MEMORY_MANAGEMENT_SUPPORTED)) {
    return error_set(error, PIPELINE_UNSUPPORTED,
                     "%s cannot be used: it lacks virtual memory management, as a vGPU does unless "
                     "unified memory is enabled for it (device 'cpu' runs without a GPU)",
                     device->base.product);
  }
  const CUmemAllocationProp properties = properties_of(&device->base);
  size_t granule = DEVICE_GRANULE;
  const CUresult result =
      cuda.cuMemGetAllocationGranularity(&granule, &properties, CU_MEM_ALLOC_GRANULARITY_MINIMUM);
  if (result || DEVICE_GRANULE % granule == 0) return cuda_status(result, "query the GPU", error);
  return error_set(error, PIPELINE_UNSUPPORTED,
                   "%s cannot be used: it maps memory in units of %s, and Tarn needs units of %s",
                   device->base.product, size_text(granule).text, size_text(DEVICE_GRANULE).text);
}

/* Lets one GPU test the choices that Tarn makes for others. It only ever takes abilities away,
 * since the code that is loaded is still the real card's. */
static pipeline_status_t imitate(cuda_device_t *device, pipeline_error_t *error) {
  static const struct {
    const char *name;
    int generation, minor, multiprocessors, shared_kib;
  } cards[] = {{"7.5", 7, 5, 40, 64}, {"8.6", 8, 6, 72, 99}, {"12.0", 12, 0, 84, 99}};
  const char *name = getenv("TARN_IMITATE");
  if (!name || !*name) return PIPELINE_OK;
  for (size_t i = 0; i < COUNT_OF(cards) && device->generation == CUDA_HOPPER; i++) {
    if (strcmp(name, cards[i].name) != 0) continue;
    device->generation = cards[i].generation;
    device->minor = cards[i].minor;
    device->multiprocessors = (int)min_int(device->multiprocessors, cards[i].multiprocessors);
    device->shared_bytes = (int)min_int(device->shared_bytes, cards[i].shared_kib << 10);
    return PIPELINE_OK;
  }
  return error_set(error, PIPELINE_BAD_CONFIG,
                   "TARN_IMITATE is '%s'; use 7.5, 8.6 or 12.0, on a Hopper GPU", name);
}

static pipeline_status_t attach(cuda_device_t *device, int ordinal, pipeline_error_t *error) {
  device_t *base = &device->base;
  size_t total = 0;
  CUresult result = cuda.cuDeviceGet(&device->handle, ordinal);
  if (!result) result = cuda.cuDeviceGetName(base->product, sizeof base->product, device->handle);
  if (!result) result = cuda.cuDeviceTotalMem(&total, device->handle);
  if (result) return cuda_status(result, "query the GPU", error);
  base->region_limit = round_up((int64_t)total, DEVICE_GRANULE);
  base->ample_regions = AMPLE_REGIONS;
  device->multiprocessors = attribute(device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  device->generation = attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR);
  device->shared_bytes = attribute(device, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
  device->minor = attribute(device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
  device->integrated = attribute(device, CU_DEVICE_ATTRIBUTE_INTEGRATED);
  pipeline_status_t status = check_capabilities(device, error);
  if (status == PIPELINE_OK) status = imitate(device, error);
  if (status != PIPELINE_OK) return status;
  return cuda_status(cuda.cuDevicePrimaryCtxRetain(&device->context, device->handle),
                     "create a CUDA context", error);
}

pipeline_status_t cuda_device_open(int ordinal, device_t **out, pipeline_error_t *error) {
  cuda_device_t *device = memory_zeroed(1, sizeof *device);
  if (!device) return error_no_memory(error);
  device->base.ops = &cuda_ops;
  device->base.id = (device_id_t){DEVICE_CUDA, ordinal};
  snprintf(device->base.name, sizeof device->base.name, "cuda:%d", ordinal);
  pipeline_status_t status = attach(device, ordinal, error);
  if (status != PIPELINE_OK) {
    cuda_close(&device->base, false);
    return status;
  }
  *out = &device->base;
  return PIPELINE_OK;
}
