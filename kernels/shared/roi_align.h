/* FORMULA_ROI_ALIGN: one bin of a region, pooled from a lattice of bilinear samples. */
#ifndef TARN_KERNELS_SHARED_ROI_ALIGN_H
#define TARN_KERNELS_SHARED_ROI_ALIGN_H

#include "kernels/shared/lookup.h"
#include "kernels/shared/window.h"

/* The most samples along each side of a bin. It bounds the time that a wild region can take. */
enum { ROI_SAMPLE_LIMIT = 256 };
enum { ROI_CHANNEL_RUN = 64 };

typedef struct roi_pooling {
  float scale;     /* From the regions' units to the image's pixels. */
  int32_t samples; /* Along each side of a bin; 0 for one to each pixel. */
  bool half_pixel;
  bool takes_maximum;
  int32_t fault_code;
} roi_pooling_t;

/* A bin along one axis. */
typedef struct roi_side {
  float start;
  float length;
  int32_t samples;
} roi_side_t;

SHARED_INLINE roi_side_t bin_side(const roi_pooling_t *how, float low, float high, int32_t bin,
                                  int32_t bins) {
  const float shift = how->half_pixel ? 0.5f : 0;
  const float start = low * how->scale - shift;
  const float whole = high * how->scale - shift - start;
  const float length = (how->half_pixel ? whole : fmaxf(whole, 1)) / (float)bins;
  const float samples = how->samples ? (float)how->samples : ceilf(length);
  const roi_side_t side = {start + (float)bin * length, length,
                           (int32_t)fminf(fmaxf(samples, 0), ROI_SAMPLE_LIMIT)};
  return side;
}

/* Sets `values` to one sample of each of several channels. The standard's maximum is over the four
 * weighted corners, and not of their sum. */
SHARED_INLINE void roi_sample(const roi_pooling_t *how, const lookup_t *lookup, const view_t *in,
                              int32_t start, const float at[2], float *values, int channels) {
  blend_t blends[2];
  bool inside = true;
  EACH_OF(2) inside &= at[i] >= -1 && at[i] <= (float)lookup->extents[1 + i];
  EACH_OF(channels) values[i] = inside && how->takes_maximum ? -INFINITY : 0;
  if (!inside) return;
  EACH_OF(2) blends[i] = blend_at(at[i], lookup->extents[1 + i]);
  for (int corner = 0; corner < 4; corner++) {
    float weight = 1;
    int32_t offset = start;
    EACH_OF(2) {
      const bool high = corner >> i & 1;
      weight *= high ? blends[i].high_weight : 1 - blends[i].high_weight;
      offset += (high ? blends[i].high : blends[i].low) * lookup->strides[1 + i];
    }
    const int32_t step = in->strides[1];
    if (!how->takes_maximum && in->dtype == DTYPE_F32) {
      EACH_OF(channels) values[i] += weight * ((const float *)in->data)[offset + i * step];
      continue;
    }
    EACH_OF(channels) {
      const float term = weight * load_float(in->data, in->dtype, offset + i * step);
      values[i] = how->takes_maximum ? fmaxf(values[i], term) : values[i] + term;
    }
  }
}

/* Out is [regions, channels, rows, columns]. The lookup has the image in[0]'s batch, which in[2]
 * indexes, and then its rows and columns. Its `step` goes through a region's x1, y1, x2 and y2 in
 * in[1]. in[3] is the fault word.
 *
 * This does the bin of `element` for that channel and those after it, which share their samples'
 * places: `channels` in all, and at most ROI_CHANNEL_RUN. */
SHARED_INLINE void roi_align_bin(const roi_pooling_t *how, const lookup_t *lookup,
                                 const view_t *out, const view_t *in, int32_t element,
                                 int channels) {
  const int32_t *bins = out->shape.dims + 2;
  const int32_t region = element_offset(&in[1], element);
  roi_side_t sides[2];
  EACH_OF(2) {
    const int32_t low = region + (1 - i) * lookup->step;
    sides[i] = bin_side(how, load_float(in[1].data, in[1].dtype, low),
                        load_float(in[1].data, in[1].dtype, low + 2 * lookup->step),
                        (i ? element : element / bins[1]) % bins[i], bins[i]);
  }
  int32_t start = element_offset(&in[0], element);
  const bool found = follow_indices(lookup, &in[2], element, &in[3], how->fault_code, &start);
  const int32_t count = found ? sides[0].samples * sides[1].samples : 0;
  float results[ROI_CHANNEL_RUN], values[ROI_CHANNEL_RUN];
  EACH_OF(channels) results[i] = 0;
  for (int32_t sample = 0; sample < count; sample++) {
    float at[2];
    EACH_OF(2) {
      const float place = (float)(i ? sample % sides[1].samples : sample / sides[1].samples) + 0.5f;
      at[i] = sides[i].start + place * sides[i].length / (float)sides[i].samples;
    }
    roi_sample(how, lookup, &in[0], start, at, values, channels);
    if (how->takes_maximum && sample) {
      EACH_OF(channels) results[i] = fmaxf(results[i], values[i]);
    } else {
      EACH_OF(channels) results[i] += values[i];
    }
  }
  const float terms = !how->takes_maximum && count ? (float)count : 1;
  const int32_t first = element_offset(out, element);
  EACH_OF(channels)
  store_float(out->data, out->dtype, first + i * out->strides[1], results[i] / terms);
}

#endif
