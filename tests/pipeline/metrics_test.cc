#include <map>
#include <sstream>

#include "tests/pipeline/service.h"

namespace {

using Samples = std::map<std::string, double>;

class Metrics : public ServiceTest {
 protected:
  // By series, without "tarn_". It fails the test if a series comes twice.
  static Samples Scrape(const std::vector<pipeline_t *> &pipelines) {
    pipeline_result_t *result = nullptr;
    EXPECT_OK(pipeline_metrics(pipelines.data(), pipelines.size(), &result, &error));
    std::istringstream lines(TextAt(Result(result), ""));
    Samples samples;
    for (std::string line; std::getline(lines, line);) {
      if (line[0] == '#') continue;
      const size_t space = line.rfind(' ');
      const std::string series = line.substr(0, space).substr(strlen("tarn_"));
      EXPECT_TRUE(samples.emplace(series, std::stod(line.substr(space))).second) << line;
    }
    return samples;
  }

  // With models that are quick to load, 7.onnx among them.
  Pipeline LoadChain(const std::string &name = "chain.yaml") {
    for (int factor : {2, 3, 5, 7}) {
      OnnxWriter model;
      model.Input("x").Weights("w", {kWidth}, std::vector(kWidth, static_cast<float>(factor)));
      folder.Write(std::to_string(factor) + ".onnx",
                   model.Node("Mul", {"x", "w"}, "y").Output("y").Bytes());
    }
    return LoadFile(folder.Write(name, kChainConfig));
  }

  static std::string OfModel(const std::string &metric, const std::string &model) {
    return "model_" + metric + R"({pipeline="chain.yaml",model=")" + model + "\"}";
  }
};

TEST_F(Metrics, CountEachWayThatARequestCanEnd) {
  const Pipeline pipeline = LoadGated(2, 1);
  const auto ended = [&](const std::string &status) {
    return Scrape({pipeline.get()})
        .at(R"(requests_total{pipeline="gated.yaml",status=")" + status + "\"}");
  };
  Answer answers[4];
  for (int i = 0; i < 3; i++) ASSERT_OK(Submit(pipeline.get(), answers[i]));
  arrived.Await(1);
  EXPECT_EQ(Submit(pipeline.get(), answers[3]), PIPELINE_BUSY);
  Samples samples = Scrape({pipeline.get()});
  EXPECT_EQ(samples.at(R"(requests_in_flight{pipeline="gated.yaml"})"), 3);
  EXPECT_EQ(samples.at(R"(requests_queued{pipeline="gated.yaml"})"), 2);
  pipeline_cancel(pipeline.get(), answers[2].id);
  EXPECT_EQ(answers[2].Await(), PIPELINE_CANCELLED);
  opened.Add();
  ExpectRow(answers[0]);
  ExpectRow(answers[1]);
  EXPECT_FALSE(Run(pipeline, {}));
  EXPECT_EQ(RunWithin(pipeline, 1e-9), PIPELINE_TIMED_OUT);
  for (const char *status : {"busy", "cancelled", "bad_input", "timed_out"}) {
    EXPECT_EQ(ended(status), 1) << status;
  }
  EXPECT_EQ(ended("ok"), 2);
  EXPECT_EQ(ended("device_lost"), 0);
  samples = Scrape({pipeline.get()});
  EXPECT_EQ(samples.at(R"(requests_in_flight{pipeline="gated.yaml"})"), 0);
  EXPECT_EQ(samples.at(R"(request_duration_seconds_count{pipeline="gated.yaml"})"), 2);
}

TEST_F(Metrics, ALatencyFallsInTheBucketsWhoseBoundsAreNotUnderIt) {
  const Pipeline pipeline = LoadChain();
  ASSERT_EQ(Factor(pipeline), 30);
  const Samples samples = Scrape({pipeline.get()});
  const double seconds = samples.at(R"(request_duration_seconds_sum{pipeline="chain.yaml"})");
  EXPECT_GT(seconds, 0);
  int buckets = 0;
  for (const auto &[series, count] : samples) {
    const size_t bound = series.find(",le=\"");
    if (bound == std::string::npos || series.find("request_duration") != 0) continue;
    EXPECT_EQ(count, seconds <= std::stod(series.substr(bound + 5))) << series;
    buckets++;
  }
  EXPECT_EQ(buckets, 17);
}

TEST_F(Metrics, AgreeWithTheAccounts) {
  SetBudget(8 * MIB);
  const Pipeline pipeline = LoadFile(folder.Write("chain.yaml", kChainConfig));
  for (int turn = 0; turn < 2; turn++) ASSERT_EQ(Factor(pipeline), 30);
  const Samples samples = Scrape({pipeline.get()});
  const pipeline_model_stats_t second = Account(pipeline, "second");
  EXPECT_GE(second.evictions, 2U);
  EXPECT_EQ(samples.at(OfModel("evictions_total", "second")), second.evictions);
  EXPECT_EQ(samples.at(OfModel("loads_total", "second")), second.loads);
  EXPECT_EQ(samples.at(OfModel("runs_total", "second")), second.runs);
  EXPECT_EQ(samples.at(OfModel("weight_bytes", "second")), second.weight_bytes);
  EXPECT_EQ(samples.at(OfModel("resident", "second")), 0);
  EXPECT_EQ(samples.at(OfModel("resident", "third")), 1);
  const std::string device = "{device=\"" + TextAt(Accounts(pipeline), "device") + "\"";
  double used = 0;
  for (const char *use : {"weights", "scratch", "edges", "slack", "idle"}) {
    used += samples.at("pool_use_bytes" + device + ",use=\"" + use + "\"}");
  }
  EXPECT_EQ(used, PoolStats().held_bytes);
  EXPECT_EQ(samples.at("pool_held_bytes" + device + "}"), used);
  EXPECT_EQ(samples.at("pool_budget_bytes" + device + "}"), 8 * MIB);
  EXPECT_EQ(samples.at("device_up" + device + "}"), 1);
}

TEST_F(Metrics, CountersCarryOnThroughSwapsAndReloads) {
  const Pipeline pipeline = LoadChain();
  ASSERT_EQ(Factor(pipeline), 30);
  ASSERT_OK(pipeline_swap_model(pipeline.get(), "second", "7.onnx", nullptr, &error));
  ASSERT_EQ(Factor(pipeline), 70);
  ASSERT_OK(pipeline_reload(pipeline.get(), folder.Write("b.yaml", kChainConfig).c_str(), &error));
  EXPECT_NE(pipeline_reload(pipeline.get(), "absent.yaml", nullptr), PIPELINE_OK);
  ASSERT_EQ(Factor(pipeline), 30);
  const Samples samples = Scrape({pipeline.get()});
  EXPECT_EQ(samples.at(OfModel("runs_total", "first")), 3);
  EXPECT_EQ(samples.at(OfModel("runs_total", "second")), 3);
  EXPECT_EQ(samples.at(OfModel("loads_total", "first")), 1);
  EXPECT_EQ(samples.at(OfModel("loads_total", "second")), 3);
  EXPECT_EQ(samples.at(R"(reloads_total{pipeline="chain.yaml",outcome="ok"})"), 2);
  EXPECT_EQ(samples.at(R"(reloads_total{pipeline="chain.yaml",outcome="failed"})"), 1);
}

TEST_F(Metrics, AScrapeDoesNotWaitForASwapAndLosesNoRunOfTheOldVersion) {
  const Pipeline pipeline = LoadGated();
  const auto count = [&](const std::string &metric) {
    return Scrape({pipeline.get()}).at(metric + R"({pipeline="gated.yaml",model="double"})");
  };
  Answer old;
  ASSERT_OK(Submit(pipeline.get(), old));
  arrived.Await(1);
  std::thread swap(
      [&] { EXPECT_OK(pipeline_swap_model(pipeline.get(), "double", "3.onnx", nullptr, &error)); });
  EXPECT_TRUE(Eventually([&] { return count("model_loads_total") == 2; }));
  EXPECT_EQ(count("model_runs_total"), 0);
  opened.Add();
  swap.join();
  ExpectRow(old);
  EXPECT_EQ(count("model_runs_total"), 1);
  EXPECT_EQ(count("model_loads_total"), 2);
}

TEST_F(Metrics, NoCounterFallsUnderTrafficAndReloads) {
  const Pipeline pipeline = LoadChain();
  std::atomic<bool> done{false};
  std::thread traffic([&] {
    while (!done) EXPECT_GT(Factor(pipeline), 0);
  });
  std::thread changes([&] {
    for (int turn = 0; turn < 20; turn++) {
      EXPECT_OK(pipeline_swap_model(pipeline.get(), "first", "5.onnx", nullptr, &error));
      EXPECT_OK(pipeline_reload(pipeline.get(), nullptr, &error));
    }
    done = true;
  });
  for (Samples before; !done;) {
    const Samples now = Scrape({pipeline.get()});
    for (const auto &[series, value] : before) {
      if (series.find("_total{") == std::string::npos && series.find("request_d") != 0) continue;
      EXPECT_GE(now.at(series), value) << series;
    }
    before = now;
  }
  changes.join();
  traffic.join();
}

TEST_F(Metrics, PipelinesOfOneNameAreToldApartAndShareOnePool) {
  const Pipeline pipelines[] = {LoadChain(), LoadChain("chain.yaml#2"), LoadChain()};
  ASSERT_EQ(Factor(pipelines[2]), 30);
  const Samples samples =
      Scrape({pipelines[0].get(), pipelines[1].get(), pipelines[0].get(), pipelines[2].get()});
  EXPECT_EQ(samples.at(R"(requests_total{pipeline="chain.yaml",status="ok"})"), 0);
  EXPECT_EQ(samples.at(R"(requests_total{pipeline="chain.yaml#2",status="ok"})"), 0);
  EXPECT_EQ(samples.at(R"(requests_total{pipeline="chain.yaml#3",status="ok"})"), 1);
  EXPECT_EQ(samples.count(R"(requests_total{pipeline="chain.yaml#4",status="ok"})"), 0U);
}

TEST_F(Metrics, TakeNoPipelinesButNotANullOne) {
  EXPECT_EQ(Scrape({}), (Samples{{"build_info{version=\"" PIPELINE_VERSION "\"}", 1}}));
  pipeline_t *none = nullptr;
  pipeline_result_t *result = nullptr;
  EXPECT_EQ(pipeline_metrics(&none, 1, &result, &error), PIPELINE_BAD_INPUT);
  EXPECT_EQ(pipeline_metrics(nullptr, 1, &result, &error), PIPELINE_BAD_INPUT);
}

TEST_F(Metrics, AreWholeOrOutOfMemory) {
  const Pipeline pipeline = LoadChain();
  pipeline_t *list[] = {pipeline.get()};
  long successes = 0;
  for (bool failed = true; failed; successes++) {
    pipeline_result_t *result = nullptr;
    memory_fail_after(successes);
    const pipeline_status_t status = pipeline_metrics(list, 1, &result, &error);
    failed = memory_fail_after(-1) < 0;
    EXPECT_EQ(status, failed ? PIPELINE_OUT_OF_MEMORY : PIPELINE_OK);
    pipeline_result_release(result);
  }
  EXPECT_GT(successes, 4);
}

}  // namespace
