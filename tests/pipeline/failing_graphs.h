// Makes the building of CUDA graphs fail, so that running without them can be tested on any device.
#ifndef TARN_TESTS_PIPELINE_FAILING_GRAPHS_H
#define TARN_TESTS_PIPELINE_FAILING_GRAPHS_H

#include "tests/support/support.h"

extern "C" {
#include "tests/support/runtime_seats.h"
}

// While a FailingGraphs exists, the test device offers graphs, even if it is the host, and fails to
// build each. `attempts` counts the tries.
class FailingGraphs {
 public:
  FailingGraphs() : device_(device_seats(TestDevice())->device), real_(device_->ops) {
    attempts = 0;
    ops_.graph_begin = [](device_stream_t *) { return attempts++ < 0; };
    device_->ops = &ops_;
  }

  ~FailingGraphs() {
    device_->ops = real_;
  }

  FailingGraphs(const FailingGraphs &) = delete;
  FailingGraphs &operator=(const FailingGraphs &) = delete;

  static inline int attempts;

 private:
  device_t *device_;
  const device_ops_t *real_;
  device_ops_t ops_ = *real_;
};

#endif
