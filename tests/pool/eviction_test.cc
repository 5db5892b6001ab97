#include "tests/support/support.h"

namespace {

constexpr size_t kBudget = 256 * MIB;

// The test's own account of a region, against which the pool's is checked.
struct Tenant {
  pool_region_t *region = nullptr;
  pool_account_t *account = nullptr;
  bool is_weights = false;
  size_t size = 0;  // Of weights.
  size_t live = 0;
  bool held = false;
  int last_used = 0;
  std::vector<Tenant *> *evicted = nullptr;
};

class Eviction : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_OK(pool_create(device, kBudget, &pool, &error));
    ASSERT_OK(device->ops->stream_create(device, "test", DEVICE_ROUTINE, &stream, &error));
    for (size_t i = 0; i < tenants.size(); i++) {
      tenants[i] = {nullptr, nullptr, i >= 8, 0, 0, false, 0, &evicted};
      ASSERT_OK(pool_account_open(pool, "tenant", std::to_string(i).c_str(), 0, &tenants[i].account,
                                  &error));
    }
  }

  void TearDown() override {
    for (Tenant &tenant : tenants) {
      pool_region_destroy(tenant.region);
      pool_account_close(tenant.account);
    }
    EXPECT_EQ(pool_totals(pool).held_bytes, 0U);
    pool_destroy(pool);
    device->ops->stream_destroy(stream);
  }

  // What cannot be evicted, each region rounded up.
  size_t Immovable(const Tenant *except) const {
    size_t bytes = 0;
    for (const Tenant &tenant : tenants) {
      if (&tenant != except && (!tenant.is_weights || tenant.held)) {
        bytes += round_up(tenant.live, 2 * MIB);
      }
    }
    return bytes;
  }

  void Take(Tenant &tenant, size_t bytes) {
    const bool fits = Immovable(&tenant) + round_up(bytes, 2 * MIB) <= kBudget;
    const pool_use_t use = tenant.is_weights ? POOL_WEIGHTS : POOL_EDGES;
    ASSERT_EQ(pool_claim(tenant.region, tenant.account, use, bytes, &error),
              fits ? PIPELINE_OK : PIPELINE_OVER_BUDGET)
        << error.message;
    if (fits) tenant.live = bytes;
    ASSERT_TRUE(fits || evicted.empty());
    refusals += !fits;
  }

  void UseWeights(Tenant &tenant, int turn) {
    if (!tenant.region) {
      tenant.size = Between(random, 1, 1 << Between(random, 10, 27));
      ASSERT_OK(pool_region_fixed(pool, tenant.size, &tenant.region, &error));
      pool_make_evictable(
          tenant.region,
          [](void *context, bool) {
            static_cast<Tenant *>(context)->evicted->push_back(static_cast<Tenant *>(context));
          },
          &tenant);
    }
    if (!tenant.held) pool_hold(tenant.region);
    tenant.held = true;
    if (!tenant.live) Take(tenant, tenant.size);
    if (Between(random, 0, 3) == 0) return;
    pool_let_go(tenant.region);
    tenant.held = false;
    tenant.last_used = turn;
  }

  void Act(Tenant &tenant, int turn) {
    const int choice = Between(random, 0, 9);
    if (choice == 0) {
      pool_region_destroy(tenant.region);
      tenant = {nullptr, tenant.account, tenant.is_weights, 0, 0, false, 0, &evicted};
    } else if (tenant.is_weights) {
      UseWeights(tenant, turn);
    } else if (!tenant.region) {
      ASSERT_OK(pool_region_growing(pool, &tenant.region, &error));
    } else if (choice < 4) {
      pool_park(tenant.region, stream);
      tenant.live = 0;
    } else {
      Take(tenant, tenant.live + (size_t{256} << Between(random, 0, 17)));
    }
  }

  void CheckEvictionsWereOfTheLeastRecentlyUsed() {
    for (Tenant *victim : evicted) {
      ASSERT_FALSE(victim->held);
      for (const Tenant &other : tenants) {
        ASSERT_FALSE(other.is_weights && other.live && !other.held &&
                     other.last_used < victim->last_used);
      }
      victim->live = 0;
      evictions++;
    }
    evicted.clear();
  }

  void CheckAccounts() {
    size_t live = 0;
    size_t rounded = 0;
    for (const Tenant &tenant : tenants) {
      ASSERT_EQ(
          pool_account_balance(tenant.account).bytes[tenant.is_weights ? POOL_WEIGHTS : POOL_EDGES],
          tenant.live);
      live += tenant.live;
      rounded += round_up(tenant.live, 2 * MIB);
    }
    const pool_totals_t totals = pool_totals(pool);
    ASSERT_EQ(totals.bytes[POOL_WEIGHTS] + totals.bytes[POOL_EDGES], live);
    ASSERT_EQ(totals.slack_bytes, rounded - live);
    ASSERT_EQ(totals.held_bytes, rounded + totals.idle_bytes);
    ASSERT_LE(totals.peak_held_bytes, kBudget);
  }

  device_t *device = OpenedTestDevice();
  device_stream_t *stream = nullptr;
  pool_t *pool = nullptr;
  std::array<Tenant, 40> tenants;
  std::vector<Tenant *> evicted;
  std::mt19937 random = TestRandom();
  int refusals = 0;
  int evictions = 0;
  pipeline_error_t error = {};
};

TEST_F(Eviction, NothingThatFitsIsRefusedInAMillionOperations) {
  for (int turn = 1; turn <= 1000000; turn++) {
    Act(tenants[Between(random, 0, static_cast<int>(tenants.size()) - 1)], turn);
    CheckEvictionsWereOfTheLeastRecentlyUsed();
    CheckAccounts();
    ASSERT_FALSE(HasFailure()) << "operation " << turn;
  }
  EXPECT_GT(refusals, 100);
  EXPECT_GT(evictions, 10000);
}

// Regions, of one granule unless a test says otherwise, of which only some fit.
class Demand : public testing::Test {
 protected:
  void Start(size_t models, size_t room) {
    sizes.resize(models, 1);
    ASSERT_OK(pool_create(OpenedTestDevice(), room * DEVICE_GRANULE, &pool, &error));
    ASSERT_OK(pool_account_open(pool, "model", "any", 0, &account, &error));
    regions.resize(models);
    resident.resize(models);
    for (size_t i = 0; i < models; i++) {
      ASSERT_OK(pool_region_fixed(pool, sizes[i], &regions[i], &error));
      pool_make_evictable(
          regions[i], [](void *flag, bool) { *static_cast<char *>(flag) = 0; }, &resident[i]);
    }
  }

  void TearDown() override {
    for (pool_region_t *region : regions) pool_region_destroy(region);
    pool_account_close(account);
    pool_destroy(pool);
  }

  double MissRate(int uses, const std::function<size_t(int)> &choose) {
    int misses = 0;
    for (int turn = 0; turn < uses; turn++) {
      const size_t model = choose(turn);
      pool_note_use(regions[model]);
      pool_hold(regions[model]);
      misses += !resident[model];
      EXPECT_OK(pool_claim(regions[model], account, POOL_WEIGHTS, sizes[model], &error));
      resident[model] = 1;
      pool_let_go(regions[model]);
    }
    return static_cast<double>(misses) / uses;
  }

  pool_t *pool = nullptr;
  pool_account_t *account = nullptr;
  std::vector<pool_region_t *> regions;
  std::vector<size_t> sizes;
  std::vector<char> resident;
  std::mt19937 random = TestRandom();
  pipeline_error_t error = {};
};

TEST_F(Demand, ACycleThatJustOverflowsMissesSeldom) {
  Start(12, 11);
  const auto in_turn = [](int turn) { return turn % 12; };
  MissRate(24, in_turn);
  EXPECT_LT(MissRate(1200, in_turn), 0.2);
}

TEST_F(Demand, PopularModelsStayAndNewFavouritesTakeTheirPlace) {
  Start(200, 44);
  std::vector<double> weights(200);
  for (size_t i = 0; i < weights.size(); i++) weights[i] = 1.0 / static_cast<double>(i + 1);
  std::discrete_distribution<size_t> zipf(weights.begin(), weights.end());
  MissRate(200, [](int turn) { return turn; });
  // Keeping the most popular would miss 26%, and keeping the most recent 37%.
  EXPECT_LT(MissRate(6000, [&](int) { return zipf(random); }), 0.31);
  const auto reversed = [&](int) { return 199 - zipf(random); };
  MissRate(3000, reversed);
  EXPECT_LT(MissRate(6000, reversed), 0.33);
}

// Keeping all six small ones misses 1 use in 8, when a large one finds the other in its place.
TEST_F(Demand, LargeModelsMakeWayBeforeSmallOnesThatAreAsPopular) {
  sizes = {16 * DEVICE_GRANULE, 16 * DEVICE_GRANULE};
  Start(8, 22);
  const auto any = [&](int) { return Between(random, 0, 7); };
  MissRate(200, any);
  EXPECT_LT(MissRate(2000, any), 0.16);
}

TEST_F(Demand, WhatIsDearToBringBackStays) {
  Start(6, 3);
  pool_set_cost(regions[0], 16);
  MissRate(600, [&](int) { return Between(random, 0, 5); });
  EXPECT_EQ(MissRate(1, [](int) { return 0; }), 0);
  for (int round = 0; round < 20; round++) {
    MissRate(6, [&](int) { return Between(random, 1, 5); });
    EXPECT_EQ(MissRate(1, [](int) { return 0; }), 0);
  }
}

}  // namespace
