// Copies between the host and the device: through the staging area, and with few waits.
#include <map>

#include "tests/pipeline/toy.h"

extern "C" {
#include "tests/support/runtime_seats.h"
}

namespace {

// While one of these exists the CPU passes for a GPU: tensors are copied to it and from it, and an
// upload reads its source as late as it may, and a pinned download arrives as late as it may.
class DistantDevice {
 public:
  explicit DistantDevice(size_t staging_bytes) : seats_(cpu_seats()), real_(*seats_->device) {
    self = this;
    ops_.lock_pages = [](device_t *, void *memory, size_t bytes) {
      self->refusals += self->refuses_to_lock;
      if (!self->refuses_to_lock) self->locked_[static_cast<const char *>(memory)] = bytes;
      return !self->refuses_to_lock;
    };
    ops_.unlock_pages = [](device_t *, void *memory) {
      EXPECT_EQ(self->locked_.erase(static_cast<const char *>(memory)), 1U);
    };
    ops_.is_page_locked = [](device_t *, const void *memory) { return memory == self->pinned; };
    ops_.upload = [](device_stream_t *, void *to, const void *from, size_t bytes,
                     pipeline_error_t *) {
      self->uploads_.push_back({to, from, bytes});
      if (!self->IsStaged(from, bytes)) return PIPELINE_OK;
      self->staged_bytes += bytes;
      self->staged_copies++;
      return PIPELINE_OK;
    };
    backend_.launch = [](launcher_t *launcher, const kernel_t *kernel, pipeline_error_t *error) {
      self->FinishUploads();
      return self->real_backend_->launch(launcher, kernel, error);
    };
    ops_.download_locked = [](device_stream_t *, void *to, const void *from, size_t bytes,
                              pipeline_error_t *) {
      self->FinishUploads();
      EXPECT_TRUE(self->IsStaged(to, bytes));
      std::memset(to, 0xff, bytes);
      self->pending_.emplace_back(to, std::string(static_cast<const char *>(from), bytes));
      self->pinned_copies++;
      return PIPELINE_OK;
    };
    ops_.download = [](device_stream_t *stream, void *to, const void *from, size_t bytes,
                       pipeline_error_t *error) {
      self->FinishUploads();
      self->pageable_copies++;
      return self->real_.ops->download(stream, to, from, bytes, error);
    };
    ops_.stream_wait = [](device_stream_t *, pipeline_error_t *) {
      self->FinishUploads();
      self->waits += !self->pending_.empty();
      for (const auto &[to, bytes] : self->pending_) std::memcpy(to, bytes.data(), bytes.size());
      self->pending_.clear();
      return PIPELINE_OK;
    };
    seats_->backend->ops = &backend_;
    seats_->device->ops = &ops_;
    staging_area_resize(&seats_->staging, staging_bytes);
    seats_->device->id.kind = DEVICE_CUDA;
  }

  ~DistantDevice() {
    staging_area_resize(&seats_->staging, 0);
    EXPECT_EQ(LockedBytes(), 0U);
    *seats_->device = real_;
    seats_->backend->ops = real_backend_;
  }

  DistantDevice(const DistantDevice &) = delete;
  DistantDevice &operator=(const DistantDevice &) = delete;

  size_t LockedBytes() const {
    size_t total = 0;
    for (const auto &[start, bytes] : locked_) total += bytes;
    EXPECT_EQ(staging_area_locked_bytes(&seats_->staging), total);
    return total;
  }

  const void *pinned = nullptr;  // By the caller.
  bool refuses_to_lock = false;
  int refusals = 0;
  size_t staged_bytes = 0;
  int staged_copies = 0;
  int pinned_copies = 0;
  int pageable_copies = 0;
  int waits = 0;  // Those that had a pinned copy to wait for.

 private:
  // As with CUDA, a copy that starts in a locked range must end in it.
  bool IsStaged(const void *address, size_t bytes) const {
    const char *first = static_cast<const char *>(address);
    for (const auto &[start, length] : locked_) {
      if (first < start || first >= start + length) continue;
      EXPECT_LE(first - start + bytes, length);
      return true;
    }
    return false;
  }

  void FinishUploads() {
    for (const auto &[to, from, bytes] : uploads_) std::memcpy(to, from, bytes);
    uploads_.clear();
  }

  static inline DistantDevice *self;
  seats_t *seats_;
  device_t real_;
  device_ops_t ops_ = *real_.ops;
  const backend_ops_t *real_backend_ = seats_->backend->ops;
  backend_ops_t backend_ = *real_backend_;
  std::map<const char *, size_t> locked_;
  std::vector<std::tuple<void *, const void *, size_t>> uploads_;
  std::vector<std::pair<void *, std::string>> pending_;
};

class Staging : public ToyTest {
 protected:
  Pipeline LoadOnCpu(const std::string &yaml) {
    const pipeline_options_t options = {sizeof options, "cpu"};
    pipeline_t *pipeline = nullptr;
    EXPECT_OK(pipeline_load(folder.Write("cpu.yaml", yaml).c_str(), &options, &pipeline, &error));
    return Pipeline(pipeline);
  }

  Picture picture{610, 130};
  const std::string colors = FillGrid(picture, 40);
};

TEST_F(Staging, AStepWaitsOnceForAllItsTensors) {
  const Pipeline pipeline = LoadOnCpu(Extended(R"(
  copy: {model: finder, from: patch_in}
  spots: {op: db_boxes, from: copy})",
                                               "{spots: spots.score}"));
  const std::string plain = Json(Run(pipeline, {picture.Input()}));
  const DistantDevice device(MIB);
  const Result result = Run(pipeline, {picture.Input()});
  ASSERT_TRUE(result) << error.message;
  EXPECT_EQ(Json(result), plain);
  EXPECT_EQ(device.waits, 2);
  EXPECT_EQ(device.pageable_copies, 0);
}

// Each patch turns the whole page or not, by its colour.
class Selects : public Staging {
 protected:
  // Gives the waits that it saves. A test of a second step keeps the reference on the host.
  int ExpectSameAsOnHost(const std::string &when, const std::string &degrees = "180",
                         const std::string &reader = "to_number, index: 613",
                         const std::string &field = "read") {
    const std::string yaml =
        Extended("  turned: {op: rotate, from: page, degrees: " + degrees +
                     ", else: page, when: {" + when + R"(}}
  turned_in: {op: to_tensor, from: turned, height: 65, width: 305}
  seen: {model: finder, from: turned_in}
  read: {from: seen, op: )" +
                     reader + "}",
                 "{found: {fields: {color: color.label, turned: turned}}, read: " + field + "}");
    const Pipeline selecting = LoadOnCpu(yaml);
    const Pipeline plain =
        LoadOnCpu(Replaced(yaml, "when: {", "when: {boxes.score: {above: -1}, "));
    const DistantDevice device(16 * MIB);
    const Result expected = Run(plain, {picture.Input()});
    const int plain_waits = device.waits;
    EXPECT_EQ(Colors(expected), colors);
    EXPECT_GE(pipeline_result_count(At(expected, "read")), colors.size());
    EXPECT_EQ(Json(Run(selecting, {picture.Input()})), Json(expected)) << when;
    return 2 * plain_waits - device.waits;
  }
};

TEST_F(Selects, OfViewsOfOneSizeSaveAWait) {
  for (const char *when :
       {"color.label: green", "color.label: [red, blue], color.index: {above: 0}",
        "color.label: red, color.score: {above: 0.5}", "color.score: {above: 2}"}) {
    EXPECT_EQ(ExpectSameAsOnHost(when), 1) << when;
  }
}

TEST_F(Selects, OfViewsOfTwoSizesAreMadeOnTheHost) {
  EXPECT_EQ(ExpectSameAsOnHost("color.label: green", "90"), 0);
}

TEST_F(Selects, LeaveDecodersTheViewThatWasSampled) {
  ExpectSameAsOnHost("color.label: green", "180", "db_boxes, min_size: 0", "read.quad");
}

TEST_F(Staging, EachRequestHasTheWholeArea) {
  const Pipeline pipeline = LoadOnCpu(kToyConfig);
  const DistantDevice device(MIB);
  for (int round = 0; round < 3; round++) {
    EXPECT_EQ(Colors(Run(pipeline, {picture.Input()})), colors);
  }
  EXPECT_EQ(device.pageable_copies, 0);
}

TEST_F(Staging, WhatDoesNotFitGoesToPageableMemory) {
  const Pipeline pipeline = LoadOnCpu(kToyConfig);
  for (const size_t bytes : {0, 64 << 10}) {
    const DistantDevice device(bytes);
    EXPECT_EQ(Colors(Run(pipeline, {picture.Input()})), colors);
    EXPECT_GT(device.pageable_copies, 0);
    EXPECT_EQ(device.pinned_copies > 0, bytes > 0);
  }
}

// The inputs are of an odd size, and each is large enough to be staged.
class Uploads : public Staging {
 protected:
  static constexpr int kCount = 100003;

  void ExpectSum(const Pipeline &pipeline) {
    std::iota(x.begin(), x.end(), 0);
    std::iota(y.begin(), y.end(), 7);
    std::vector<double> sum(kCount);
    std::transform(x.begin(), x.end(), y.begin(), sum.begin(), std::plus<>());
    const Result result = Run(pipeline, {TensorInput(x, shape, "x"), TensorInput(y, shape, "y")});
    ASSERT_TRUE(result) << error.message;
    EXPECT_EQ(NumbersAt(result, "sum"), sum);
  }

  const std::string model = folder.Write(
      "add.onnx",
      OnnxWriter().Input("x").Input("y").Node("Add", {"x", "y"}, "sum").Output("sum").Bytes());
  const std::string config = R"({version: 1, models: {add: add.onnx},
    inputs: {x: {type: float32, shape: [100003]}, y: {type: float32, shape: [100003]}},
    steps: {sum: {model: add, from: {x: x, y: y}}}, outputs: {sum: sum}})";
  const std::vector<int64_t> shape = {kCount};
  std::vector<float> x = std::vector<float>(kCount);
  std::vector<float> y = x;
};

TEST_F(Uploads, ArriveWhole) {
  ExpectSum(Load(config));
}

TEST_F(Uploads, ArriveWholeInPieces) {
  const Pipeline pipeline = LoadOnCpu(R"({version: 1, models: {add: add.onnx},
    inputs: {x: {type: float32, shape: [length]}},
    steps: {sum: {model: add, from: {x: x, y: x}}}, outputs: {sum: sum}})");
  for (const int64_t count : {393216, 700001}) {
    std::vector<float> input(count);
    std::iota(input.begin(), input.end(), 0);
    std::vector<double> sum(count);
    std::transform(input.begin(), input.end(), input.begin(), sum.begin(), std::plus<>());
    const DistantDevice device(32 * MIB);
    const std::vector<int64_t> length = {count};
    const Result result = Run(pipeline, {TensorInput(input, length, "x")});
    ASSERT_TRUE(result) << error.message;
    EXPECT_EQ(NumbersAt(result, "sum"), sum);
    EXPECT_EQ(device.staged_bytes, count * sizeof(float));
    EXPECT_GT(device.staged_copies, 1);
  }
}

TEST_F(Uploads, AreStagedAsFarAsThereIsRoom) {
  const Pipeline pipeline = LoadOnCpu(config);
  constexpr size_t kInput = kCount * sizeof(float);
  for (const auto &[room, staged] : {std::pair<size_t, size_t>{0, 0},
                                     {512 << 10, 0},
                                     {576 << 10, kInput},
                                     {1088 << 10, 2 * kInput}}) {
    const DistantDevice device(room);
    ExpectSum(pipeline);
    EXPECT_EQ(device.staged_bytes, staged);
  }
}

TEST_F(Uploads, LockTheWholeAreaOnlyWhenTheyNeedItAndCanUseIt) {
  const Pipeline pipeline = LoadOnCpu(config);
  for (const auto &[room, locked] :
       {std::pair<size_t, size_t>{16 * MIB, 4 * MIB}, {2 * MIB, 2 * MIB}, {512 << 10, 128 << 10}}) {
    const DistantDevice device(room);
    EXPECT_EQ(device.LockedBytes(), room / 4);
    ExpectSum(pipeline);
    EXPECT_EQ(device.LockedBytes(), locked);
  }
}

TEST_F(Uploads, DoNotSpanTheAreasTwoParts) {
  const Pipeline pipeline = LoadOnCpu(config);
  // The first part has room for one input, and some of another.
  const DistantDevice device(4 * MIB);
  for (int round = 0; round < 2; round++) ExpectSum(pipeline);
  EXPECT_EQ(device.staged_bytes, 4 * sizeof(float) * kCount);
}

TEST_F(Uploads, ArriveWholeWhenNoMoreCanBeLocked) {
  const Pipeline pipeline = LoadOnCpu(config);
  DistantDevice device(2 * MIB);
  device.refuses_to_lock = true;
  for (int round = 0; round < 2; round++) ExpectSum(pipeline);
  EXPECT_EQ(device.staged_bytes, 0U);
  EXPECT_EQ(device.refusals, 1);
}

TEST_F(Uploads, OfPinnedMemoryAreNotStaged) {
  const Pipeline pipeline = LoadOnCpu(config);
  DistantDevice device(MIB);
  device.pinned = x.data();
  ExpectSum(pipeline);
  EXPECT_EQ(device.staged_bytes, kCount * sizeof(float));
}

TEST_F(Staging, StaysThroughATrimUntilNothingIsLoaded) {
  const uint64_t bytes =
      std::strcmp(TestDevice(), "cpu") == 0 ? 0 : STAGING_BYTES / STAGING_FIRST_PART;
  for (int round = 0; round < 2; round++) {
    Pipeline pipeline = Load(kToyConfig);
    ASSERT_OK(pipeline_pool_trim(TestDevice(), &error));
    EXPECT_EQ(PoolStats().host_staging_bytes, bytes);
    EXPECT_EQ(Colors(Run(pipeline, {picture.Input()})), colors);
    pipeline.reset();
    ASSERT_OK(pipeline_pool_trim(TestDevice(), &error));
    EXPECT_EQ(PoolStats().host_staging_bytes, 0U);
  }
}

}  // namespace
