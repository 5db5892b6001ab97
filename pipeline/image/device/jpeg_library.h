/* What Tarn needs of a library that decodes JPEGs on a device. nvJPEG is the only one, and tests
 * put a stand-in here, so that all the logic round it runs without a GPU. */
#ifndef TARN_PIPELINE_IMAGE_DEVICE_JPEG_LIBRARY_H
#define TARN_PIPELINE_IMAGE_DEVICE_JPEG_LIBRARY_H

#include "device/device.h"
#include "pipeline/image/device/plain_jpeg.h"

/* How many images a device decodes at once. Two keep its engines busy, and each costs memory. */
enum { JPEG_DECODERS = 2 };

/* The library's state on one device. It is the first member of the library's own struct. */
typedef struct jpeg_context {
  /* Whether the device has engines for JPEG. They need no scratch, and leave the multiprocessors
   * and the host free, but the driver allocates their memory itself. */
  bool has_engines;
} jpeg_context_t;

typedef struct jpeg_job {
  const plain_jpeg_t *jpeg;
  device_stream_t *stream;
  void *rgb; /* Packed rows as the file stores them, on the device. */
  char *scratch;
  size_t scratch_bytes;
  bool is_for_engines; /* What `has_engines` was when its scratch was sized. */
} jpeg_job_t;

typedef struct jpeg_library {
  /* It is slow: about a second. `stream` is any stream of the device, and gets no work. */
  pipeline_status_t (*open)(device_t *device, device_stream_t *stream, jpeg_context_t **out,
                            pipeline_error_t *error);
  void (*close)(jpeg_context_t *context);
  /* Queues the job on a decoder, from 0 to JPEG_DECODERS - 1, that no other thread is using. False
   * if the library refuses. Either way, wait for the job's stream and then call `finish`. */
  bool (*start)(jpeg_context_t *context, int decoder, const jpeg_job_t *job);
  void (*finish)(jpeg_context_t *context, int decoder);
} jpeg_library_t;

extern const jpeg_library_t nvjpeg_library;

/* nvJPEG's file, for the CUDA that Tarn was built with. */
extern const char nvjpeg_file[];
#define NVJPEG_ADVICE "install libnvjpeg from NVIDIA's CUDA packages, or nvidia-nvjpeg from PyPI"

/* Loads nvJPEG without using a GPU, and gives its major, minor and patch numbers. */
pipeline_status_t nvjpeg_version(int version[3], pipeline_error_t *error);

#endif
