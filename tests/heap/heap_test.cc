#include "tests/pipeline/life_cycle.h"

extern "C" {
#include "tests/heap/heap.h"
}

namespace {

using Heap = LifeCycleTest;

TEST_F(Heap, EachAllocationMayFailAndNothingLeaks) {
  // A GPU's driver cannot be made to fail safely. The C library keeps a block with each stack that
  // it caches, so there must be few enough threads for it to cache them all.
  setenv("TARN_TEST_DEVICE", "cpu", 1);
  setenv("TARN_THREADS", "1", 1);
  const FailAfter fail_after = heap_fail_after;
  LiveFirst();
  ASSERT_OK(pipeline_shutdown(nullptr, &error));
  long successes = 0;
  for (bool failed = true; failed && !HasFailure(); successes++) {
    SCOPED_TRACE(successes);
    const size_t before = heap_in_use();
    failed = Live(fail_after, successes);
    ASSERT_OK(pipeline_shutdown(nullptr, &error));
    EXPECT_EQ(heap_in_use(), before);
  }
  printf("Failed each of %ld allocations\n", successes - 1);
  EXPECT_GT(successes, 100);
}

}  // namespace
