#include "tests/kernels/harness.h"

namespace {

constexpr int kItems = 2;
constexpr int kHeads = 3;

struct Sizes {
  int queries, keys, width, value_width;
};

class Attention : public KernelTest {
 protected:
  // `bias` is shared by the heads. Sizes that the device has no kernel for are passed over.
  void Check(const Sizes &sizes, bool in_company, const Operand *bias = nullptr) {
    const Operand queries = Input({kItems, kHeads, sizes.queries, sizes.width}, 1, 2);
    const Operand keys = Input({kItems, kHeads, sizes.keys, sizes.width}, 8, 2);
    const Operand values = Input({kItems, kHeads, sizes.keys, sizes.value_width});
    const Operand out = Output({kItems, kHeads, sizes.queries, sizes.value_width});
    kernel_t kernel = {
        KERNEL_ATTENTION, true, {}, out.view, {queries.view, keys.view, values.view}};
    kernel.attention = {0.5, true};
    kernel.in_company = in_company;
    if (bias) {
      kernel.in[3] = bias->view;
      kernel.in[3].shape.dims[1] = kHeads;
      kernel.in[3].strides[1] = 0;
    }
    const auto reference = [&](const Dims &at) {
      const size_t head = at[0] * kHeads + at[1];
      double total = 0;
      double sum = 0;
      for (int key = 0; key < sizes.keys; key++) {
        double score = bias ? 2 * bias->At({at[0], 0, at[2], key}) : 0;
        for (int i = 0; i < sizes.width; i++) {
          score += queries.values[(head * sizes.queries + at[2]) * sizes.width + i] *
                   keys.values[(head * sizes.keys + key) * sizes.width + i];
        }
        total += std::exp(score / 2);
        sum += std::exp(score / 2) * values.At({at[0], at[1], key, at[3]});
      }
      return total == 0 ? 0 : sum / total;
    };
    const auto is_supported = [&] {
      return launcher.backend->ops->supports(launcher.backend, &kernel);
    };
    if (!is_supported()) return;
    kernel.tf32 = false;
    if (is_supported()) {
      Launch(kernel);
      Expect(out, reference);
    }
    ExpectInTf32(kernel, out, reference);
  }

  static constexpr Sizes kSizes[] = {{1, 1, 1, 1},     {40, 40, 15, 15},  {70, 131, 32, 9},
                                     {3, 2, 7, 20},    {65, 197, 64, 64}, {20, 77, 80, 40},
                                     {130, 64, 16, 8}, {19, 301, 40, 64}};
};
KERNEL_TYPES(Attention);

// With so few heads, a GPU spreads the keys over its warps unless the kernel is in company.
TEST_P(Attention, AtOddSizes) {
  for (const Sizes &sizes : kSizes) {
    for (bool in_company : {false, true}) Check(sizes, in_company);
  }
}

// The first query sees no key, and the others all but a run at the start, of ever greater length.
TEST_P(Attention, WithABiasThatHidesKeys) {
  for (const Sizes &sizes : kSizes) {
    const Dims dims = {kItems, 1, sizes.queries, sizes.keys};
    std::vector<double> terms = RandomValues(dims, 3);
    for (size_t i = 0; i < terms.size(); i++) {
      const size_t query = i / sizes.keys % sizes.queries;
      if (!query || i % sizes.keys < 2 * (query - 1)) terms[i] = -INFINITY;
    }
    for (int multiple : {1, int{CHANNEL_GROUP}}) {
      const Operand bias = Make(GetParam(), dims, multiple, terms);
      for (bool in_company : {false, true}) Check(sizes, in_company, &bias);
    }
  }
}

}  // namespace
