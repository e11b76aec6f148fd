#pragma once

#include "engine/commit/commit_log.h"

// Deriving the index (attribute_index.h) from the drives. For one caller at a time.
namespace xlfs {

// Call this at the start, once the buckets are known. It discards an index that lacks a bucket, as
// when one was put on the drives by hand. The index of a new site is whole afterwards.
Result<void> check_index_at_start(const CommitLog::Wiring& store, CommitLog& log);

// Adds the keys that the index lacks, until it is whole or `cancelled` says so. It does nothing
// while the drives may disagree, as they may after MinIO.
Result<void> build_index(const CommitLog::Wiring& store, CommitLog& log,
                         const std::function<bool()>& cancelled);

// Removes the rows of keys that are on no drive any more, which no walk of the drives can find.
Result<void> remove_rows_of_vanished_keys(const CommitLog::Wiring& store, AttributeIndex& index,
                                          KeyLocks& locks, const std::function<bool()>& cancelled);

}  // namespace xlfs
