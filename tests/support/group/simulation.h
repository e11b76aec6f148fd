#pragma once

#include <array>
#include <atomic>
#include <map>
#include <random>
#include <set>

#include "tests/support/group/simulated_site.h"

namespace xlfs {

// Two or three sites that run programs and meet faults, promotions and returns in a random order.
// The seed decides the steps. The threads of replication run freely, and every promise that it
// checks must hold however they interleave.
class Simulation {
 public:
  explicit Simulation(uint64_t seed);

  // Fails with the promise that was broken.
  Result<void> run(int steps);
  // What it did, a line for each step.
  const std::string& story() const { return story_; }

  // How often a check had something to check.
  struct Coverage {
    uint64_t pasts_compared = 0;
    uint64_t pasts_refused = 0;
    uint64_t promotions = 0;
    uint64_t stranded_writes = 0;
    uint64_t patched_files = 0;
    uint64_t snapshots_compared = 0;
  };
  const Coverage& coverage() const { return coverage_; }

 private:
  static constexpr size_t kMaxSites = 3;

  // The time for which one site takes writes.
  struct Reign {
    size_t site = 0;
    TermId term{};
    // What its programs passed through, and a time at which each state was the present.
    std::vector<std::pair<Timestamp, TreeImage>> states;
    // The last of them that was fsynced, and the files that have not changed since.
    size_t synced = 0;
    TreeImage acknowledged;
    // The states that were cuts.
    std::vector<size_t> cuts;
    // Its site has started again, and what it came back with is not among the states yet.
    bool has_restarted = false;
  };

  size_t pick(size_t count) { return random_() % count; }
  void tell(std::string_view line);
  bool is_linked(size_t a, size_t b) const { return !cut_off_[a][b]; }
  // Null unless the site takes writes, and cannot hear of a later term.
  Reign* reign_of(size_t site);

  // simulation.cc.
  Result<void> step();
  Result<void> run_program(Reign& reign);
  Step random_call(const TreeImage& tree);
  Result<TreeImage> present_of(const Reign& reign);
  Result<void> record(Reign& reign);
  void fold(SimulatedSite& site);
  void set_link(size_t a, size_t b, bool is_up);
  void end_site(size_t site, SimulatedSite::End how);
  Result<void> start_site(size_t site);
  Result<void> damage_a_key(size_t site);
  Result<void> promote(size_t site);
  void use_snapshots(Reign& reign);
  Result<void> mend_everything();

  // simulation_checks.cc.
  Result<void> check_restart(Reign& reign);
  Result<void> check_unchanged(Reign& reign);
  Result<void> check_past(size_t site, const std::string& name, Timestamp until);
  Result<void> check_own_past(const Reign& reign);
  Result<void> check_snapshots(size_t site);
  // Every snapshot that the primary can pass on becomes whole on the other sites.
  Result<void> await_snapshots();
  // With `or_alarm`, a site that says that something is wrong ends the wait too.
  Result<void> await_convergence(bool or_alarm);
  Result<void> check_nothing_is_gone();

  std::mt19937_64 random_;
  // Whether the peers are in the mode `sync`.
  const bool fsync_waits_;
  std::string story_;
  Coverage coverage_;
  std::array<std::array<std::atomic<bool>, kMaxSites>, kMaxSites> cut_off_{};
  std::array<Uuid, kMaxSites> ids_{};
  std::vector<std::unique_ptr<SimulatedSite>> sites_;
  std::array<std::vector<NodeId>, kMaxSites> open_files_;
  // The last is that of the present primary.
  std::vector<Reign> reigns_;
  std::set<std::string> damaged_keys_;
  // What each snapshot showed when it was taken, by its name.
  std::map<std::string, TreeImage> snapshots_;
};

}  // namespace xlfs
