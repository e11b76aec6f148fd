#pragma once

#include <mutex>

#include "engine/api/peer_view.h"
#include "engine/store/local_store.h"

namespace xlfs {

// Holds the checkpoints that later versions have replaced, until no peer's cut needs them. After a
// crash the few that it held stay, as ordinary old versions. Thread-safe.
class CheckpointKeeper {
 public:
  CheckpointKeeper(LocalStore& store, const Logger& logger);

  void add(std::vector<RetiredCheckpoint> checkpoints);
  bool is_empty();
  // Those of a term before `term` stay in the history, since a promotion may have started from
  // them.
  void remove_unless(TermId term, const std::function<bool(const RetiredCheckpoint&)>& is_needed);
  // For the next start.
  void save();

 private:
  LocalStore& store_;
  const Logger& logger_;
  std::mutex mutex_;
  std::vector<RetiredCheckpoint> held_;
};

}  // namespace xlfs
