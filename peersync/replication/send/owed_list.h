#pragma once

#include "peersync/replication/send/link_context.h"

namespace xlfs {

// Describes a change of the log as a notice announces it.
OwedChange name_of(LocalStore& store, BatchId batch, const Change& change);

// A directory's change is no longer owed once a peer's later state has replaced it.
enum class Directories { kIfOwed, kEvenIfReplaced };

// Does the work of Replicator::list_owed().
Result<void> list_owed(LinkContext& link, const OwedVisitor& visit,
                       Directories directories = Directories::kIfOwed);

}  // namespace xlfs
