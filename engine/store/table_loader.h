#pragma once

#include "engine/commit/commit_log.h"

// Fills the BucketTable from the drives, when a store opens and after its log has been redone.
namespace xlfs {

Result<void> load_buckets(const CommitLog::Wiring& wiring, CommitLog& log);
// A snapshot whose record cannot be read is kept, in the state kDamaged.
Result<void> load_snapshots(const CommitLog::Wiring& wiring, CommitLog& log);

}  // namespace xlfs
