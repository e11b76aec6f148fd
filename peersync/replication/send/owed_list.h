#pragma once

#include "peersync/replication/send/link_context.h"

namespace xlfs {

// Describes a change of the log as a notice announces it.
OwedChange name_of(LocalStore& store, BatchId batch, const Change& change);

// Does the work of Replicator::list_owed().
Result<void> list_owed(LinkContext& link, const OwedVisitor& visit);

}  // namespace xlfs
