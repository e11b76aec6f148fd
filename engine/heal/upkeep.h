#pragma once

#include <thread>

#include "engine/heal/key_healer.h"

namespace xlfs {

// The objects that reads found damaged. When the queue is full, further ones are left for the
// scanner to find. Thread-safe.
class HealQueue {
 public:
  void add(const std::string& path);
  std::set<std::string> take();

 private:
  std::mutex mutex_;
  std::set<std::string> paths_;
};

// The store's three background jobs: watching the drives and taking back those that return,
// healing, and flushing the drives to trim the commit log. Thread-safe.
class Upkeep {
 public:
  Upkeep(const CommitLog::Wiring& store, const KeyHealer::Wiring& healing, HealQueue& queue,
         const LocalStoreOptions& options)
      : store_(store),
        healing_(healing),
        drives_(healing.drives),
        queue_(queue),
        options_(options) {}
  ~Upkeep() { stop(); }

  // Gives each of the three jobs a thread, so that a long heal or flush holds up no other.
  void start();
  void stop();
  // One round of all jobs, on this thread.
  Result<void> run_once();
  // As LocalStore::heal.
  Result<HealReport> heal(const HealOptions& options, const HealProgress& progress);
  // Whether keys may be healed other than by heal().
  bool heals_unasked() const;
  // Asks for the drives to be flushed and the commit log trimmed soon. Never waits.
  void request_trim();

 private:
  // Gives the paths of the empty drives that it adopted.
  std::vector<std::string> watch_drives(Roster::AdoptEmpty adopt_empty, bool retry_all);
  Result<void> heal_what_is_due(bool retry_now);
  Result<void> flush_and_trim();
  void lay_all_ballast();
  // Gives false once the store is stopping. A true `*requested` ends the wait early, and is reset.
  bool sleep_unless_stopped(std::chrono::milliseconds time, bool* requested = nullptr);

  const CommitLog::Wiring& store_;
  const KeyHealer::Wiring& healing_;
  DriveSet& drives_;
  HealQueue& queue_;
  const LocalStoreOptions& options_;

  // A drive that keeps failing is retried after longer and longer pauses.
  struct Retry {
    SteadyTime not_before;
    SteadyTime admitted_at;
    std::chrono::seconds pause{0};
  };
  std::mutex watch_mutex_;
  std::array<Retry, kMaxDrives> retries_{};

  // Held for a whole heal.
  std::mutex heal_mutex_;
  // A heal that did not finish the job is not repeated at once, unless a drive comes online.
  SteadyTime heal_not_before_;
  DriveSet::Admissions admissions_at_heal_{};
  std::atomic<int> heals_asked_ = 0;

  std::mutex mutex_;
  std::condition_variable wake_;
  std::atomic<bool> stopping_ = false;
  bool trim_requested_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace xlfs
