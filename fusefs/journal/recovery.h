#pragma once

#include "engine/base/logger.h"
#include "fusefs/journal/overlay.h"

namespace xlfs {

// Ends the log before the first record that names shards which did not survive. Run it before the
// log is given to a Journal, and have that hold the parts that it returns.
Result<std::vector<PartPtr>> drop_unbacked_records(const Backing& backing, RecordLog& log,
                                                   const Logger& logger);

// Puts back the overlay that the records describe. Nothing else may use the tree meanwhile. Gives
// the batch that a shared store may have taken in part.
Result<std::optional<Attempt>> recover_overlay(const Backing& backing, RecordLog& log, Tree& tree,
                                               Overlay& overlay, Journal& journal,
                                               const Logger& logger);

}  // namespace xlfs
