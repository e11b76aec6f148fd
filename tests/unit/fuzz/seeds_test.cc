#include <doctest/doctest.h>

#include <random>

#include "tests/fuzz/fuzzer.h"

namespace xlfs {
namespace {

constexpr int kVariantsOfEachSeed = 100;

// The copy has exactly the input's size, so that a sanitizer sees a read past its end.
void replay(const Fuzzer& fuzzer, std::string_view input) {
  const std::vector<char> copy(input.begin(), input.end());
  fuzzer.run({copy.data(), copy.size()});
}

TEST_CASE("no parser breaks an invariant on its seeds, whole, cut short or with a byte changed") {
  REQUIRE(!Fuzzer::all().empty());
  for (const Fuzzer* fuzzer : Fuzzer::all()) {
    INFO(std::string(fuzzer->name));
    const Seeds seeds = fuzzer->seeds();
    CHECK(seeds.size() >= 2);
    std::mt19937 random(1);
    for (const std::string& seed : seeds) {
      REQUIRE(!seed.empty());
      replay(*fuzzer, seed);
      for (int i = 0; i < kVariantsOfEachSeed; ++i) {
        std::string changed = seed;
        changed[random() % seed.size()] = static_cast<char>(random());
        replay(*fuzzer, changed);
        replay(*fuzzer, std::string_view(seed).substr(0, random() % seed.size()));
      }
    }
  }
}

}  // namespace
}  // namespace xlfs
