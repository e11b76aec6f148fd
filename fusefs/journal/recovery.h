#pragma once

#include "engine/base/logger.h"
#include "fusefs/journal/overlay.h"

namespace xlfs {

// Ends the log before the first record that names a part which did not survive the crash. Run it
// before the log is given to a Journal, and pass the parts that it returns to Journal::hold().
Result<std::vector<PartPtr>> drop_unbacked_records(const Backing& backing, RecordLog& log,
                                                   const Logger& logger);

// Rebuilds the overlay that the records describe. Nothing else may use the tree meanwhile. Gives
// the last batch to a shared store, if it is not known how much of it the store took.
Result<std::optional<Attempt>> recover_overlay(const Backing& backing, RecordLog& log, Tree& tree,
                                               Overlay& overlay, Journal& journal,
                                               const Logger& logger);

}  // namespace xlfs
