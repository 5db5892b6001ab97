/* The 8-connected parts of a map that are above a threshold, after growing them one pixel to the
 * right and down. */
#ifndef TARN_PIPELINE_STEPS_DETECT_BLOBS_H
#define TARN_PIPELINE_STEPS_DETECT_BLOBS_H

#include "base/error.h"
#include "kernels/kernel.h"
#include "pipeline/image/geometry.h"

typedef struct heatmap {
  const float *values;
  const uint64_t *marks; /* The pixels that are above the threshold, as heatmap_marking has them. */
  int32_t width;
  int32_t height;
} heatmap_t;

/* The kernel that marks a map, wherever its values are. The output's address is left unset. */
kernel_t heatmap_marking(const heatmap_t *map, float threshold);

/* `rectangle` is the smallest around the blob's pixels, where pixel (x, y) is the point (x, y). */
typedef pipeline_status_t blob_visitor_t(void *context, const rectangle_t *rectangle,
                                         pipeline_error_t *error);

/* Visits the blobs in the order of their first pixels. */
pipeline_status_t find_blobs(const heatmap_t *map, blob_visitor_t *visit, void *context,
                             pipeline_error_t *error);

/* The mean of the pixels in a rectangle. */
double heatmap_mean(const heatmap_t *map, const rectangle_t *rectangle);

#endif
