#pragma once

#include "engine/base/logger.h"
#include "fusefs/journal/overlay.h"
#include "fusefs/journal/replay.h"

namespace xlfs {

// Adds to the log what the last serving process had accepted but not yet published. Run it first.
Result<void> publish_kept_records(const Backing& backing, RecordLog& log, KeptMemory& memory);
// Fails if the log lacks a record that a serving process of this mount had accepted.
Result<void> check_nothing_lost(const RecordLog& log, const KeptMemory& memory);

// Ends the log before the first record that names a part which did not survive the crash. Run it
// before the log is given to a Journal, and pass the parts that it returns to Journal::hold().
Result<std::vector<PartPtr>> drop_unbacked_records(const Backing& backing, RecordLog& log,
                                                   const Logger& logger);

struct Recovered {
  // The last batch to a shared store, if it is not known how much of it the store took.
  std::optional<Attempt> attempt;
  std::unique_ptr<Replay> replay;
  // From kept memory. In their contents, only the extents of the stored version lack a source.
  std::unordered_map<NodeId, Replay::State> orphans;
};

// Rebuilds the overlay that the records describe. Nothing else may use the tree meanwhile.
Result<Recovered> recover_overlay(const Backing& backing, RecordLog& log, Tree& tree,
                                  Overlay& overlay, Journal& journal, const Logger& logger);

// Gives those extents of `content` that are the stored version's their bytes from `stored`. Where
// that is too short, reading them fails.
Content laid_over(const Content& content, const Content& stored);

}  // namespace xlfs
