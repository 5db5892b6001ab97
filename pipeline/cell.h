/* The values that pass between steps. What they point to belongs to the request. */
#ifndef TARN_PIPELINE_CELL_H
#define TARN_PIPELINE_CELL_H

#include "kernels/kernel.h"
#include "pipeline/geometry.h"

typedef enum kind { KIND_NULL, KIND_NUMBER, KIND_TEXT, KIND_QUAD, KIND_IMAGE, KIND_TENSOR } kind_t;

/* Part of an input image. Making one moves no pixels. */
typedef struct image_view {
  const pixels_t *pixels; /* On the device; its channel offsets are red, green, blue. */
  transform_t to_pixels;  /* From the unit square. */
  double width;
  double height;
} image_view_t;

/* Packed. It may be on the device, on the host, or both; or not yet sampled, so that a model can
 * have it written straight into its own input. */
typedef struct tensor_cell {
  dtype_t dtype;
  shape_t shape;
  const void *device;
  const void *host;
  const sample_job_t *jobs; /* One for each position of the first axis. */
  const normalization_t *normalization;
  image_view_t frame; /* What its last two axes span, if `frame.pixels` is set. */
  int32_t classes;    /* For a model's OUTPUT_BEST. */
} tensor_cell_t;

typedef struct cell {
  kind_t kind;
  union {
    double number;
    const char *text;
    quadrangle_t quad; /* In the input image. */
    image_view_t image;
    tensor_cell_t *tensor;
  };
} cell_t;

/* "an image" */
const char *kind_phrase(kind_t kind);

quadrangle_t image_view_corners(const image_view_t *view);
/* Clockwise. */
image_view_t image_view_turned(const image_view_t *view, int quarter_turns);

#endif
