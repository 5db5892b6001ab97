// The CPU does work as it is queued, which hides a missing event. While a StreamOrder exists, the
// CPU has streams with vector clocks, and a test fails if two launches that touch the same memory,
// one of them writing, could overlap on a GPU. A StreamOrder is for one thread, and must be made
// before any lane is used.
#ifndef TARN_TESTS_PIPELINE_STREAM_ORDER_H
#define TARN_TESTS_PIPELINE_STREAM_ORDER_H

#include <deque>
#include <map>

#include "tests/support/support.h"

extern "C" {
#include "tests/support/runtime_seats.h"
}

class StreamOrder {
 public:
  StreamOrder()
      : seats_(cpu_seats()),
        real_device_(seats_->device->ops),
        real_backend_(seats_->backend->ops) {
    self = this;
    device_.stream_create = [](device_t *, const char *, device_urgency_t, device_stream_t **out,
                               pipeline_error_t *) { return Create(out); };
    device_.event_create = [](device_t *, device_event_t **out, pipeline_error_t *) {
      return Create(out);
    };
    device_.event_record = [](device_stream_t *stream, device_event_t *event) {
      self->clocks_[event] = self->clocks_[stream];
    };
    device_.stream_follow = [](device_stream_t *stream, device_event_t *event) {
      self->Follow(stream, event);
    };
    device_.stream_wait = [](device_stream_t *stream, pipeline_error_t *) {
      self->Follow(self, stream);
      return PIPELINE_OK;
    };
    backend_.launch = [](launcher_t *launcher, const kernel_t *kernel, pipeline_error_t *error) {
      self->Launch(launcher->stream, *kernel);
      return self->real_backend_->launch(launcher, kernel, error);
    };
    seats_->device->ops = &device_;
    seats_->backend->ops = &backend_;
  }

  ~StreamOrder() {
    for (const Access &access : accesses_) {
      EXPECT_LE(access.time, clocks_[this][access.stream]) << "nothing waited for a launch";
    }
    seats_->device->ops = real_device_;
    seats_->backend->ops = real_backend_;
  }

  StreamOrder(const StreamOrder &) = delete;
  StreamOrder &operator=(const StreamOrder &) = delete;

 private:
  using Clock = std::map<const void *, int>;

  struct Access {
    const char *first;
    const char *last;
    bool writes;
    const void *stream;
    int time;
  };

  template <typename Handle>
  static pipeline_status_t Create(Handle **out) {
    *out = reinterpret_cast<Handle *>(&self->handles_.emplace_back());
    return PIPELINE_OK;
  }

  void Follow(const void *follower, const void *leader) {
    for (const auto &[stream, time] : clocks_[leader]) {
      clocks_[follower][stream] = std::max(clocks_[follower][stream], time);
    }
  }

  void Touch(const void *stream, const view_t &view, bool writes) {
    if (!view.data) return;
    const auto *start = static_cast<const char *>(view.data);
    Access own = {start, start, writes, stream, clocks_[stream][stream]};
    for (int axis = 0; axis < view.shape.rank; axis++) {
      own.last += int64_t{view.shape.dims[axis] - 1} * view.strides[axis] * dtype_bytes(view.dtype);
    }
    for (const Access &other : accesses_) {
      if (other.first > own.last || own.first > other.last || !(writes || other.writes)) continue;
      ASSERT_LE(other.time, clocks_[stream][other.stream]) << "two launches race";
    }
    accesses_.push_back(own);
  }

  void Launch(const void *stream, const kernel_t &kernel) {
    Follow(stream, this);  // The host's clock is what it has waited for.
    clocks_[stream][stream]++;
    for (const view_t &in : kernel.in) Touch(stream, in, false);
    Touch(stream, kernel.out, true);
  }

  static inline StreamOrder *self;
  seats_t *seats_;
  const device_ops_t *real_device_;
  const backend_ops_t *real_backend_;
  device_ops_t device_ = *real_device_;
  backend_ops_t backend_ = *real_backend_;
  std::deque<char> handles_;
  std::map<const void *, Clock> clocks_;
  std::vector<Access> accesses_;
};

#endif
