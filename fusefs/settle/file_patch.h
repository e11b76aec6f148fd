#pragma once

#include "fusefs/settle/batch_builder.h"

namespace xlfs {

// Makes `put` a patch if that costs clearly less than storing the node's content as ordinary parts,
// and gives whether it did. The patch builds on the file's stored version. If the file was written
// from its start, as by rsync or cp, it also takes equal bytes from the file that it replaces.
Result<bool> set_patch(const Backing& backing, const FrozenNode& node, PutVersion& put);

}  // namespace xlfs
