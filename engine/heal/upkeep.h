#pragma once

#include <thread>

#include "engine/heal/key_healer.h"

namespace xlfs {

// The objects that reads found damaged. When the queue is full, further ones are left for the
// scanner to find. Thread-safe.
class HealQueue {
 public:
  void add(SetId set, const std::string& path);
  std::set<std::string> take(SetId set);

 private:
  std::mutex mutex_;
  BySet<std::set<std::string>> paths_;
};

// The store's three background jobs: watching the drives and taking back those that return,
// healing, and flushing the drives to trim the commit log. Thread-safe.
class Upkeep {
 public:
  // `healing` has the wiring for each set. The references must outlive this object.
  Upkeep(const CommitLog::Wiring& store, CommitLog& log, const BySet<KeyHealer::Wiring>& healing,
         HealQueue& queue, const LocalStoreOptions& options);
  ~Upkeep() { stop(); }

  // Gives each of the three jobs a thread, so that a long heal or flush holds up no other.
  void start();
  void stop();
  // One round of all jobs, on this thread.
  Result<void> run_once();
  // As LocalStore::heal.
  Result<HealReport> heal(const HealOptions& options, const HealProgress& progress);
  // As LocalStore::heal_key, for an object path.
  Result<HealReport> heal_key(const std::string& path, const HealOptions& options);
  // For a drive that is online, but not current.
  HealEstimate estimate(SetId id, int position);
  // Asks for the drives to be flushed and the commit log trimmed soon. Never waits.
  void request_trim();

 private:
  // A drive that keeps failing is retried after longer and longer pauses.
  struct Retry {
    SteadyTime not_before;
    SteadyTime admitted_at;
    std::chrono::seconds pause{0};
  };
  // What is remembered of one set.
  struct Set {
    const KeyHealer::Wiring& healing;
    // Guarded by watch_mutex_.
    std::array<Retry, kMaxDrives> retries{};
    // Guarded by heal_mutex_. A heal that did not finish the job is not repeated at once, unless a
    // drive comes online.
    SteadyTime heal_not_before;
    DriveSet::Admissions admissions_at_heal{};
    // Guarded by mutex_: when the present rebuild began or went on, and from where.
    SteadyTime rebuilding_since;
    Roster::HealPlaces rebuilding_from{};
  };

  // Whether keys may be healed other than by heal().
  bool heals_unasked(const Set& set) const;
  // Gives the paths of the empty drives that it adopted.
  std::vector<std::string> watch_drives(Roster::AdoptEmpty adopt_empty, bool retry_all);
  void watch_set(Set& set, Roster::AdoptEmpty adopt_empty, bool retry_all,
                 std::vector<std::string>& adopted);
  void keep_fault_records();
  Result<void> heal_what_is_due(bool retry_now);
  Result<void> heal_queued_keys(Set& set, const std::function<bool()>& cancelled);
  Result<void> heal_drives(Set& set, const std::function<bool()>& cancelled);
  // How many times drives have come online, on all sets.
  uint64_t count_admissions() const;
  Result<void> flush_and_trim();
  void lay_all_ballast();
  // Gives false once the store is stopping. A true `*requested` ends the wait early, and is reset.
  bool sleep_unless_stopped(std::chrono::milliseconds time, bool* requested = nullptr);

  const CommitLog::Wiring& store_;
  CommitLog& log_;
  BySet<Set> sets_;
  HealQueue& queue_;
  const LocalStoreOptions& options_;

  std::mutex watch_mutex_;
  // Held for a whole heal.
  std::mutex heal_mutex_;
  std::atomic<int> heals_asked_ = 0;

  std::mutex mutex_;
  std::condition_variable wake_;
  std::atomic<bool> stopping_ = false;
  bool trim_requested_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace xlfs
