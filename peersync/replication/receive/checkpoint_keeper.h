#pragma once

#include <mutex>

#include "engine/api/peer_view.h"
#include "engine/store/local_store.h"

namespace xlfs {

// Holds the checkpoints that later versions have replaced, until no peer's cut needs them. A crash
// loses the list, and the few checkpoints on it then stay as ordinary old versions. Thread-safe.
class CheckpointKeeper {
 public:
  CheckpointKeeper(LocalStore& store, const Logger& logger);

  void add(std::vector<RetiredCheckpoint> checkpoints);
  bool is_empty();
  // Removes the checkpoints that are no longer needed. Those of terms before `term` stay in the
  // history, since a promotion may have started from them.
  void remove_unless(TermId term, const std::function<bool(const RetiredCheckpoint&)>& is_needed);
  // Saves the list for the next start.
  void save();

 private:
  LocalStore& store_;
  const Logger& logger_;
  std::mutex mutex_;
  std::vector<RetiredCheckpoint> held_;
};

}  // namespace xlfs
