#include <random>

#include "tests/support/support.h"

namespace {

class Pool : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_OK(pool_create(device, 32 * MIB, &pool, &error));
    ASSERT_OK(device->ops->stream_create(device, "test", DEVICE_ROUTINE, &stream, &error));
    ASSERT_OK(pool_account_open(pool, "model", "first", 0, &account, &error));
  }

  void TearDown() override {
    for (pool_region_t *region : regions) pool_region_destroy(region);
    pool_account_close(account);
    pool_trim(pool);
    EXPECT_EQ(pool_totals(pool).held_bytes, 0U);
    pool_destroy(pool);
    device->ops->stream_destroy(stream);
  }

  pool_region_t *Growing() {
    EXPECT_OK(pool_region_growing(pool, &regions.emplace_back(), &error));
    return regions.back();
  }

  pipeline_status_t Claim(pool_region_t *region, size_t bytes) {
    return pool_claim(region, account, POOL_SCRATCH, bytes, &error);
  }

  void Write(char *address, uint64_t value) {
    ASSERT_OK(device->ops->upload(stream, address, &value, sizeof value, &error));
    ASSERT_OK(device->ops->stream_wait(stream, &error));
  }

  uint64_t Read(const char *address) {
    uint64_t value = 0;
    EXPECT_OK(device->ops->download(stream, &value, address, sizeof value, &error));
    return value;
  }

  device_t *device = OpenedTestDevice();
  device_stream_t *stream = nullptr;
  pool_t *pool = nullptr;
  pool_account_t *account = nullptr;
  std::vector<pool_region_t *> regions;
  pipeline_error_t error = {};
};

TEST_F(Pool, ForeignMemoryTakesThePlaceOfIdleMemoryAndIsNeverIdleItself) {
  pool_region_t *own = Growing();
  ASSERT_OK(Claim(own, 32 * MIB));
  ASSERT_OK(pool_region_foreign(pool, &regions.emplace_back(), &error));
  pool_region_t *foreign = regions.back();
  EXPECT_EQ(Claim(foreign, MIB), PIPELINE_OVER_BUDGET);
  pool_park(own, stream);
  const auto held_and_idle = [&] {
    return std::pair<size_t, size_t>(pool_totals(pool).held_bytes / MIB,
                                     pool_totals(pool).idle_bytes / MIB);
  };
  ASSERT_OK(Claim(foreign, 19 * MIB));
  EXPECT_EQ(held_and_idle(), std::pair(32UL, 12UL));
  ASSERT_OK(Claim(foreign, 10 * MIB));
  EXPECT_EQ(held_and_idle(), std::pair(22UL, 12UL));
  EXPECT_EQ(Claim(own, 24 * MIB), PIPELINE_OVER_BUDGET);

  int evictions = 0;
  pool_make_evictable(
      foreign, [](void *count, bool) { ++*static_cast<int *>(count); }, &evictions);
  pool_hold(foreign);
  pool_evict(foreign);
  pool_let_go(foreign);
  EXPECT_EQ(evictions, 0);
  ASSERT_OK(Claim(own, 24 * MIB));
  EXPECT_EQ(evictions, 1);
  EXPECT_EQ(held_and_idle(), std::pair(24UL, 0UL));
  Write(pool_region_address(own) + 23 * MIB, 7);
  EXPECT_EQ(Read(pool_region_address(own) + 23 * MIB), 7U);
}

TEST_F(Pool, AnEvictedRegionKeepsThePiecesThatNoOtherTakes) {
  ASSERT_OK(pool_set_budget(pool, 80 * MIB, &error));
  ASSERT_OK(pool_region_fixed(pool, 70 * MIB, &regions.emplace_back(), &error));
  pool_region_t *weights = regions.back();
  pool_make_evictable(
      weights, [](void *, bool) {}, nullptr);
  ASSERT_OK(Claim(weights, 70 * MIB));
  EXPECT_EQ(pool_intact_bytes(weights), 0U);
  Write(pool_region_address(weights) + 31 * MIB, 7);
  pool_note_filled(weights);

  pool_region_t *other = Growing();
  ASSERT_OK(Claim(other, 20 * MIB));
  pool_park(other, stream);
  ASSERT_OK(Claim(weights, 70 * MIB));
  EXPECT_EQ(pool_intact_bytes(weights), 32 * MIB);
  EXPECT_EQ(Read(pool_region_address(weights) + 31 * MIB), 7U);

  pool_evict(weights);
  pool_trim(pool);
  EXPECT_EQ(pool_intact_bytes(weights), 0U);
}

TEST_F(Pool, ChargesBytesAndShowsRoundingAsSlack) {
  ASSERT_OK(pool_region_fixed(pool, 3 * MIB, &regions.emplace_back(), &error));
  ASSERT_OK(pool_claim(regions[0], account, POOL_WEIGHTS, 3 * MIB, &error));
  ASSERT_OK(Claim(Growing(), 100));
  const pool_totals_t totals = pool_totals(pool);
  EXPECT_EQ(totals.held_bytes, 6 * MIB);
  EXPECT_EQ(totals.slack_bytes, 3 * MIB - 100);
  EXPECT_EQ(pool_account_balance(account).bytes[POOL_WEIGHTS], 3 * MIB);
  EXPECT_EQ(pool_account_balance(account).peak_bytes, 3 * MIB + 100);
}

TEST_F(Pool, GrowingKeepsAddressAndContent) {
  pool_region_t *region = Growing();
  ASSERT_OK(Claim(region, 8));
  char *address = pool_region_address(region);
  Write(address, 42);
  ASSERT_OK(Claim(region, 20 * MIB));
  Write(address + 20 * MIB - 8, 43);
  EXPECT_EQ(pool_region_address(region), address);
  EXPECT_EQ(Read(address), 42U);
  EXPECT_EQ(Read(address + 20 * MIB - 8), 43U);
}

TEST_F(Pool, TakesBackTheIdleTailOfARegionInUse) {
  pool_region_t *region = Growing();
  ASSERT_OK(Claim(region, 30 * MIB));
  pool_park(region, stream);
  ASSERT_OK(Claim(region, MIB));
  Write(pool_region_address(region), 7);
  EXPECT_EQ(pool_totals(pool).idle_bytes, 28 * MIB);
  ASSERT_OK(Claim(Growing(), 30 * MIB));
  EXPECT_EQ(pool_totals(pool).peak_held_bytes, 32 * MIB);
  EXPECT_EQ(Read(pool_region_address(region)), 7U);
}

TEST_F(Pool, RefusesWithTheNumbersAndChargesNothing) {
  ASSERT_OK(Claim(Growing(), 21 * MIB));
  EXPECT_EQ(Claim(Growing(), 11 * MIB), PIPELINE_OVER_BUDGET);
  EXPECT_STREQ(
      error.message,
      "model 'first' needs 12 MiB of scratch, but the budget of 32 MiB leaves 10 MiB; held "
      "by model 'first' (21 MiB)");
  EXPECT_EQ(pool_totals(pool).held_bytes, 22 * MIB);
  EXPECT_EQ(pool_set_budget(pool, 20 * MIB, &error), PIPELINE_OVER_BUDGET);
}

TEST_F(Pool, QuotaCountsEveryRegionOfAnAccount) {
  pool_account_t *limited = nullptr;
  ASSERT_OK(pool_account_open(pool, "model", "limited", 1000, &limited, &error));
  ASSERT_OK(pool_claim(Growing(), limited, POOL_SCRATCH, 600, &error));
  EXPECT_EQ(pool_claim(Growing(), limited, POOL_SCRATCH, 401, &error), PIPELINE_OVER_QUOTA);
  EXPECT_CONTAINS(error.message, "its quota leaves 400 bytes");
  EXPECT_OK(pool_claim(regions[0], limited, POOL_SCRATCH, 1000, &error));
  pool_account_close(limited);
}

TEST_F(Pool, LoweringTheBudgetShedsIdleMemory) {
  ASSERT_OK(Claim(Growing(), 30 * MIB));
  pool_park(regions[0], stream);
  ASSERT_OK(pool_set_budget(pool, 9 * MIB, &error));
  EXPECT_EQ(pool_totals(pool).held_bytes, 8 * MIB);
}

TEST_F(Pool, EdgesAreRecycledWithoutMapping) {
  edges_t edges = {pool, account};
  void *first = nullptr;
  void *second = nullptr;
  ASSERT_OK(edges_take(&edges, 10, &first, &error));
  ASSERT_OK(edges_take(&edges, 3 * MIB, &second, &error));
  EXPECT_EQ(static_cast<char *>(second) - static_cast<char *>(first), 256);
  edges_release(&edges);
  EXPECT_EQ(pool_totals(pool).idle_bytes, 4 * MIB);
  ASSERT_OK(edges_take(&edges, 4 * MIB, &second, &error));
  EXPECT_EQ(second, first);
  EXPECT_EQ(pool_totals(pool).peak_held_bytes, 4 * MIB);
  edges_release(&edges);
}

TEST_F(Pool, BlocksNeverOverlapAndAreChargedExactly) {
  ASSERT_OK(pool_set_budget(pool, 512 * MIB, &error));
  std::mt19937 random(1);
  std::vector<pool_block_t> blocks(200);
  size_t charged = 0;
  for (int turn = 0; turn < 3000; turn++) {
    pool_block_t &block = blocks[random() % blocks.size()];
    charged -= block.bytes;
    pool_block_release(&block);
    const size_t bytes = 1 + random() % (size_t{1} << (random() % 23));
    ASSERT_OK(pool_block_take(account, bytes, &block, &error));
    if (random() % 2) pool_block_keep(&block);
    charged += bytes;
    ASSERT_EQ(reinterpret_cast<uintptr_t>(block.address) % BLOCK_UNIT, 0U);
    ASSERT_EQ(pool_account_balance(account).bytes[POOL_EDGES], charged);
    const auto overlaps = [&](const pool_block_t &other) {
      return other.address < block.address + bytes && block.address < other.address + other.bytes;
    };
    ASSERT_EQ(std::count_if(blocks.begin(), blocks.end(), overlaps), 1);
  }
  for (pool_block_t &block : blocks) pool_block_release(&block);
  EXPECT_EQ(pool_totals(pool).pinned_bytes, 0U);
  EXPECT_EQ(pool_totals(pool).slack_bytes, 0U);
}

TEST_F(Pool, ABlockIsPinnedOnlyOnceItIsKept) {
  pool_block_t large = {};
  pool_block_t refused = {};
  ASSERT_OK(pool_block_take(account, 29 * MIB, &large, &error));
  const pool_demand_t demand = {account, 4 * MIB};
  EXPECT_OK(pool_check_demand(&demand, &error));
  pool_block_keep(&large);
  EXPECT_EQ(pool_totals(pool).pinned_bytes, 30 * MIB);
  EXPECT_EQ(pool_check_demand(&demand, &error), PIPELINE_OVER_BUDGET);
  EXPECT_EQ(pool_block_take(account, 3 * MIB, &refused, &error), PIPELINE_OVER_BUDGET);
  EXPECT_EQ(pool_set_budget(pool, 28 * MIB, &error), PIPELINE_OVER_BUDGET);
  pool_block_release(&large);
  EXPECT_OK(pool_check_demand(&demand, &error));
}

TEST_F(Pool, TrimReturnsMemoryByTheSystemsOwnCount) {
  constexpr size_t kBytes = 256 * MIB;
  const std::vector<char> content(kBytes / 16, 1);
  ASSERT_OK(pool_set_budget(pool, kBytes, &error));
  ASSERT_OK(Claim(Growing(), kBytes));
  for (size_t at = 0; at < kBytes; at += content.size()) {
    ASSERT_OK(device->ops->upload(stream, pool_region_address(regions[0]) + at, content.data(),
                                  content.size(), &error));
  }
  pool_park(regions[0], stream);
  device_memory_t before;
  device_memory_t after;
  ASSERT_OK(device->ops->memory(device, &before, &error));
  pool_trim(pool);
  ASSERT_OK(device->ops->memory(device, &after, &error));
  EXPECT_GE(before.used_bytes, after.used_bytes + kBytes - 4 * MIB);
}

TEST_F(Pool, WhateverFitsIsGrantedAndTheAccountsAddUp) {
  std::mt19937 random = TestRandom();
  std::vector<size_t> live(8);
  for (size_t i = 0; i < live.size(); i++) Growing();
  for (int turn = 0; turn < 5000; turn++) {
    const int which = Between(random, 0, 7);
    const size_t bytes =
        Between(random, 0, 2) ? live[which] + (size_t{256} << Between(random, 0, 16)) : 0;
    size_t rounded = round_up(bytes, 2 * MIB);
    for (int other = 0; other < 8; other++) {
      rounded += other == which ? 0 : round_up(live[other], 2 * MIB);
    }
    if (bytes) {
      ASSERT_EQ(Claim(regions[which], bytes),
                rounded <= 32 * MIB ? PIPELINE_OK : PIPELINE_OVER_BUDGET)
          << turn;
    } else {
      pool_park(regions[which], stream);
    }
    if (rounded <= 32 * MIB) live[which] = bytes;
    const size_t sum = std::accumulate(live.begin(), live.end(), size_t{0});
    const pool_totals_t totals = pool_totals(pool);
    ASSERT_EQ(pool_account_balance(account).bytes[POOL_SCRATCH], sum);
    ASSERT_EQ(totals.held_bytes, sum + totals.slack_bytes + totals.idle_bytes);
    ASSERT_LE(totals.peak_held_bytes, 32 * MIB);
  }
}

}  // namespace
