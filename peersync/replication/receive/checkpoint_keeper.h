#pragma once

#include <functional>
#include <list>
#include <mutex>

#include "engine/api/peer_view.h"
#include "engine/base/logger.h"
#include "engine/past/timeline.h"
#include "engine/store/local_store.h"

namespace xlfs {

// Holds the checkpoints that later versions have replaced, until no peer's cut needs them. It then
// removes them or, if the site's history keeps them (past/thinning.h), moves them to their key's
// kept shadow. So the key of a file that stays open remains short. A crash loses the list, and the
// few checkpoints on it then stay as ordinary old versions. Thread-safe, but for one tidy() at a
// time.
class CheckpointKeeper {
 public:
  // What replication knows of the checkpoints.
  struct Rules {
    // Checkpoints of earlier terms stay in their keys, since a promotion may have started from
    // them.
    TermId term{};
    std::function<bool(const RetiredCheckpoint&)> is_needed;
    // Whether this site has its origin's timeline up to a cut at or after its replacement.
    std::function<bool(const RetiredCheckpoint&)> is_on_timeline;
    // As RemoveVersion::spared_peers, for a checkpoint that this site made.
    std::function<std::vector<Uuid>(const RetiredCheckpoint&)> spared_peers;
    // Each move rewrites the whole shadow, so checkpoints normally wait and move together.
    bool moves_at_once = false;
  };

  CheckpointKeeper(LocalStore& store, const Clock& clock, const Logger& logger);

  void add(std::vector<RetiredCheckpoint> checkpoints);
  bool is_empty();
  void tidy(const Rules& rules);
  // Saves the list for the next start.
  void save();

 private:
  struct Held {
    RetiredCheckpoint checkpoint;
    SteadyTime since = steady_now();
    // Whether it has been worked out if the history keeps it, and if so, until when.
    bool is_decided = false;
    std::optional<Timestamp> thin_at;
    // Its entry has keys::kShownUntil.
    bool is_dated = false;
    bool is_done = false;
  };
  struct Round;

  void decide(Held& held, const ObjectVersion& stored, Round& round);
  void tidy_key(std::span<Held* const> held, Round& round);
  Result<void> move_to_shadow(
      const std::vector<std::pair<const Held*, const ObjectVersion*>>& moving);

  LocalStore& store_;
  const Clock& clock_;
  const Logger& logger_;
  std::mutex mutex_;
  // Oldest first.
  std::list<Held> held_;
};

}  // namespace xlfs
