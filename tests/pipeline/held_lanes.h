/* While a HeldLanes is closed, each run of a model stops at its first kernel, with its lane leased,
 * as a long run would hold it. Make it after loading, and open it before it is destroyed. */
#ifndef TARN_TESTS_PIPELINE_HELD_LANES_H
#define TARN_TESTS_PIPELINE_HELD_LANES_H

#include "tests/pipeline/service.h"

extern "C" {
#include "tests/support/runtime_seats.h"
}

class HeldLanes {
 public:
  // It holds the first `most` runs, and lets later ones pass.
  explicit HeldLanes(int most) : left_(most) {
    self = this;
    ops_.launch = [](launcher_t *launcher, const kernel_t *kernel, pipeline_error_t *error) {
      if (self->IsALanes(launcher) && self->left_-- > 0) {
        self->arrived.Add();
        self->opened.Await(1);
      }
      return self->real_->launch(launcher, kernel, error);
    };
    seats_->backend->ops = &ops_;
  }

  ~HeldLanes() {
    seats_->backend->ops = real_;
  }

  HeldLanes(const HeldLanes &) = delete;
  HeldLanes &operator=(const HeldLanes &) = delete;

  // Returns once this many requests wait for a lane.
  void AwaitWaiting(size_t count) const {
    while (count_waiting_leases(&seats_->lanes) < count) std::this_thread::yield();
  }

  Count arrived;
  Count opened;

 private:
  bool IsALanes(const launcher_t *launcher) const {
    const auto &lanes = seats_->lanes.at;
    return std::any_of(std::begin(lanes), std::end(lanes),
                       [&](const lane_t &lane) { return &lane.launcher == launcher; });
  }

  static inline HeldLanes *self;
  seats_t *seats_ = device_seats(TestDevice());
  const backend_ops_t *real_ = seats_->backend->ops;
  backend_ops_t ops_ = *real_;
  std::atomic<int> left_;
};

#endif
