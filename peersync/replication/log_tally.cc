#include "peersync/replication/log_tally.h"

#include "peersync/replication/work.h"

namespace xlfs {
namespace {

std::pair<uint64_t, uint64_t> count_and_bytes(const CommittedBatch& batch) {
  std::pair<uint64_t, uint64_t> totals;
  for (const Change& change : batch.changes) {
    if (!concerns_peers(batch, change)) continue;
    ++totals.first;
    if (change.kind == Change::Kind::kVersionAdded) totals.second += change.size_bytes;
  }
  return totals;
}

}  // namespace

void LogTally::advance(std::span<const CommittedBatch> passed, BatchId cursor) {
  const std::lock_guard lock(mutex_);
  for (const CommittedBatch& batch : passed) {
    if (batch.id > counted_) break;
    const auto [count, size_bytes] = count_and_bytes(batch);
    count_ -= count;
    size_bytes_ -= size_bytes;
  }
  cursor_ = cursor;
  counted_ = std::max(counted_, cursor);
}

void LogTally::restart_at(BatchId cursor) {
  const std::lock_guard lock(mutex_);
  cursor_ = counted_ = cursor;
  count_ = size_bytes_ = 0;
}

bool LogTally::describe(PeerStatus& status) {
  const std::lock_guard lock(mutex_);
  for (const BatchId end = store_.last_batch(); counted_ < end;) {
    const auto batches = store_.changes(counted_, kChangesAtOnce);
    if (!batches) return false;
    for (const CommittedBatch& batch : *batches) {
      const auto [count, size_bytes] = count_and_bytes(batch);
      count_ += count;
      size_bytes_ += size_bytes;
    }
    counted_ = batches->empty() ? end : batches->back().id;
  }
  status.owed_count += count_;
  status.owed_bytes += size_bytes_;
  for (BatchId after = cursor_; count_ > 0;) {
    const auto batches = store_.changes(after, 1);
    if (!batches || batches->empty()) return false;
    for (const CommittedBatch& batch : *batches) {
      if (count_and_bytes(batch).first == 0) continue;
      status.oldest_owed = batch.committed_at;
      return true;
    }
    after = batches->back().id;
  }
  return true;
}

}  // namespace xlfs
