#include "tests/pipeline/faulty_device.h"
#include "tests/pipeline/life_cycle.h"

namespace {

using DeviceAllocations = LifeCycleTest;
using DeviceFaults = ServiceTest;

TEST_F(DeviceAllocations, EachMayFailAndNothingLeaks) {
  OpenedTestDevice();  // It keeps a GPU's context from one life to the next.
  LiveFirst();
  ASSERT_OK(pipeline_shutdown(nullptr, &error));
  long successes = 0;
  for (bool failed = true; failed && !HasFailure(); successes++) {
    SCOPED_TRACE(successes);
    FaultyDevice device;
    failed = Live([&](long count) { return device.FailAfter(count); }, successes);
  }
  printf("Failed each of %ld allocations\n", successes - 1);
  EXPECT_GT(successes, 30);
}

TEST_F(DeviceFaults, ALossFailsWhatRunsWhatWaitsAndWhatFollows) {
  FaultyDevice device;
  SetBudget(24 * MIB);
  memory = 13 * MIB;
  const Pipeline pipeline = LoadGated(8, 6);
  const Session session = Open(Multiplier(3));
  // One is at the gate, and the others wait for memory, for a lane and in the queue.
  Answer answers[10];
  for (Answer &answer : answers) ASSERT_OK(Submit(pipeline.get(), answer));
  arrived.Await(1);
  device.lost = true;
  opened.Add();
  for (Answer &answer : answers) EXPECT_EQ(answer.Await(), PIPELINE_DEVICE_LOST);

  device.lost = false;  // Whatever the driver says from now on, its memory cannot be trusted.
  Answer later;
  ASSERT_OK(Submit(pipeline.get(), later));
  EXPECT_EQ(later.Await(), PIPELINE_DEVICE_LOST);
  EXPECT_CONTAINS(later.error.message, "is lost, and needs a new process: it fell off the bus");
  EXPECT_EQ(RunWithin(pipeline, 0), PIPELINE_DEVICE_LOST);
  EXPECT_FALSE(Run(session, {row}));
  EXPECT_EQ(error.status, PIPELINE_DEVICE_LOST);
  EXPECT_EQ(pipeline_swap_model(pipeline.get(), "double", "5.onnx", nullptr, &error),
            PIPELINE_DEVICE_LOST);
  EXPECT_FALSE(Load(kChainConfig));
  EXPECT_EQ(error.status, PIPELINE_DEVICE_LOST);
  EXPECT_EQ(PoolStats().edge_bytes + PoolStats().scratch_bytes, 0U);
}

TEST_F(DeviceFaults, ModelsGiveWayWhenAnotherProcessHasTheMemory) {
  FaultyDevice device;
  const Pipeline pipeline = Load(kChainConfig);
  ASSERT_OK(pipeline_pool_trim(TestDevice(), &error));
  ASSERT_EQ(device.mapped_bytes, 12 * MIB);
  device.capacity = 12 * MIB;
  EXPECT_EQ(Factor(pipeline), 30) << error.message;
  EXPECT_GT(Account(pipeline, "second").evictions, 0U);

  // Room for one request's weights, scratch and edges, so the others must wait for it.
  ASSERT_OK(pipeline_pool_trim(TestDevice(), &error));
  SetBudget(4 * MIB);
  SetBudget(GIB);
  device.capacity = 8 * MIB;
  Answer answers[8];
  for (Answer &answer : answers) ASSERT_OK(Submit(pipeline.get(), answer));
  for (Answer &answer : answers) ExpectRow(answer, 30);

  SetBudget(1);
  SetBudget(GIB);
  device.capacity = 4 * MIB;
  EXPECT_EQ(RunWithin(pipeline, 0), PIPELINE_OUT_OF_MEMORY);
  EXPECT_CONTAINS(error.message, "so something else has the memory");
  EXPECT_EQ(PoolStats().edge_bytes + PoolStats().scratch_bytes, 0U);
  device.capacity = SIZE_MAX;
  EXPECT_EQ(Factor(pipeline), 30);
}

TEST_F(DeviceFaults, AnAddressThatIsNotTheDevicesIsRefusedUnread) {
  const Pipeline pipeline = Load(kChainConfig);
  const Session session = Open(Multiplier(3));
  const Result kept = Run(pipeline, {row}, {{}, {}, PIPELINE_MEMORY_DEVICE});
  ASSERT_TRUE(kept) << error.message;
  device_t *device = device_seats(TestDevice())->device;
  char *start = nullptr;
  ASSERT_OK(device->ops->reserve(device, 8 * DEVICE_GRANULE, &start, &error));
  ASSERT_OK(device->ops->map(device, start, DEVICE_GRANULE, &error));
  pipeline_input_t input = row;
  input.memory = PIPELINE_MEMORY_DEVICE;
  // Only one granule is mapped, so the first of these starts within it.
  for (const char *wrong : {start + DEVICE_GRANULE - 16, start + 4 * DEVICE_GRANULE}) {
    input.data = wrong;
    EXPECT_CONTAINS(Json(Run(pipeline, {input})), "input 'row' is said to be on the device, but");
    EXPECT_FALSE(Run(session, {input}));
    EXPECT_EQ(error.status, PIPELINE_BAD_INPUT);
  }
  device->ops->unmap(device, start, DEVICE_GRANULE);
  device->ops->unreserve(device, start, 8 * DEVICE_GRANULE);
  input.data = pipeline_result_tensor(kept.get(), 0)->data;
  EXPECT_EQ(NumberAt(Run(pipeline, {input}), "row/0/0"), 900) << error.message;
}

}  // namespace
