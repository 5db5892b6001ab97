// A FaultyDevice wraps the test device's operations, so that a test can make it run out of memory
// or be lost, which a real device will not do on demand. It must be made before any other use of
// the library. Its destructor shuts the library down, and expects no address or page to be left.
#ifndef TARN_TESTS_PIPELINE_FAULTY_DEVICE_H
#define TARN_TESTS_PIPELINE_FAULTY_DEVICE_H

#include <atomic>
#include <mutex>

#include "tests/support/support.h"

extern "C" {
#include "tests/support/runtime_seats.h"
}

class FaultyDevice {
 public:
  FaultyDevice() : device_(device_seats(TestDevice())->device), real_(device_->ops) {
    self = this;
    WatchAddresses();
    WatchPages();
    WatchStreams();
    device_->ops = &ops_;
  }

  ~FaultyDevice() {
    pipeline_error_t error;
    EXPECT_OK(pipeline_shutdown(nullptr, &error));
    EXPECT_EQ(reserved_bytes_ + mapped_bytes, 0U);
  }

  FaultyDevice(const FaultyDevice &) = delete;
  FaultyDevice &operator=(const FaultyDevice &) = delete;

  // Makes one reservation, mapping, or creation of a stream or event fail after `successes` more,
  // or none if that is negative. Returns what was left of the previous count.
  long FailAfter(long successes) {
    return successes_left_.exchange(successes);
  }

  std::atomic<bool> lost{false};
  // The most bytes that can be mapped, as if other processes had taken the rest.
  std::atomic<size_t> capacity{SIZE_MAX};
  std::atomic<size_t> mapped_bytes{0};

 private:
  static pipeline_status_t Work(pipeline_error_t *error) {
    return self->lost ? error_set(error, PIPELINE_DEVICE_LOST, "it fell off the bus") : PIPELINE_OK;
  }

  static pipeline_status_t Allocate(size_t bytes, pipeline_error_t *error) {
    const bool fails = self->successes_left_ >= 0 && self->successes_left_-- == 0;
    if (!fails && self->mapped_bytes + bytes <= self->capacity) return Work(error);
    return error_set(error, PIPELINE_OUT_OF_MEMORY, "the device is full");
  }

  void WatchAddresses() {
    ops_.reserve = [](device_t *device, size_t bytes, char **out, pipeline_error_t *error) {
      pipeline_status_t status = Allocate(0, error);
      if (!status) status = self->real_->reserve(device, bytes, out, error);
      if (!status) self->reserved_bytes_ += bytes;
      return status;
    };
    ops_.unreserve = [](device_t *device, char *address, size_t bytes) {
      self->reserved_bytes_ -= bytes;
      self->real_->unreserve(device, address, bytes);
    };
  }

  void WatchPages() {
    ops_.map = [](device_t *device, char *address, size_t bytes, pipeline_error_t *error) {
      const std::lock_guard lock(self->mapping_);
      pipeline_status_t status = Allocate(bytes, error);
      if (!status) status = self->real_->map(device, address, bytes, error);
      if (!status) self->mapped_bytes += bytes;
      return status;
    };
    ops_.unmap = [](device_t *device, char *address, size_t bytes) {
      self->mapped_bytes -= bytes;
      self->real_->unmap(device, address, bytes);
    };
    ops_.move = [](device_t *device, char *from, char *to, size_t bytes, pipeline_error_t *error) {
      self->ops_.unmap(device, from, bytes);
      return self->ops_.map(device, to, bytes, error);
    };
  }

  void WatchStreams() {
    ops_.stream_create = [](device_t *device, const char *name, device_urgency_t urgency,
                            device_stream_t **out, pipeline_error_t *error) {
      const pipeline_status_t status = Allocate(0, error);
      return status ? status : self->real_->stream_create(device, name, urgency, out, error);
    };
    ops_.event_create = [](device_t *device, device_event_t **out, pipeline_error_t *error) {
      const pipeline_status_t status = Allocate(0, error);
      return status ? status : self->real_->event_create(device, out, error);
    };
    ops_.event_create_sleeping = [](device_t *device, device_event_t **out,
                                    pipeline_error_t *error) {
      const pipeline_status_t status = Allocate(0, error);
      return status ? status : self->real_->event_create_sleeping(device, out, error);
    };
    ops_.stream_wait = [](device_stream_t *stream, pipeline_error_t *error) {
      const pipeline_status_t status = self->real_->stream_wait(stream, error);
      return status ? status : Work(error);
    };
    ops_.close = [](device_t *device, bool reset) {
      EXPECT_EQ(device_count_objects(device, 0), 0)
          << "streams, events, graphs and handles are left";
      self->real_->close(device, reset);
    };
  }

  static inline FaultyDevice *self;
  device_t *device_;
  const device_ops_t *real_;
  device_ops_t ops_ = *real_;
  std::mutex mapping_;
  std::atomic<long> successes_left_{-1};
  std::atomic<size_t> reserved_bytes_{0};
};

#endif
