/* Convolution weights (a filter), and how a device wants them laid out. Each backend names a
 * format, and one packer produces them all. It works a few panels at a time, so that a packed
 * filter need not be whole in host memory. A panel is a run of output channels whose weights are
 * interleaved; a tap is one position in the window. */
#ifndef TARN_KERNELS_FILTER_H
#define TARN_KERNELS_FILTER_H

#include "kernels/kernel.h"

typedef struct filter_shape {
  int32_t groups;
  int32_t outputs; /* Output channels in each group. */
  int32_t inputs;  /* Input channels in each group. */
  int32_t size[2];
} filter_shape_t;

/* Packed weights are [group][outputs / panel][rows][columns][padded inputs][panel], with zeros in
 * the padding. For KERNEL_DEPTHWISE, the groups take the place of one group's outputs. */
typedef struct filter_format {
  kernel_kind_t kernel;
  int32_t panel;
  int32_t input_multiple;
  int32_t output_multiple; /* If not 0, panels of zeros round a group's outputs up to this. */
  /* If not 0, groups are packed as one convolution, in which each output has weights for this many
   * inputs, from a multiple of it on. Those of other groups are zeros. */
  int32_t bundle;
} filter_format_t;

/* The bias has one fp32 value for each output, then zeros up to this many more. */
enum { BIAS_PADDING = 16 };

/* Writes the weights of output channel `output` at one tap, one for each of its group's inputs. */
typedef void filter_reader_t(const void *source, int32_t output, int32_t row, int32_t column,
                             float *weights);

bool filter_is_depthwise(const filter_shape_t *shape);
filter_format_t filter_format_depthwise(const filter_shape_t *shape);

/* The number of panels in the packed weights, over all groups. */
int64_t filter_panel_count(const filter_shape_t *shape, const filter_format_t *format);
/* The number of elements in one panel, padding included. */
int64_t filter_panel_elements(const filter_shape_t *shape, const filter_format_t *format);

typedef struct filter_packer {
  filter_shape_t shape;
  filter_format_t format;
  filter_reader_t *read;
  const void *source;
  float *line; /* Working memory, from the caller, for `shape.inputs` floats. */
  dtype_t dtype;
} filter_packer_t;

/* Writes `count` panels, from `first` on, to zeroed memory. */
void filter_pack(const filter_packer_t *packer, int64_t first, int64_t count, void *packed);

#endif
