#include "fusefs/settle/cut_queue.h"

#include <algorithm>

namespace xlfs {
namespace {

Result<void> check_not_parked(const CutWait& wait, const Gaps& parked) {
  for (const std::string& path : wait.paths) {
    if (std::ranges::none_of(parked, [&](const Gap& gap) { return gap.covers(path); })) continue;
    return Error(ErrorCode::kNotConfirmed, "not confirmed: ", path,
                 " is parked; see `xlfs parked`");
  }
  return {};
}

}  // namespace

void CutQueue::add(CutWait wait) {
  const std::lock_guard lock(mutex_);
  if (!thread_.joinable())
    thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
  waits_.push_back(std::move(wait));
  added_.notify_one();
}

void CutQueue::run(const std::stop_token& stop) {
  for (;;) {
    std::vector<CutWait> waits;
    {
      std::unique_lock lock(mutex_);
      if (!added_.wait(lock, stop, [this] { return !waits_.empty(); })) return;
      waits.swap(waits_);
    }
    Gaps parked;
    const Result<BatchId> cut = [&]() -> Result<BatchId> {
      TreeLock lock(tree_.mutex());
      const Sequence accepted = journal_.end_record();
      Result<BatchId> made = settler_.cut(lock);
      // What the cut has failed to store must be safe on this site all the same.
      if (!journal_.is_flushed(accepted)) XLFS_TRY(journal_.flush(lock));
      parked = overlay_.parked_paths();
      return made;
    }();
    for (CutWait& wait : waits) {
      if (const Result<void> stored = cut ? check_not_parked(wait, parked) : cut.error(); !stored) {
        wait.done(stored);
        continue;
      }
      wait.cut = *cut;
      peers_->confirm_cut(std::move(wait));
    }
  }
}

}  // namespace xlfs
