// A stand-in for nvJPEG, which decodes with libjpeg and copies the pixels to the device. Like
// nvJPEG, it reports no damage.
#ifndef TARN_TESTS_SUPPORT_JPEG_STAND_IN_H
#define TARN_TESTS_SUPPORT_JPEG_STAND_IN_H

#include <stdbool.h>
#include <tarn/pipeline.h>

typedef struct jpeg_stand_in {
  bool has_engines;
  bool is_missing;
  bool refuses;
  // Counted atomically.
  int open_contexts;
  int jobs;
  int clashes;  // Jobs that were given a decoder that was in use.
} jpeg_stand_in_t;

// Has the pipeline's device decode through the stand-in, until its last pipeline is released.
void use_jpeg_stand_in(pipeline_t *pipeline, jpeg_stand_in_t *state);

#endif
