/* Finds blobs: the 8-connected parts of a map that are above a threshold, after growing them one
 * pixel to the right and down. The device first marks those pixels with a bit each, so that the
 * host need not read the whole map. */
#ifndef TARN_PIPELINE_STEPS_DETECT_BLOBS_H
#define TARN_PIPELINE_STEPS_DETECT_BLOBS_H

#include "base/error.h"
#include "kernels/kernel.h"
#include "pipeline/image/geometry.h"

typedef struct heatmap {
  const float *values;
  /* A bit for each pixel that is above the threshold, as heatmap_marking's kernel writes them. */
  const uint64_t *marks;
  int32_t width;
  int32_t height;
} heatmap_t;

/* The kernel that computes a map's `marks` from its `values`, which must be on the kernel's device.
 * The caller sets the output's address. */
kernel_t heatmap_marking(const heatmap_t *map, float threshold);

/* Called for each blob. `rectangle` is the smallest around the blob's pixels, where pixel (x, y) is
 * the point (x, y). A failure ends the search. */
typedef pipeline_status_t blob_visitor_t(void *context, const rectangle_t *rectangle,
                                         pipeline_error_t *error);

/* Visits the blobs in the order of their first pixels. */
pipeline_status_t find_blobs(const heatmap_t *map, blob_visitor_t *visit, void *context,
                             pipeline_error_t *error);

/* The mean of the pixels in a rectangle. */
double heatmap_mean(const heatmap_t *map, const rectangle_t *rectangle);

#endif
