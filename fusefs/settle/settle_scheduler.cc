#include "fusefs/settle/settle_scheduler.h"

#include <algorithm>

#include "fusefs/settle/secure_orphans.h"

namespace xlfs {
namespace {

constexpr auto kSettlePeriod = 100ms;
constexpr auto kFlushPeriod = 1s;
// The time between cuts is a peer's RPO, and the step of the history. Half a settle period is taken
// off, since the check comes only once in each.
constexpr auto kCutPeriod = 1s - kSettlePeriod / 2;
// Where nobody can see the past, cuts only keep the journal short. They then take at most a tenth
// of the time.
constexpr auto kUnseenCutPeriod = 5s;
constexpr int kUnseenCutPeriodFactor = 10;
constexpr auto kIdleCompactionPeriod = 1s;
constexpr auto kBusyCompactionPeriod = 10s;
// The journal's sizes at which it is compacted, and at which writers wait. They are multiples of
// the overlay's bound, which is the most that a compaction writes again.
constexpr uint64_t kCompactAt = 2;
constexpr uint64_t kMaxJournal = 4;

bool is_any(const Node&, SteadyTime) {
  return true;
}

bool is_no_scratch(const Node& node, SteadyTime now) {
  return !is_scratch(node, now);
}

bool is_finished(const Node& node, SteadyTime now) {
  return !is_scratch(node, now) && !(node.is_live() && node.is_open_for_writing());
}

}  // namespace

SettleScheduler::SettleScheduler(const Backing& backing, Tree& tree, Overlay& overlay,
                                 Journal& journal, Settler& settler, const VolumeOptions& options,
                                 const Logger& logger)
    : backing_(backing),
      tree_(tree),
      overlay_(overlay),
      journal_(journal),
      settler_(settler),
      options_(options),
      logger_(logger) {}

void SettleScheduler::start() {
  next_cut_ = steady_now() + kCutPeriod;
  next_unseen_cut_ = steady_now() + kUnseenCutPeriod;

  settling_ = std::jthread([this] { repeat(kSettlePeriod, &SettleScheduler::settle_due); });
  flushing_ = std::jthread([this] { repeat(kFlushPeriod, &SettleScheduler::flush); });
}

void SettleScheduler::stop() {
  {
    const TreeLock lock(tree_.mutex());
    stopping_ = true;
  }
  stop_.notify_all();
  settling_ = {};
  flushing_ = {};
}

void SettleScheduler::repeat(std::chrono::milliseconds period,
                             void (SettleScheduler::*work)(TreeLock&)) {
  const Interruption interruption([this] { return stopping_.load(); });
  for (;;) {
    TreeLock lock(tree_.mutex());
    if (stopping_) return;
    if (!lock.wait_until(stop_, steady_now() + period)) (this->*work)(lock);
  }
}

// Errors are ignored here, because the settler reports them and the next round tries again.
void SettleScheduler::settle_due(TreeLock& lock) {
  secure_orphans(lock, backing_, overlay_);
  const SteadyTime start = steady_now();
  if (overlay_.size() == 0) {
    next_cut_ = start + kCutPeriod;
    next_unseen_cut_ = start + kUnseenCutPeriod;
  } else if (start < next_cut_ || (start < next_unseen_cut_ && !settler_.keeps_past())) {
    (void)settle_where(lock, is_quiet, false);
  } else {
    (void)settle_where(lock, settler_.keeps_past() ? is_any : is_no_scratch, true);
    const SteadyTime end = steady_now();
    next_cut_ = start + kCutPeriod;
    next_unseen_cut_ = end + std::max<std::chrono::nanoseconds>(
                                 kUnseenCutPeriod, (end - start) * kUnseenCutPeriodFactor);
  }

  // Compacting also frees the staged parts of files that have since been deleted.
  const auto age = steady_now() - last_compaction_;
  const bool is_idle = overlay_.size() == 0 && journal_.epoch_bytes() > 0;
  if ((is_idle && age >= kIdleCompactionPeriod) ||
      (journal_.holds_parts() && age >= kBusyCompactionPeriod) ||
      journal_.epoch_bytes() > options_.max_unsettled_bytes * kCompactAt) {
    (void)settler_.compact_journal(lock);
    last_compaction_ = steady_now();
  }
}

void SettleScheduler::flush(TreeLock& lock) {
  const bool was_failing = journal_.failing();
  const Result<void> flushed = journal_.flush(lock);
  if (!flushed && !was_failing) {
    logger_.error("cannot flush the journal: ", flushed.error().message);
  }
}

Result<void> SettleScheduler::settle_where(TreeLock& lock, bool (*wanted)(const Node&, SteadyTime),
                                           bool is_cut) {
  const auto select = [&] {
    return overlay_.nodes(
        [&, now = steady_now()](const Node& node) { return !stopping_ && wanted(node, now); });
  };
  return settler_.settle(lock, select, {.is_cut = is_cut, .is_routine = true, .is_patient = true});
}

Result<void> SettleScheduler::make_room(TreeLock& lock) {
  const auto too_many = [&] {
    return overlay_.size() - (tree_.traits().commits_atomically ? overlay_.parked_count() : 0) >
           options_.max_unsettled_files;
  };
  const auto too_large = [&] { return overlay_.buffered_bytes() > options_.max_unsettled_bytes; };
  if (too_many() || too_large()) {
    // One batch is enough, so that a large directory on the move does not stop all writers.
    const size_t before = overlay_.size();
    const auto select = [&] {
      const bool is_needed = too_large() || (too_many() && overlay_.size() >= before);
      return overlay_.nodes([&, now = steady_now()](const Node& node) {
        return is_needed && is_finished(node, now);
      });
    };
    Result<void> settled = settler_.settle(lock, select, {.is_routine = true});
    if (too_large()) XLFS_TRY(spill_largest(lock));
    if (too_many() && overlay_.size() >= before) XLFS_TRY(settler_.settle_all_but_parked(lock));
    if (too_many() && !settled) return settled;
  }
  if (journal_.epoch_bytes() > journal_limit_bytes()) {
    XLFS_TRY(settler_.compact_journal(lock));
  }
  return {};
}

uint64_t SettleScheduler::journal_limit_bytes() const {
  return options_.max_unsettled_bytes * kMaxJournal;
}

Result<void> SettleScheduler::spill_largest(TreeLock& lock) {
  std::vector<std::pair<uint64_t, NodePtr>> files;
  for (const NodePtr& node : overlay_.files_with_buffers()) {
    files.emplace_back(node->file->content.buffered_bytes(), node);
  }
  std::ranges::sort(files, std::greater<>());
  for (const auto& [bytes, node] : files) {
    if (overlay_.buffered_bytes() <= options_.max_unsettled_bytes / 2) break;
    // A file whose stored bytes cannot be read must not stop the writers of others.
    const Result<void> spilled = settler_.spill(lock, node);
    if (!spilled.is(ErrorCode::kCorrupt)) XLFS_TRY(spilled);
  }
  return {};
}

}  // namespace xlfs
