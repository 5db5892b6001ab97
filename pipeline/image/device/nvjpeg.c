/* nvJPEG, opened at first need. Its functions are declared here, with plain pointers for their
 * objects, so that building Tarn does not need its header. Each returns 0 for success. */
#include "base/memory.h"
#include "base/numbers.h"
#include "base/shared_library.h"
#include "pipeline/image/device/jpeg_library.h"
#include "pipeline/image/libvips.h"

#ifdef TARN_HAS_CUDA
#include <cuda.h>
#endif

#if defined(CUDA_VERSION) && CUDA_VERSION < 13000
const char nvjpeg_file[] = "libnvjpeg.so.12";
#else
const char nvjpeg_file[] = "libnvjpeg.so.13";
#endif

/* Values of nvJPEG's enumerations and flags, which are part of its ABI. */
enum { BACKEND_DEFAULT = 0, BACKEND_GPU_HYBRID = 2, BACKEND_HARDWARE = 3 };
enum { OUTPUT_PACKED_RGB = 5 };
enum { INTERPOLATE_CHROMA = 1 << 5 }; /* As libjpeg does. */

typedef struct allocator {
  int (*take)(void *context, void **out, size_t bytes, void *stream);
  int (*give_back)(void *context, void *memory, size_t bytes, void *stream);
  void *context;
} allocator_t;

typedef struct planes {
  void *data[4];
  size_t row_bytes[4];
} planes_t;

#define NVJPEG_FUNCTIONS(F)                                                                       \
  F(int, nvjpegGetProperty, (int property, int *out))                                             \
  F(int, nvjpegCreateExV2,                                                                        \
    (int backend, allocator_t *device, allocator_t *pinned, unsigned flags, void **out))          \
  F(int, nvjpegDestroy, (void *handle))                                                           \
  F(int, nvjpegDecoderCreate, (void *handle, int backend, void **out))                            \
  F(int, nvjpegDecoderDestroy, (void *decoder))                                                   \
  F(int, nvjpegDecoderStateCreate, (void *handle, void *decoder, void **out))                     \
  F(int, nvjpegJpegStateDestroy, (void *state))                                                   \
  F(int, nvjpegJpegStreamCreate, (void *handle, void **out))                                      \
  F(int, nvjpegJpegStreamDestroy, (void *parsed))                                                 \
  F(int, nvjpegDecodeParamsCreate, (void *handle, void **out))                                    \
  F(int, nvjpegDecodeParamsSetOutputFormat, (void *settings, int format))                         \
  F(int, nvjpegDecodeParamsDestroy, (void *settings))                                             \
  F(int, nvjpegBufferPinnedCreateV2, (void *handle, allocator_t *allocator, void **out))          \
  F(int, nvjpegBufferPinnedDestroy, (void *buffer))                                               \
  F(int, nvjpegBufferDeviceCreateV2, (void *handle, allocator_t *allocator, void **out))          \
  F(int, nvjpegBufferDeviceDestroy, (void *buffer))                                               \
  F(int, nvjpegStateAttachPinnedBuffer, (void *state, void *buffer))                              \
  F(int, nvjpegStateAttachDeviceBuffer, (void *state, void *buffer))                              \
  F(int, nvjpegJpegStreamParse,                                                                   \
    (void *handle, const uint8_t *data, size_t bytes, int keep_metadata, int copy, void *parsed)) \
  F(int, nvjpegJpegStreamGetFrameDimensions, (void *parsed, unsigned *width, unsigned *height))   \
  F(int, nvjpegDecodeJpegHost,                                                                    \
    (void *handle, void *decoder, void *state, void *settings, void *parsed))                     \
  F(int, nvjpegDecodeJpegTransferToDevice,                                                        \
    (void *handle, void *decoder, void *state, void *parsed, void *stream))                       \
  F(int, nvjpegDecodeJpegDevice,                                                                  \
    (void *handle, void *decoder, void *state, planes_t *out, void *stream))

static struct { NVJPEG_FUNCTIONS(DECLARED_POINTER) } nvjpeg;

static const char *const function_names[] = {NVJPEG_FUNCTIONS(DECLARED_NAME) NULL};
static shared_library_t library = {nvjpeg_file, function_names, &nvjpeg, NULL};

pipeline_status_t nvjpeg_version(int version[3], pipeline_error_t *error) {
  const pipeline_status_t status = shared_library_open(&library, error);
  for (int i = 0; !status && i < 3; i++) nvjpeg.nvjpegGetProperty(i, &version[i]);
  return status;
}

/* ---- Memory ---------------------------------------------------------------------------------- */

/* What is left of a job's scratch, which is all the device memory that nvJPEG is given. */
typedef struct scratch {
  char *next;
  size_t bytes;
} scratch_t;

static int take_scratch(void *context, void **out, size_t bytes, void *stream) {
  enum { ALIGNMENT = 256 };
  (void)stream;
  scratch_t *scratch = context;
  bytes = round_up((int64_t)bytes, ALIGNMENT);
  if (bytes > scratch->bytes) return 1;
  *out = scratch->next;
  *scratch = (scratch_t){scratch->next + bytes, scratch->bytes - bytes};
  return 0;
}

static int leave_scratch(void *context, void *memory, size_t bytes, void *stream) {
  (void)context, (void)memory, (void)bytes, (void)stream;
  return 0;
}

static int take_pinned(void *context, void **out, size_t bytes, void *stream) {
  (void)stream;
  device_t *device = context;
  *out = memory_take_pages(bytes);
  if (!*out) return 1;
  if (device->ops->lock_pages(device, *out, bytes)) return 0;
  memory_free_pages(*out, bytes);
  *out = NULL;
  return 1;
}

static int free_pinned(void *context, void *memory, size_t bytes, void *stream) {
  (void)stream;
  device_t *device = context;
  if (!memory) return 0;
  device->ops->unlock_pages(device, memory);
  memory_free_pages(memory, bytes);
  return 0;
}

/* ---- Opening and closing --------------------------------------------------------------------- */

typedef struct decoder {
  void *decoder;
  void *state;
  void *parsed;
  void *settings;
  void *pinned_buffer;
  void *device_buffer; /* It lasts for one job, as its memory does. */
  scratch_t scratch;
  allocator_t from_scratch;
} decoder_t;

typedef struct context {
  jpeg_context_t base;
  device_t *device;
  device_stream_t *stream; /* Entering it makes the device's CUDA context current. */
  void *handle;
  scratch_t no_scratch;
  allocator_t refusing;
  allocator_t pinned;
  decoder_t decoders[JPEG_DECODERS];
} context_t;

static int create_decoder(context_t *context, decoder_t *own) {
  void *handle = context->handle;
  const int backend = context->base.has_engines ? BACKEND_HARDWARE : BACKEND_GPU_HYBRID;
  own->from_scratch = (allocator_t){take_scratch, leave_scratch, &own->scratch};
  int result = nvjpeg.nvjpegDecoderCreate(handle, backend, &own->decoder);
  if (!result) result = nvjpeg.nvjpegDecoderStateCreate(handle, own->decoder, &own->state);
  if (!result) result = nvjpeg.nvjpegJpegStreamCreate(handle, &own->parsed);
  if (!result) result = nvjpeg.nvjpegDecodeParamsCreate(handle, &own->settings);
  if (!result) result = nvjpeg.nvjpegDecodeParamsSetOutputFormat(own->settings, OUTPUT_PACKED_RGB);
  if (!result) {
    result = nvjpeg.nvjpegBufferPinnedCreateV2(handle, &context->pinned, &own->pinned_buffer);
  }
  return result ? result : nvjpeg.nvjpegStateAttachPinnedBuffer(own->state, own->pinned_buffer);
}

static void destroy_objects(context_t *context) {
  for (decoder_t *own = context->decoders; own < context->decoders + JPEG_DECODERS; own++) {
    if (own->settings) nvjpeg.nvjpegDecodeParamsDestroy(own->settings);
    if (own->parsed) nvjpeg.nvjpegJpegStreamDestroy(own->parsed);
    if (own->state) nvjpeg.nvjpegJpegStateDestroy(own->state);
    if (own->pinned_buffer) nvjpeg.nvjpegBufferPinnedDestroy(own->pinned_buffer);
    if (own->decoder) nvjpeg.nvjpegDecoderDestroy(own->decoder);
    *own = (decoder_t){0};
  }
  if (context->handle) nvjpeg.nvjpegDestroy(context->handle);
  context->handle = NULL;
}

static int create_objects(context_t *context, bool with_engines) {
  context->base.has_engines = with_engines;
  int result =
      nvjpeg.nvjpegCreateExV2(with_engines ? BACKEND_HARDWARE : BACKEND_DEFAULT, &context->refusing,
                              &context->pinned, INTERPOLATE_CHROMA, &context->handle);
  if (result) context->handle = NULL;
  for (int i = 0; !result && i < JPEG_DECODERS; i++) {
    result = create_decoder(context, &context->decoders[i]);
  }
  if (result) destroy_objects(context);
  return result;
}

static pipeline_status_t open_context(device_t *device, device_stream_t *stream,
                                      jpeg_context_t **out, pipeline_error_t *error) {
  const pipeline_status_t status = shared_library_open(&library, error);
  if (status != PIPELINE_OK) {
    return error_prefix(error, status, "decoding on a GPU needs nvJPEG; " NVJPEG_ADVICE);
  }
  context_t *context = memory_take(sizeof *context);
  if (!context) return error_no_memory(error);
  *context = (context_t){.device = device,
                         .stream = stream,
                         .refusing = {take_scratch, leave_scratch, &context->no_scratch},
                         .pinned = {take_pinned, free_pinned, device}};
  device->ops->stream_enter(stream);
  int result = create_objects(context, true);
  if (result) result = create_objects(context, false);
  device->ops->stream_leave();
  if (result) {
    memory_free(context);
    return error_set(error, PIPELINE_UNSUPPORTED, "nvJPEG does not start on %s (its status %d)",
                     device->name, result);
  }
  device_count_objects(device, 1);
  *out = &context->base;
  return PIPELINE_OK;
}

static void close_context(jpeg_context_t *base) {
  context_t *context = (context_t *)base;
  context->device->ops->stream_enter(context->stream);
  destroy_objects(context);
  context->device->ops->stream_leave();
  device_count_objects(context->device, -1);
  memory_free(context);
}

/* ---- Decoding -------------------------------------------------------------------------------- */

/* nvJPEG is not told the size of the output, so its idea of the image's size must be Tarn's. */
static bool parse(void *handle, const decoder_t *own, const plain_jpeg_t *jpeg) {
  unsigned width = 0;
  unsigned height = 0;
  return !nvjpeg.nvjpegJpegStreamParse(handle, jpeg->data, jpeg->bytes, 0, 0, own->parsed) &&
         !nvjpeg.nvjpegJpegStreamGetFrameDimensions(own->parsed, &width, &height) &&
         width == (unsigned)jpeg->width && height == (unsigned)jpeg->height;
}

static bool start_job(jpeg_context_t *base, int decoder, const jpeg_job_t *job) {
  context_t *context = (context_t *)base;
  decoder_t *own = &context->decoders[decoder];
  void *handle = context->handle;
  planes_t planes = {{job->rgb}, {(size_t)job->jpeg->width * 3}};
  own->scratch = (scratch_t){job->scratch, job->scratch_bytes};
  void *stream = context->device->ops->stream_enter(job->stream);
  const bool started =
      parse(handle, own, job->jpeg) &&
      !nvjpeg.nvjpegBufferDeviceCreateV2(handle, &own->from_scratch, &own->device_buffer) &&
      !nvjpeg.nvjpegStateAttachDeviceBuffer(own->state, own->device_buffer) &&
      !nvjpeg.nvjpegDecodeJpegHost(handle, own->decoder, own->state, own->settings, own->parsed) &&
      !nvjpeg.nvjpegDecodeJpegTransferToDevice(handle, own->decoder, own->state, own->parsed,
                                               stream) &&
      !nvjpeg.nvjpegDecodeJpegDevice(handle, own->decoder, own->state, &planes, stream);
  context->device->ops->stream_leave();
  return started;
}

static void finish_job(jpeg_context_t *base, int decoder) {
  context_t *context = (context_t *)base;
  decoder_t *own = &context->decoders[decoder];
  context->device->ops->stream_enter(context->stream);
  if (own->device_buffer) nvjpeg.nvjpegBufferDeviceDestroy(own->device_buffer);
  context->device->ops->stream_leave();
  own->device_buffer = NULL;
}

const jpeg_library_t nvjpeg_library = {open_context, close_context, start_job, finish_job};
