#include "peersync/replication/stats/log_tally.h"

#include <algorithm>

#include "peersync/replication/wire/work.h"

namespace xlfs {

void LogTally::advance(std::span<const CommittedBatch> passed, BatchId cursor) {
  const std::lock_guard lock(mutex_);
  for (const CommittedBatch& batch : passed) {
    if (batch.id > counted_) break;
    for (const Change& change : batch.changes) {
      if (concerns_peers(batch, change)) unread_[change.bucket] -= tally_of(change);
    }
  }
  std::erase_if(unread_, [](const auto& entry) { return entry.second.count == 0; });
  cursor_ = cursor;
  counted_ = std::max(counted_, cursor);
}

void LogTally::restart_at(BatchId cursor) {
  const std::lock_guard lock(mutex_);
  cursor_ = counted_ = cursor;
  unread_.clear();
  oldest_.reset();
}

bool LogTally::describe(PeerStatus& status) {
  const std::lock_guard lock(mutex_);
  for (const BatchId end = store_.last_batch(); counted_ < end;) {
    const auto batches = store_.changes(counted_, kChangesAtOnce);
    if (!batches) return false;
    for (const CommittedBatch& batch : *batches) {
      for (const Change& change : batch.changes) {
        if (concerns_peers(batch, change)) unread_[change.bucket] += tally_of(change);
      }
    }
    counted_ = batches->empty() ? end : batches->back().id;
  }
  if (unread_.empty()) return true;
  for (const auto& [bucket, tally] : unread_) status.add_owed(bucket, tally);
  if (!find_oldest()) return false;
  status.oldest_owed = oldest_->at;
  return true;
}

bool LogTally::find_oldest() {
  for (BatchId after = cursor_; !oldest_ || oldest_->batch <= cursor_;) {
    const auto batches = store_.changes(after, 1);
    if (!batches || batches->empty()) return false;
    const CommittedBatch& batch = batches->front();
    if (std::ranges::any_of(batch.changes,
                            [&](const Change& change) { return concerns_peers(batch, change); })) {
      oldest_ = {batch.id, batch.committed_at};
    }
    after = batch.id;
  }
  return true;
}

}  // namespace xlfs
