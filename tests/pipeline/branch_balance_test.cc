#include "tests/support/support.h"

extern "C" {
#include "pipeline/steps/model/branch_balance.h"
}

namespace {

// The branch of each run, for a request that can have only those of `idle`.
std::string Choices(bool uses_main, int branches, branch_set_t idle, const std::vector<int> &runs) {
  backend_t backend = {};
  backend.batch_elements = 40;
  branch_balance_t balance = branch_balance_begin(&backend, uses_main, branches, ~idle);
  std::string choices;
  for (const int elements : runs) {
    const branch_set_t allowed = branch_balance_allowed(&balance);
    branch_balance_note(&balance, allowed, allowed ? __builtin_ctz(allowed) : 0, elements);
    choices += std::to_string(allowed ? __builtin_ctz(allowed) : 0);
  }
  return choices;
}

TEST(BranchBalance, TheLargestStaysAndTheRestEvenOut) {
  EXPECT_EQ(Choices(true, 4, 0b1110, {90, 30, 20, 5, 4, 3, 2}), "0123332");
  EXPECT_EQ(Choices(true, 2, 0b1110, {30, 9, 8, 7, 6}), "01110");
  EXPECT_EQ(Choices(true, 1, 0b1110, {3, 2, 1}), "000");
}

TEST(BranchBalance, BranchesThatCannotBeHadAreDoneWithout) {
  EXPECT_EQ(Choices(true, 4, 0b0100, {9, 8, 7, 6, 5}), "02022");
  EXPECT_EQ(Choices(true, 4, 0, {3, 2, 1}), "000");
  EXPECT_EQ(Choices(false, 2, 0, {3, 2, 1}), "000");
}

TEST(BranchBalance, ABranchLeavesTheMainStreamFree) {
  EXPECT_EQ(Choices(false, 2, 0b1110, {9, 8, 7, 6}), "1221");
}

}  // namespace
