#pragma once

#include <deque>

#include "engine/base/thread_pool.h"
#include "engine/heal/give_way.h"
#include "engine/heal/key_healer.h"

namespace xlfs {

// Heals many keys of one set, several at a time, and removes the debris between them. While users
// are at work it takes one key at a time, and rests. For one thread.
class TreeHealer {
 public:
  // Called after each step. All before the object path `next` is done. It is "" at the end.
  using OnStep = std::function<void(const std::string& last_key, const std::string& next)>;

  // `wiring` must outlive the healer.
  TreeHealer(const KeyHealer::Wiring& wiring, const HealOptions& options);

  // Gives every online drive the directories of the buckets, and no others.
  Result<void> heal_buckets();
  // Goes over everything that any online drive has, from the object path `first` on.
  Result<void> heal_all(const std::string& first, const OnStep& on_step);
  // Goes over these keys alone, and over whole buckets for the paths that have no '/'.
  Result<void> heal_listed(const std::set<std::string>& paths);

  // These are as KeyHealer's, for all its threads together.
  void put_off_parts_with(std::optional<int> spare);
  bool has_put_off() const;
  uint64_t restored_bytes() const;
  bool all_decided() const;
  HealCounts counts();
  HealReport take_report();

 private:
  struct Contents;
  // A directory to visit.
  struct Visit {
    std::string path;
    // If false, only those subdirectories are visited that may be dead data directories.
    bool goes_below = true;
    // The visit sets these two.
    bool is_key = false;
    std::vector<Visit> children;
  };

  // Only the owner's thread asks HealOptions::cancelled, and the others learn of it here.
  bool is_cancelled();
  // `unvisited` is a stack: its last element is visited first.
  Result<void> run(std::vector<Visit> unvisited, const std::string& first, const OnStep& on_step);
  Result<void> run_step(std::span<Visit> visits, size_t threads);
  Result<Contents> read_directory(const std::string& path);
  Result<void> visit(Visit& directory, KeyHealer& healer);

  const KeyHealer::Wiring& wiring_;
  DriveSet& drives_;
  const HealOptions options_;
  const std::thread::id owner_ = std::this_thread::get_id();
  std::atomic<bool> is_cancelled_ = false;
  // One for each thread.
  std::deque<KeyHealer> healers_;
  GiveWay give_way_;
  bool has_users_ = false;
  ThreadPool threads_;
};

}  // namespace xlfs
