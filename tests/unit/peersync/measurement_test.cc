#include <doctest/doctest.h>

#include <algorithm>
#include <random>

#include "peersync/metrics/scrape.h"
#include "peersync/replication/stats/drain_estimate.h"
#include "peersync/replication/stats/lag_meter.h"

namespace xlfs {
namespace {

using namespace std::chrono_literals;

struct SteppedClock : Clock {
  Timestamp now() const override { return time; }
  Timestamp time = Timestamp(1000h);
};

TEST_CASE("a quantile is never under the true one, nor more than a step over") {
  std::mt19937_64 random(1);
  for (const size_t count : {1, 2, 99, 100, 101, 5000}) {
    LatencyHistogram histogram;
    std::vector<std::chrono::nanoseconds> samples;
    while (samples.size() < count) {
      samples.emplace_back(10'000 + random() % (uint64_t{1} << (random() % 48)));
      histogram.record(samples.back());
    }
    std::sort(samples.begin(), samples.end());
    for (const size_t percent : {50, 99, 100}) {
      const auto exact = samples[(count * percent + 99) / 100 - 1];
      const auto given = *histogram.counts().quantile(static_cast<double>(percent) / 100);
      CHECK(given >= exact);
      CHECK(given <= exact * 5 / 3);
    }
  }
  CHECK(!LatencyCounts().quantile(0.5));
}

TEST_CASE("only what was written after a catch-up counts as steady") {
  SteppedClock clock;
  LagMeter meter(clock);
  const Timestamp in_outage = clock.time;
  clock.time += 1h;
  meter.begin_catch_up(BatchId{7});
  meter.count_arrival("bkt", 10, in_outage);
  meter.count_arrival("bkt", 5, std::nullopt);
  meter.end_catch_up(BatchId{7});
  meter.count_arrival("bkt", 1, in_outage);
  const Timestamp later = clock.time += 2min;
  clock.time += 3ms;
  meter.count_arrival("bkt", 1, later);

  PeerStatus status;
  meter.describe(status);
  CHECK(status.lag.count() == 3);
  CHECK(status.lag.longest == 1h);
  CHECK(status.steady_lag.count() == 1);
  CHECK(status.steady_lag.longest == 3ms);
  CHECK(status.catch_up->throughput.delivered.size_bytes == 15);
  CHECK(std::chrono::round<std::chrono::microseconds>(*status.buckets["bkt"].recent_lag) == 3ms);
}

TEST_CASE("a backlog drains at the measured rate less the write rate") {
  const Throughput measured{{1000, 1'000'000}, 10s};
  CHECK(*DrainEstimate(measured, 0, {}).seconds_for({200, 1000}) == doctest::Approx(2));
  CHECK(*DrainEstimate(measured, 0, {}).seconds_for({1, 500'000}) == doctest::Approx(5));
  CHECK(*DrainEstimate(measured, 1000, {}).seconds_for({1, 500'000}) == doctest::Approx(500));
  CHECK(*DrainEstimate(measured, 0, {75, 0}).seconds_for({200, 0}) == doctest::Approx(8));
  CHECK(!DrainEstimate(measured, 0, {100, 0}).seconds_for({1, 0}));
  CHECK(!DrainEstimate({{5, 0}, 1s}, 0, {}).seconds_for({1, 1}));
}

TEST_CASE("a label stays one label, whatever its text") {
  metrics::Scrape scrape({metrics::kCluster}, "host");
  scrape.gauge(metrics::own("thing"), "Help.", uint64_t{1} << 50, {{"drive", "a\"} 1\n\\\xff"}});
  CHECK(scrape.text() ==
        "# HELP xlfs_thing Help.\n# TYPE xlfs_thing gauge\n"
        R"(xlfs_thing{drive="a\"} 1\\x0a\\\\xff"} 1125899906842624)"
        "\n");
}

}  // namespace
}  // namespace xlfs
