#pragma once

#include "fusefs/journal/overlay.h"

namespace xlfs {

// The version that an orphan reads from may be removed at any time, and only this process's hold on
// it would keep its bytes. This gives each new orphan staged parts of its own, which the next
// serving process can find. They are hard links to the same shards, except for a small file.
void secure_orphans(TreeLock& lock, const Backing& backing, Overlay& overlay);

}  // namespace xlfs
