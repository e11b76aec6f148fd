#pragma once

#include "peersync/replication/send/link_context.h"

namespace xlfs {

// A change of the log as it is announced or listed.
OwedChange name_of(LocalStore& store, BatchId batch, const Change& change);

// As Replicator::list_owed.
Result<void> list_owed(LinkContext& link, const OwedVisitor& visit);

}  // namespace xlfs
