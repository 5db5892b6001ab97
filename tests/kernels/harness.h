// Runs kernels on the test device, for comparison with plain loops in double precision.
//
// Each operand ends just before unmapped addresses, so a read or write past it faults. Whatever is
// not one of its elements starts as NaN, which shows in any result that depends on it, and the
// guard bytes around it must be unchanged afterwards.
#ifndef TARN_TESTS_KERNELS_HARNESS_H
#define TARN_TESTS_KERNELS_HARNESS_H

#include <functional>
#include <map>

#include "tests/support/support.h"

extern "C" {
#include "kernels/backend.h"
#include "kernels/shared/element.h"
}

using Dims = std::vector<int>;

// The position of the element that has this index in row-major order.
Dims PositionOf(const shape_t &shape, size_t index);

// A tensor on the test device, with the host's copy of its starting values.
struct Operand {
  // The starting value at `position`, which has an index for each axis.
  double At(const Dims &position) const;

  view_t view;
  std::vector<double> values;    // Row-major, already rounded to the operand's type.
  std::vector<int32_t> offsets;  // Each element's offset from `view.data`, in elements.
  char *region;                  // The device memory, guard bytes included.
  size_t region_bytes;
  size_t span_bytes;  // The bytes between the guards.
};

class KernelTest : public testing::TestWithParam<dtype_t> {
 protected:
  void SetUp() override;
  void TearDown() override;

  // Makers of operands, which last until the test ends. `multiple` rounds up the pitch of the last
  // axis. An input is random between -`spread` and `spread`, and an output starts as NaN.
  Operand Input(const Dims &dims, int multiple = 1, double spread = 1);
  Operand Output(const Dims &dims, int multiple = 1);
  Operand Make(dtype_t dtype, const Dims &dims, int multiple, const std::vector<double> &values);
  std::vector<double> RandomValues(const Dims &dims, double spread = 1);
  void *Upload(const void *data, size_t bytes);

  // Turns the Hopper-only kernels on or off. Does nothing on a device other than a Hopper GPU.
  void AllowHopper(bool allowed);

  // Has the backend prepare the kernel, and gives it its workspace. Launching does this itself.
  void Prepare(kernel_t *kernel);
  // Launches directly, then again as a graph where the device has them. A kernel that has a ragged
  // form also runs as both parts of one launch, into copies of its output that Expect checks too.
  void Launch(kernel_t kernel);
  // For a kernel that changes its inputs.
  void LaunchOnce(kernel_t kernel);
  // Downloads the operand's elements, row-major, and checks its guard bytes.
  std::vector<double> Read(const Operand &operand);
  // Expects each element to be `reference` of its position, within a tolerance for its type.
  void Expect(const Operand &out, const std::function<double(const Dims &)> &reference);
  // Launches an fp32 kernel again in TF32, where the device has that, into an output like `out`.
  void ExpectInTf32(kernel_t kernel, const Operand &out,
                    const std::function<double(const Dims &)> &reference);

  // The reference result of applying `epilogue` to `x`.
  static double Activate(const epilogue_t &epilogue, double x);

  device_t *device = OpenedTestDevice();
  launcher_t launcher = {};
  std::mt19937 random = TestRandom();
  pipeline_error_t error = {};

 private:
  char *Reserve(size_t bytes);
  kernel_t WithOwnOutput(kernel_t kernel);

  pool_t *pool_ = nullptr;
  pool_account_t *account_ = nullptr;
  std::vector<pool_region_t *> regions_;
  std::map<char *, size_t> operand_bytes_;        // By each operand's region.
  std::multimap<char *, char *> ragged_outputs_;  // From the last output's region to its copies.
};

// The types that the test device computes in.
std::vector<dtype_t> FloatTypes();

#define KERNEL_TYPES(name)                                                 \
  INSTANTIATE_TEST_SUITE_P(Kernels, name, testing::ValuesIn(FloatTypes()), \
                           [](const auto &each) { return dtype_name(each.param); })

#define KERNEL_SUITE(name)                                          \
  using name = KernelTest; /* NOLINT(bugprone-macro-parentheses) */ \
  KERNEL_TYPES(name)

#endif
