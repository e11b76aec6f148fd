#pragma once

#include "fusefs/mapping/caller.h"
#include "fusefs/tree/tree.h"

namespace xlfs {

// Fails with kAccessDenied unless the caller has `rights` to what has become of a node below .at/,
// and may search the directories above that. That is whatever has its path today, and the same file
// under whatever name it was given since. One that is gone counts as it last was.
Result<void> check_present_rights(TreeLock& lock, StoreHistory& store, Tree& tree,
                                  InodeIndex* index, const PosixCaller& caller, NodePtr past,
                                  mode_t rights);

}  // namespace xlfs
