#pragma once

#include "engine/api/fence.h"
#include "fusefs/history/history.h"

namespace xlfs {

// Restores what a view shows at and below `place` into the directory `target`, which is a store
// path. The copies share the stored bytes, and get inode numbers of their own. A file keeps its
// name, and a directory's entries go straight into `target`. Nothing there is overwritten: the copy
// stops at a file that differs, and passes over one that is the same, so it can be run again.
Result<RestoreReport> copy_past_tree(SiteStore& store, Fence& fence, const Clock& clock,
                                     const std::string& place, const HistoryView& view,
                                     const std::string& target, const RestoreOptions& options);

}  // namespace xlfs
