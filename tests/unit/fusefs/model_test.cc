#include <doctest/doctest.h>

#include <thread>

#include "engine/base/text.h"
#include "fusefs/mapping/name_escape.h"
#include "tests/support/engine/seed_count.h"
#include "tests/support/fusefs/test_site.h"

namespace xlfs {
namespace {

KeyScope scope_of(std::string_view path, bool is_prefix) {
  std::string key;
  for (const std::string_view name : split(path, '/')) key += segment_for(name, true) + '/';
  key.pop_back();
  return {TestSite::kBucket, key, is_prefix};
}

void take_step(TestSite& site, ReferenceTree& reference, std::mt19937_64& random) {
  const Step step = reference.random_step(random);
  const Result<void> result = site.apply(step);
  INFO(step.str(), ": ", (result ? std::string("done") : result.error().message));
  REQUIRE(result.ok() == reference.apply(step));
}

TEST_CASE("random calls agree with a reference tree, whatever part of them has settled") {
  for (uint64_t seed = 1; seed <= seed_count(12); ++seed) {
    std::mt19937_64 random(seed);
    TestSite site(seed % 2 == 0 ? Versioning::kOff : Versioning::kEnabled,
                  {.seed = seed, .encrypts = seed % 4 >= 2},
                  {.timers = false,
                   .max_unsettled_bytes = seed % 3 == 0 ? 16 * kKiB : 64 * kMiB,
                   .max_unsettled_files = seed % 3 == 1 ? 8U : 8192U});
    ReferenceTree reference;
    for (int i = 0; i < 500; ++i) {
      INFO("seed ", seed, ", step ", i);
      take_step(site, reference, random);
      const uint64_t event = random() % 100;
      if (event < 10) {
        site.volume().fence().settle(scope_of(reference.random_path(random), event < 3)).take();
      } else if (event < 12) {
        site.volume().sync().take();
      } else if (event < 14) {
        site.kill();
        site.start().take();
      } else if (event < 15) {
        site.fsync().take();
        site.cut_power();
        site.start().take();
      }
      if (event < 15) REQUIRE(first_difference(reference.image(), site.image().take()) == "");
    }
    site.stop();
    site.start().take();
    REQUIRE(first_difference(reference.image(), site.image().take()) == "");
  }
}

TEST_CASE("calls that race with batches and leases agree with a reference tree") {
  for (uint64_t seed = 1; seed <= seed_count(4); ++seed) {
    INFO("seed ", seed);
    std::mt19937_64 random(seed);
    TestSite site(seed % 2 == 0 ? Versioning::kOff : Versioning::kEnabled,
                  {.background = true, .encrypts = seed % 4 >= 2}, {});
    ReferenceTree reference;
    for (int round = 0; round < 4; ++round) {
      {
        const std::jthread syncing([&](const std::stop_token& stop) {
          while (!stop.stop_requested()) {
            site.volume().sync().take();
            site.volume().fence().lease({scope_of("a/b", true)}).take();
            std::this_thread::yield();
          }
        });
        for (int i = 0; i < 400; ++i) {
          take_step(site, reference, random);
          if (i % 50 != 0) continue;
          REQUIRE(first_difference(reference.image(), site.image().take()) == "");
        }
      }
      site.kill();
      site.start().take();
      REQUIRE(first_difference(reference.image(), site.image().take()) == "");
    }
  }
}

}  // namespace
}  // namespace xlfs
