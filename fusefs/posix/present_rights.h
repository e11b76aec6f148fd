#pragma once

#include "fusefs/mapping/caller.h"
#include "fusefs/tree/tree.h"

namespace xlfs {

// Fails with kAccessDenied unless the caller has `rights` today to a node below .at/, and may
// search the directories above it. Two files are checked: whatever has the node's path today, and
// the same file under any name that it was given since. A file that is gone is checked as it last
// was. `index` may be null.
Result<void> check_present_rights(TreeLock& lock, StoreHistory& store, Tree& tree,
                                  InodeIndex* index, const PosixCaller& caller, NodePtr past,
                                  mode_t rights);

// The same for reading the file that once had this store path.
Result<void> check_present_rights(TreeLock& lock, StoreHistory& store, Tree& tree,
                                  InodeIndex* index, const PosixCaller& caller,
                                  const std::string& path, InodeNumber inode);

// As the first, in a shared store. That does not say where a file went, and so what now guards it.
// What is no longer at its old path is therefore open only to its owner.
Result<void> check_present_rights(TreeLock& lock, Tree& tree, const PosixCaller& caller,
                                  NodePtr past, mode_t rights);

}  // namespace xlfs
