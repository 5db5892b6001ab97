// The order in which waiting leases get lanes. Only one lane is let go, so they run one at a time,
// and each is made to have taken a second.
#include <list>
#include <thread>

#include "tests/support/support.h"

extern "C" {
#include "tests/support/runtime_seats.h"
}

namespace {

class Lanes : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_OK(backend_open(device, &backend, &error));
    ASSERT_OK(pool_create(device, GIB, &pool, &error));
    lanes_init(&lanes, backend, device, pool);
    for (Holder &holder : holders) {
      holder.ticket = {0, 0, INFINITY, false, PRIORITY_NORMAL, &holder.share};
      holder.lease = {&holder.ticket, &holder};
      ASSERT_OK(lease_begin(&lanes, &holder.lease, &error));
    }
  }

  void TearDown() override {
    for (size_t i = 1; i < holders.size(); i++) lease_end_finished(&lanes, &holders[i].lease);
    lanes_clear(&lanes);
    pool_destroy(pool);
    backend->ops->close(backend);
  }

  void LineUp(char name, share_t *share, priority_t priority, int count, double seconds = 1) {
    for (int i = 0; i < count; i++) {
      threads.emplace_back([=] {
        const ticket_t ticket = {0, 0, INFINITY, false, priority, share};
        lease_t lease = {&ticket, &ticket};
        ASSERT_EQ(lease_begin(&lanes, &lease, nullptr), PIPELINE_OK);
        order += name;
        pthread_mutex_lock(&lanes.lock);
        lease.lane->seconds += seconds;
        pthread_mutex_unlock(&lanes.lock);
        lease_end_finished(&lanes, &lease);
      });
      while (count_waiting_leases(&lanes) < threads.size()) std::this_thread::yield();
    }
  }

  std::string Order() {
    lease_end_finished(&lanes, &holders[0].lease);
    for (std::thread &thread : threads) thread.join();
    return order;
  }

  static int64_t Count(const std::string &order, size_t first, char name) {
    return std::count(order.begin(), order.begin() + static_cast<int64_t>(first), name);
  }

  struct Holder {
    share_t share = {};
    ticket_t ticket;
    lease_t lease;
  };

  device_t *device = OpenedTestDevice();
  backend_t *backend = nullptr;
  pool_t *pool = nullptr;
  lanes_t lanes;
  std::array<Holder, LANE_COUNT> holders;
  std::list<std::thread> threads;
  std::string order;
  share_t a = {};
  share_t b = {};
  pipeline_error_t error = {};
};

TEST_F(Lanes, AShareGainsNothingByHavingMoreCallers) {
  LineUp('a', &a, PRIORITY_NORMAL, 30);
  LineUp('b', &b, PRIORITY_NORMAL, 5);
  EXPECT_EQ(Count(Order(), 10, 'b'), 5);
  EXPECT_NEAR(static_cast<double>(share_read(&b.device_nanoseconds)) / 1e6, 5, 0.9);
}

TEST_F(Lanes, SharesGetEqualTimeAndNotEqualRuns) {
  LineUp('a', &a, PRIORITY_NORMAL, 10, 4);
  LineUp('b', &b, PRIORITY_NORMAL, 20, 1);
  EXPECT_NEAR(Count(Order(), 20, 'b'), 16, 1);
}

TEST_F(Lanes, AHigherPriorityGoesFirstButALowerIsNotStarved) {
  LineUp('l', &a, PRIORITY_LOW, 10);
  LineUp('n', &a, PRIORITY_NORMAL, 40);
  LineUp('h', &b, PRIORITY_HIGH, 1);
  const std::string all = Order();
  EXPECT_EQ(all.substr(0, 2), "hn");
  EXPECT_NEAR(Count(all, 37, 'l'), 4, 1) << all;
}

TEST_F(Lanes, AShareOnTheLastLaneFollowsItsOwnRunAndNotAnothers) {
  Holder &light = holders[COMMON_LANES];
  for (Holder *draining : {&holders[0], &light}) lease_end_unused(&lanes, &draining->lease);
  light.lease = {&light.ticket, &a};
  ASSERT_OK(lease_begin(&lanes, &light.lease, &error));
  EXPECT_EQ(light.lease.lane->index, COMMON_LANES);
  lanes_drained(&lanes, &holders[0], 1);
}

TEST_F(Lanes, APauseEarnsNoCredit) {
  lanes.virtual_now = a.by_priority[PRIORITY_NORMAL].virtual_time = 1000;
  LineUp('a', &a, PRIORITY_NORMAL, 10);
  LineUp('b', &b, PRIORITY_NORMAL, 10);
  EXPECT_NEAR(Count(Order(), 10, 'b'), 5, 1);
}

}  // namespace
