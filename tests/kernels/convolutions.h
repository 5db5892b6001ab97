// What the tests of convolutions share: packing weights, and the reference for their products.
#ifndef TARN_TESTS_KERNELS_CONVOLUTIONS_H
#define TARN_TESTS_KERNELS_CONVOLUTIONS_H

#include "tests/kernels/harness.h"

struct ConvCase {
  Dims image;  // N, H, W
  filter_shape_t filter;
  int stride[2] = {1, 1};
  int pad[2] = {0, 0};
  int dilation = 1;
  bool residual = false;
  bool adds_last = false;
  bool slopes = false;
};

class ConvolutionTest : public KernelTest {
 protected:
  struct Weights {
    filter_shape_t shape;
    Operand values;  // [output][row][column][input]
  };

  view_t Pack(const Weights &weights, const filter_format_t &format) {
    const auto read = [](const void *source, int32_t output, int32_t row, int32_t column,
                         float *line) {
      const Weights &from = *static_cast<const Weights *>(source);
      for (int i = 0; i < from.shape.inputs; i++) {
        line[i] = static_cast<float>(from.values.At({output, row, column, i}));
      }
    };
    const int64_t panels = filter_panel_count(&weights.shape, &format);
    std::vector<char> packed(panels * filter_panel_elements(&weights.shape, &format) *
                             dtype_bytes(GetParam()));
    std::vector<float> line(weights.shape.inputs);
    const filter_packer_t packer = {weights.shape, format, read, &weights, line.data(), GetParam()};
    filter_pack(&packer, 0, panels, packed.data());
    return {Upload(packed.data(), packed.size()), GetParam()};
  }

  static double Product(const Operand &in, const Weights &weights, const window_t &window,
                        const Dims &at) {
    const filter_shape_t &filter = weights.shape;
    const int32_t *dims = in.view.shape.dims;
    double sum = 0;
    for (int tap = 0; tap < filter.size[0] * filter.size[1]; tap++) {
      const int y = at[1] * window.stride[0] - window.pad_before[0] +
                    tap / filter.size[1] * window.dilation[0];
      const int x = at[2] * window.stride[1] - window.pad_before[1] +
                    tap % filter.size[1] * window.dilation[1];
      if (y < 0 || y >= dims[1] || x < 0 || x >= dims[2]) continue;
      const double *pixel = &in.values[((at[0] * dims[1] + y) * dims[2] + x) * dims[3] +
                                       at[3] / filter.outputs * filter.inputs];
      const double *weight =
          &weights.values
               .values[size_t{1} * (at[3] * filter.size[0] * filter.size[1] + tap) * filter.inputs];
      for (int i = 0; i < filter.inputs; i++) sum += pixel[i] * weight[i];
    }
    return sum;
  }

  static window_t WindowOf(const ConvCase &given) {
    return {{given.filter.size[0], given.filter.size[1]},
            {given.stride[0], given.stride[1]},
            {given.dilation, given.dilation},
            {given.pad[0], given.pad[1]},
            {given.pad[0], given.pad[1]}};
  }

  static Dims OutputDims(const ConvCase &given) {
    Dims dims = given.image;
    for (int axis = 0; axis < 2; axis++) {
      const int reach = (given.filter.size[axis] - 1) * given.dilation + 1;
      dims[1 + axis] = (dims[1 + axis] + 2 * given.pad[axis] - reach) / given.stride[axis] + 1;
    }
    dims.push_back(given.filter.groups * given.filter.outputs);
    return dims;
  }

  epilogue_t RandomEpilogue() {
    const auto activation = static_cast<activation_t>(Between(random, 0, ACTIVATION_MISH));
    return {activation, 0.2F, 0.6F, true, 1.5F, -0.25F};
  }
};

#endif
