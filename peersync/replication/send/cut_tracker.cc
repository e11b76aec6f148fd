#include "peersync/replication/send/cut_tracker.h"

#include <algorithm>

namespace xlfs {

void CutTracker::start(MountProbe mount) {
  const std::lock_guard lock(mutex_);
  mount_ = std::move(mount);
  position_ = last_change_ = store_.last_batch();
}

void CutTracker::stop() {
  const std::lock_guard lock(mutex_);
  if (mount_.oldest_unsettled) mount_.oldest_unsettled = [] { return Timestamp(); };
}

void CutTracker::ask_for_cut() const {
  if (mount_.cut) mount_.cut();
}

void CutTracker::read_log(BatchId end) {
  while (position_ < end) {
    const auto batches = store_.changes(position_, kChangesAtOnce);
    if (!batches) {
      // The log cannot be read, as on a site that has had no peer and so has kept none.
      position_ = last_change_ = end;
      return;
    }
    for (const CommittedBatch& batch : *batches) {
      if (std::ranges::any_of(
              batch.changes, [&](const Change& change) { return concerns_peers(batch, change); })) {
        last_change_ = batch.id;
      }
      if (batch.cut) newest_ = {last_change_, *batch.cut, decode_gaps(batch.note)};
    }
    position_ = batches->empty() ? end : batches->back().id;
  }
}

CutTracker::View CutTracker::refresh() {
  const std::lock_guard lock(mutex_);
  const Timestamp now = clock_.now();
  const BatchId before = store_.last_batch();
  View view;
  if (mount_.oldest_unsettled) view.oldest_unsettled = mount_.oldest_unsettled();
  read_log(store_.last_batch());

  view.last_change = last_change_;
  view.read_through = position_;
  view.settled_until = std::max(newest_.at, std::min(now, view.oldest_unsettled.value_or(now)));
  // While the mount has nothing unsettled, every state of the store is a cut.
  if (!mount_.oldest_unsettled || (!view.oldest_unsettled && last_change_ <= before)) {
    newest_ = {last_change_, view.settled_until};
  }
  if (newest_.at != Timestamp()) view.latest = newest_;
  const std::lock_guard latest_lock(latest_mutex_);
  latest_ = view.latest;
  return view;
}

std::optional<Cut> CutTracker::latest() {
  const std::lock_guard lock(latest_mutex_);
  return latest_;
}

}  // namespace xlfs
