// Scratch layouts with many blocks in use at once.
#include <map>

#include "tests/support/support.h"

extern "C" {
#include "engine/plan/scratch_layout.h"
}

namespace {

using Blocks = std::vector<block_t>;

size_t LayOut(Blocks &blocks) {
  size_t total = 0;
  EXPECT_EQ(lay_out_scratch(blocks.data(), blocks.size(), &total, nullptr), PIPELINE_OK);
  return total;
}

// The most bytes in use at once, or 0 if two blocks in use overlap or one ends past `total`.
size_t CheckedPeak(const Blocks &blocks, size_t total) {
  std::vector<std::tuple<int64_t, bool, const block_t *>> events;
  for (const block_t &block : blocks) {
    if (!block.bytes) continue;
    events.emplace_back(block.first, true, &block);
    events.emplace_back(block.last + 1, false, &block);
  }
  std::sort(events.begin(), events.end());
  std::map<size_t, size_t> ends = {{total, total}};  // Of the blocks in use, by their offsets.
  size_t used = 0;
  size_t peak = 0;
  for (const auto &[time, starts, block] : events) {
    if (!starts) {
      ends.erase(block->offset);
      used -= block_room(block);
      continue;
    }
    const size_t end = block->offset + block_room(block);
    const auto next = ends.lower_bound(block->offset);
    if (next == ends.end() || next->first < end || block->offset % BLOCK_ALIGNMENT) return 0;
    if (next != ends.begin() && std::prev(next)->second > block->offset) return 0;
    ends[block->offset] = end;
    used += block_room(block);
    peak = std::max(peak, used);
  }
  return peak;
}

// The lowest offset for blocks[index] that is clear of those before it.
size_t LowestFreeOffset(const Blocks &blocks, size_t index) {
  const block_t &own = blocks[index];
  size_t offset = 0;
  for (size_t before = SIZE_MAX; offset != before;) {
    before = offset;
    for (const block_t *other = blocks.data(); other < &own; other++) {
      const size_t end = other->offset + block_room(other);
      if (other->first <= own.last && own.first <= other->last && offset < end &&
          other->offset < offset + block_room(&own)) {
        offset = end;
      }
    }
  }
  return offset;
}

TEST(CrowdedLayout, HundredsInUseStillGoLargestFirstToTheLowestOffset) {
  std::mt19937 random = TestRandom();
  for (const int longest_life : {3, 100, 2000}) {
    Blocks blocks(1000);
    for (size_t i = 0; i < blocks.size(); i++) {
      const int first = Between(random, -1, 1000);
      blocks[i] = {(1000 - i) * 9, first, first + Between(random, 0, longest_life)};
    }
    LayOut(blocks);
    for (size_t i = 0; i < blocks.size(); i++) {
      ASSERT_EQ(blocks[i].offset, LowestFreeOffset(blocks, i));
    }
  }
}

// Comparing each pair of these would take many minutes.
TEST(CrowdedLayout, BlocksThatAreAllInUseAtOnceWasteNothing) {
  std::mt19937 random = TestRandom();
  Blocks blocks(200000);
  for (int i = 0; i < 200000; i++) {
    blocks[i] = {static_cast<size_t>(Between(random, 0, 5000)), i, 200000};
  }
  const size_t total = LayOut(blocks);
  EXPECT_GT(total, 0U);
  EXPECT_LE(total - CheckedPeak(blocks, total), blocks.size() * BLOCK_GAP);
}

TEST(CrowdedLayout, ThousandsInUseShareMemoryWithThoseThatFollow) {
  std::mt19937 random = TestRandom();
  for (const int one_lasts_in : {1, 2, 10}) {
    Blocks blocks(60000);
    for (int i = 0; i < 60000; i++) {
      const int life = i % one_lasts_in ? Between(random, 0, 3) : Between(random, 1, 20000);
      blocks[i] = {static_cast<size_t>(Between(random, 0, 1 << Between(random, 8, 16))), i,
                   i + life};
    }
    const size_t total = LayOut(blocks);
    EXPECT_LT(total, CheckedPeak(blocks, total) * 5 / 4) << one_lasts_in;
  }
}

}  // namespace
