#include "tests/kernels/harness.h"

#include <set>

extern "C" {
#include "kernels/cuda/generation.h"
}

namespace {

constexpr size_t kGuardBytes = 256;
constexpr char kPoison = '\xff';  // NaN in both float types.

backend_t *TestBackend() {
  static backend_t *const backend = [] {
    backend_t *opened = nullptr;
    pipeline_error_t error;
    if (backend_open(OpenedTestDevice(), &opened, &error)) throw std::runtime_error(error.message);
    return opened;
  }();
  return backend;
}

double Load(const char *data, dtype_t dtype, int32_t offset) {
  return dtype_is_float(dtype) ? load_float(data, dtype, offset)
                               : static_cast<double>(load_integer(data, dtype, offset));
}

bool HasRaggedForm(const kernel_t &kernel) {
  const std::set kinds = {KERNEL_MAP,       KERNEL_CONV,   KERNEL_NARROW_CONV,
                          KERNEL_DEPTHWISE, KERNEL_SERIES, KERNEL_ATTENTION,
                          KERNEL_POOL,      KERNEL_RESIZE, KERNEL_CHANNEL_SUMS,
                          KERNEL_GATE,      KERNEL_SAMPLE, KERNEL_CHAIN};
  return kinds.count(kernel.kind) && shape_elements(&kernel.out.shape);
}

}  // namespace

Dims PositionOf(const shape_t &shape, size_t index) {
  Dims position(shape.rank);
  for (int axis = shape.rank - 1; axis >= 0; axis--) {
    position[axis] = static_cast<int>(index % shape.dims[axis]);
    index /= shape.dims[axis];
  }
  return position;
}

std::vector<dtype_t> FloatTypes() {
  if (strcmp(TestDevice(), "cpu") == 0) return {DTYPE_F32};
  return {DTYPE_F32, DTYPE_F16};
}

double Operand::At(const Dims &position) const {
  size_t index = 0;
  for (int axis = 0; axis < view.shape.rank; axis++) {
    index = index * view.shape.dims[axis] + position[axis];
  }
  return values.at(index);
}

void KernelTest::SetUp() {
  launcher.backend = TestBackend();
  ASSERT_OK(device->ops->stream_create(device, "test", DEVICE_ROUTINE, &launcher.stream, &error));
  ASSERT_OK(pool_create(device, 4 * GIB, &pool_, &error));
  ASSERT_OK(pool_account_open(pool_, "test", "kernels", 0, &account_, &error));
}

void KernelTest::TearDown() {
  if (!pool_) return;
  for (pool_region_t *region : regions_) pool_region_destroy(region);
  pool_account_close(account_);
  pool_destroy(pool_);
  launcher.backend->ops->close_launcher(&launcher);
  device->ops->stream_destroy(launcher.stream);
}

char *KernelTest::Reserve(size_t bytes) {
  EXPECT_OK(pool_region_growing(pool_, &regions_.emplace_back(), &error));
  EXPECT_OK(pool_claim(regions_.back(), account_, POOL_EDGES, bytes, &error));
  return pool_region_address(regions_.back()) + round_up(bytes, DEVICE_GRANULE) -
         round_up(bytes, 32);
}

void *KernelTest::Upload(const void *data, size_t bytes) {
  char *address = Reserve(bytes);
  EXPECT_OK(device->ops->upload(launcher.stream, address, data, bytes, &error));
  EXPECT_OK(device->ops->stream_wait(launcher.stream, &error));
  return address;
}

Operand KernelTest::Make(dtype_t dtype, const Dims &dims, int multiple,
                         const std::vector<double> &values) {
  shape_t shape = {static_cast<int32_t>(dims.size())};
  std::copy(dims.begin(), dims.end(), shape.dims);
  shape_t padded = shape;
  padded.dims[shape.rank - 1] = static_cast<int32_t>(round_up(dims.back(), multiple));
  Operand operand = {view_dense(nullptr, dtype, &padded)};
  operand.view.shape = shape;
  operand.span_bytes = shape_elements(&padded) * dtype_bytes(dtype);
  std::vector<char> image(kGuardBytes + round_up(operand.span_bytes, 32), kPoison);
  char *data = image.data() + kGuardBytes;
  for (int32_t i = 0; i < shape_elements(&shape); i++) {
    operand.offsets.push_back(view_offset(&operand.view, 0, shape.rank, i));
    if (values.empty()) continue;
    if (dtype_is_float(dtype)) {
      store_float(data, dtype, operand.offsets[i], static_cast<float>(values[i]));
    } else {
      store_integer(data, dtype, operand.offsets[i], static_cast<int64_t>(values[i]));
    }
    operand.values.push_back(Load(data, dtype, operand.offsets[i]));
  }
  operand.region_bytes = image.size();
  operand.region = static_cast<char *>(Upload(image.data(), image.size()));
  operand.view.data = operand.region + kGuardBytes;
  operand_bytes_[operand.region] = operand.region_bytes;
  return operand;
}

void KernelTest::AllowHopper([[maybe_unused]] bool allowed) {
#ifdef TARN_HAS_CUDA
  if (device->id.kind == DEVICE_CUDA) cuda_backend_allow_hopper(launcher.backend, allowed);
#endif
}

std::vector<double> KernelTest::RandomValues(const Dims &dims, double spread) {
  std::vector<double> values(
      std::accumulate(dims.begin(), dims.end(), size_t{1}, std::multiplies<>()));
  for (double &value : values) {
    value = std::uniform_real_distribution<double>(-spread, spread)(random);
  }
  return values;
}

Operand KernelTest::Input(const Dims &dims, int multiple, double spread) {
  return Make(GetParam(), dims, multiple, RandomValues(dims, spread));
}

Operand KernelTest::Output(const Dims &dims, int multiple) {
  return Make(GetParam(), dims, multiple, {});
}

kernel_t KernelTest::WithOwnOutput(kernel_t kernel) {
  const auto &[region, bytes] =
      *std::prev(operand_bytes_.upper_bound(static_cast<char *>(kernel.out.data)));
  std::string image(bytes, '\0');
  EXPECT_OK(device->ops->download(launcher.stream, image.data(), region, bytes, &error));
  char *copy = static_cast<char *>(Upload(image.data(), bytes));
  ragged_outputs_.emplace(region, copy);
  for (int k = 0; k <= KERNEL_INPUTS; k++) {
    void *&data = k ? kernel.in[k - 1].data : kernel.out.data;
    const uintptr_t offset =
        reinterpret_cast<uintptr_t>(data) - reinterpret_cast<uintptr_t>(region);
    if (offset < bytes) data = copy + offset;
  }
  if (kernel.workspace_bytes) kernel.workspace = Reserve(round_up(kernel.workspace_bytes, 256));
  return kernel;
}

void KernelTest::Prepare(kernel_t *kernel) {
  ASSERT_OK(launcher.backend->ops->prepare(&launcher, kernel, &error));
  if (kernel->workspace_bytes) kernel->workspace = Reserve(round_up(kernel->workspace_bytes, 256));
  ragged_outputs_.clear();
}

void KernelTest::LaunchOnce(kernel_t kernel) {
  ASSERT_NO_FATAL_FAILURE(Prepare(&kernel));
  ASSERT_OK(kernel_launch(&launcher, &kernel, &error));
}

void KernelTest::Launch(kernel_t kernel) {
  const device_ops_t *ops = device->ops;
  ASSERT_NO_FATAL_FAILURE(Prepare(&kernel));
  if (HasRaggedForm(kernel)) {
    kernel_t parts[] = {WithOwnOutput(kernel), WithOwnOutput(kernel)};
    ASSERT_OK(kernels_launch(&launcher, parts, std::size(parts), &error));
  }
  ASSERT_OK(kernel_launch(&launcher, &kernel, &error));
  if (ops->graph_begin) {
    ASSERT_TRUE(ops->graph_begin(launcher.stream));
    EXPECT_OK(kernel_launch(&launcher, &kernel, &error));
    device_graph_t *graph = ops->graph_end(launcher.stream);
    ASSERT_NE(graph, nullptr);
    EXPECT_OK(ops->graph_launch(launcher.stream, graph, &error));
    ops->graph_destroy(device, graph);
  }
  ASSERT_OK(ops->stream_wait(launcher.stream, &error));
}

void KernelTest::ExpectInTf32(kernel_t kernel, const Operand &out,
                              const std::function<double(const Dims &)> &reference) {
  if (device->id.kind == DEVICE_HOST || GetParam() != DTYPE_F32) return;
  const Dims dims(out.view.shape.dims, out.view.shape.dims + out.view.shape.rank);
  const Operand second = Output(dims, out.view.strides[2] % CHANNEL_GROUP ? 1 : CHANNEL_GROUP);
  kernel.tf32 = true;
  kernel.out = second.view;
  Launch(kernel);
  const std::vector<double> rounded = Read(second);
  for (size_t i = 0; i < rounded.size(); i++) {
    const double exact = reference(PositionOf(out.view.shape, i));
    // Each operand keeps 11 bits, and a sum's errors add up.
    ASSERT_NEAR(rounded[i], exact, 1e-2 * std::max(1.0, std::abs(exact))) << "TF32, at " << i;
  }
}

std::vector<double> KernelTest::Read(const Operand &operand) {
  std::string image(operand.region_bytes, '\0');
  EXPECT_OK(
      device->ops->download(launcher.stream, image.data(), operand.region, image.size(), &error));
  const std::string guards =
      image.substr(0, kGuardBytes) + image.substr(kGuardBytes + operand.span_bytes);
  EXPECT_EQ(guards, std::string(guards.size(), kPoison)) << "the kernel wrote outside its output";
  std::vector<double> values;
  values.reserve(operand.offsets.size());
  for (int32_t offset : operand.offsets) {
    values.push_back(Load(&image[kGuardBytes], operand.view.dtype, offset));
  }
  return values;
}

void KernelTest::Expect(const Operand &out, const std::function<double(const Dims &)> &reference) {
  // fp16 results are rounded once, to 11 bits; fp32 ones carry the error of a long sum.
  const double tolerance = out.view.dtype == DTYPE_F16   ? 1e-3
                           : out.view.dtype == DTYPE_F32 ? 2e-5
                                                         : 0;
  std::vector<std::vector<double>> launches = {Read(out)};
  for (const auto &[region, copy] : ragged_outputs_) {
    Operand part = out;
    part.region = copy;
    if (region == out.region) launches.push_back(Read(part));
  }
  for (size_t i = 0; i < out.offsets.size(); i++) {
    const Dims position = PositionOf(out.view.shape, i);
    const double expected = reference(position);
    for (size_t part = 0; part < launches.size(); part++) {
      ASSERT_NEAR(launches[part][i], expected, tolerance * std::max(1.0, std::abs(expected)))
          << "at " << testing::PrintToString(position) << " of " << shape_text(&out.view.shape).text
          << (part ? ", in a ragged launch" : "");
    }
  }
}

double KernelTest::Activate(const epilogue_t &epilogue, double x) {
  const double hard = std::clamp(epilogue.alpha * x + epilogue.beta, 0.0, 1.0);
  const double sigmoid = 1 / (1 + std::exp(-x));
  const double by_activation[] = {
      x,
      std::min<double>(std::max<double>(x, epilogue.alpha), epilogue.beta),
      x < 0 ? epilogue.alpha * x : x,
      hard,
      x * hard,
      sigmoid,
      x / (1 + std::exp(-epilogue.alpha * x)),
      x * (1 + std::erf(x / std::sqrt(2))) / 2,
      x * (1 + std::tanh(std::sqrt(2 / M_PI) * (x + 0.044715 * x * x * x))) / 2,
      x * std::tanh(std::log1p(std::exp(x)))};
  const double y = by_activation[epilogue.activation];
  return epilogue.affine ? y * epilogue.scale + epilogue.shift : y;
}
