#include "tests/support/support.h"

extern "C" {
#include "engine/builder/tensor.h"
#include "engine/plan/plan.h"
}

namespace {

TEST(ScratchLayout, NeverOverlapsLiveBlocks) {
  std::mt19937 random = TestRandom();
  for (int turn = 0; turn < 300; turn++) {
    std::vector<block_t> blocks(Between(random, 0, 60));
    for (block_t &block : blocks) {
      const int first = Between(random, -1, 120);
      block = {static_cast<size_t>(Between(random, 1, 5000)), first,
               first + Between(random, 0, turn % 3 * 30 + 4)};
    }
    size_t total = 0;
    ASSERT_EQ(lay_out_scratch(blocks.data(), blocks.size(), &total, nullptr), PIPELINE_OK);
    for (const block_t &a : blocks) {
      ASSERT_EQ(a.offset % BLOCK_ALIGNMENT, 0U);
      ASSERT_LE(a.offset + a.bytes, total);
      for (const block_t &b : blocks) {
        const bool concurrent = &a != &b && a.first <= b.last && b.first <= a.last;
        ASSERT_FALSE(concurrent && a.offset < b.offset + b.bytes && b.offset < a.offset + a.bytes);
      }
    }
  }
}

TEST(ScratchLayout, AChainNeedsTwoBlocks) {
  std::vector<block_t> blocks(20000);
  for (int i = 0; i < 20000; i++) blocks[i] = {1024 - BLOCK_GAP, i, i + 1};
  size_t total = 0;
  ASSERT_EQ(lay_out_scratch(blocks.data(), blocks.size(), &total, nullptr), PIPELINE_OK);
  EXPECT_EQ(total, 2048U);
}

#ifdef __SANITIZE_ADDRESS__
// Copies `count` floats between two blocks that hold 64 each.
void CopyBetweenBlocks(int32_t count) {
  block_t blocks[] = {{256, 0, 0}, {256, 0, 0}};
  const shape_t shape = {1, {count}};
  const view_t view = view_dense(nullptr, DTYPE_F32, &shape);
  launch_t launch = {kernel_copy(&view, &view)};
  std::fill_n(launch.blocks, LAUNCH_OPERANDS, -1);
  launch.blocks[0] = 0;
  launch.blocks[1] = 1;
  plan_t plan = {};
  plan.launches = &launch;
  plan.launch_count = 1;
  plan_turn_t turn = {0, 1};
  plan.turns = &turn;
  plan.turn_count = 1;
  plan.blocks = blocks;
  ASSERT_EQ(lay_out_scratch(blocks, 2, &plan.scratch_bytes, nullptr), PIPELINE_OK);
  std::vector<char> scratch(plan.scratch_bytes + 4096);
  launcher_t launcher = {};
  ASSERT_EQ(backend_open(OpenedTestDevice(), &launcher.backend, nullptr), PIPELINE_OK);
  const plan_memory_t memory = {scratch.data()};
  EXPECT_EQ(plan_launch(&plan, &launcher, &memory, nullptr), PIPELINE_OK);
  launcher.backend->ops->close(launcher.backend);
}

TEST(ScratchLayout, TheSanitizerSeesAKernelOverrunItsBlock) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  CopyBetweenBlocks(64);
  EXPECT_DEATH(CopyBetweenBlocks(65), "use-after-poison");
}
#endif

std::vector<int32_t> Offsets(const tensor_t &tensor) {
  view_t view = {nullptr, DTYPE_F32, tensor.shape};
  memcpy(view.strides, tensor.strides, sizeof view.strides);
  std::vector<int32_t> offsets(shape_elements(&tensor.shape));
  for (size_t i = 0; i < offsets.size(); i++) {
    offsets[i] = tensor.offset + view_offset(&view, 0, view.shape.rank, i);
  }
  return offsets;
}

shape_t RandomFactors(std::mt19937 &random, int elements) {
  shape_t shape = {Between(random, 1, 5), {1, 1, 1, 1, 1}};
  for (int prime : {2, 3}) {
    for (; elements % prime == 0; elements /= prime) {
      shape.dims[Between(random, 0, shape.rank - 1)] *= prime;
    }
  }
  return shape;
}

TEST(Tensor, AReshapeThatIsAViewKeepsEveryElementInOrder) {
  std::mt19937 random = TestRandom();
  int views = 0;
  for (int turn = 0; turn < 3000; turn++) {
    const shape_t before = RandomFactors(random, 144);
    const shape_t after = RandomFactors(random, 144);
    const int padding = Between(random, 0, 1);
    const int from = Between(random, 0, before.rank - 1);
    const int to = Between(random, 0, before.rank - 1);
    const tensor_t tensor = tensor_move_axis(
        tensor_with_pitch(nullptr, 5, &before, before.dims[before.rank - 1] + padding), from, to);
    tensor_t reshaped;
    const bool is_view = tensor_reshape(tensor, &after, &reshaped);
    ASSERT_TRUE(is_view || padding || from != to);
    ASSERT_TRUE(!is_view || Offsets(reshaped) == Offsets(tensor));
    views += is_view && (padding || from != to);
  }
  EXPECT_GT(views, 100);
}

}  // namespace
