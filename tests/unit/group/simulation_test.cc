#include "tests/support/group/simulation.h"

#include <doctest/doctest.h>

#include <cstdlib>
#include <iostream>

#include "tests/support/engine/seed_count.h"

namespace xlfs {
namespace {

// XLFS_FIRST_SEED lets several processes share a long run.
TEST_CASE("sites keep their promises through faults, promotions and returns in any order") {
  const char* const chosen = std::getenv("XLFS_FIRST_SEED");
  const uint64_t first = parse_integer<uint64_t>(chosen != nullptr ? chosen : "").value_or(1);
  Simulation::Coverage total;
  for (uint64_t seed = first; seed < first + seed_count(8); ++seed) {
    Simulation simulation(seed);
    const Result<void> outcome = simulation.run(250);
    if (!outcome) {
      FAIL_CHECK(concat(simulation.story(), "seed ", seed, ": ", outcome.error().message));
      std::cout.flush();
    }
    total.pasts_compared += simulation.coverage().pasts_compared;
    total.pasts_refused += simulation.coverage().pasts_refused;
    total.promotions += simulation.coverage().promotions;
    total.stranded_writes += simulation.coverage().stranded_writes;
    total.patched_files += simulation.coverage().patched_files;
    total.snapshots_compared += simulation.coverage().snapshots_compared;
  }
  MESSAGE(concat(total.pasts_compared, " past states compared, ", total.pasts_refused, " refused, ",
                 total.promotions, " promotions, ", total.stranded_writes, " stranded writes, ",
                 total.patched_files, " patched files, ", total.snapshots_compared,
                 " snapshots compared"));
  CHECK(total.pasts_compared > total.pasts_refused);
  CHECK(total.promotions > 0);
  CHECK(total.patched_files > 0);
  CHECK(total.snapshots_compared > 0);
}

}  // namespace
}  // namespace xlfs
