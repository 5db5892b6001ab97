#include "tests/support/support.h"

extern "C" {
#include "pipeline/steps/model/lane_balance.h"
}

namespace {

// The lane of each run, for a request on lane 0 that can borrow only those of `idle`.
std::string Choices(bool uses_own, int lanes, lane_set_t idle, const std::vector<int> &runs) {
  backend_t backend = {};
  backend.batch_elements = 40;
  lane_t own = {};
  own.launcher.backend = &backend;
  lane_balance_t balance = lane_balance_begin(&own, uses_own, lanes, 0);
  std::string choices;
  for (const int elements : runs) {
    const lane_set_t avoided = lane_balance_avoided(&balance);
    const lane_set_t allowed = idle & ~avoided;
    lane_balance_note(&balance, avoided, allowed & -allowed, elements);
    choices += std::to_string(allowed ? __builtin_ctz(allowed) : 0);
  }
  return choices;
}

TEST(LaneBalance, TheLargestStaysAndTheRestEvenOut) {
  EXPECT_EQ(Choices(true, 4, 0b1110, {90, 30, 20, 5, 4, 3, 2}), "0123332");
  EXPECT_EQ(Choices(true, 2, 0b1110, {30, 9, 8, 7, 6}), "01110");
  EXPECT_EQ(Choices(true, 1, 0b1110, {3, 2, 1}), "000");
}

TEST(LaneBalance, LanesThatCannotBeHadAreDoneWithout) {
  EXPECT_EQ(Choices(true, 4, 0b0100, {9, 8, 7, 6, 5}), "02022");
  EXPECT_EQ(Choices(true, 4, 0, {3, 2, 1}), "000");
  EXPECT_EQ(Choices(false, 2, 0, {3, 2, 1}), "000");
}

TEST(LaneBalance, ABranchLeavesTheOwnLaneFree) {
  EXPECT_EQ(Choices(false, 2, 0b1110, {9, 8, 7, 6}), "1221");
}

}  // namespace
