#include "engine/commit/committer.h"

#include <algorithm>
#include <future>

#include "engine/drive/ballast.h"

namespace xlfs {

namespace {

// The drives are measured anew for a batch with more data than this. The ballast has room for
// several smaller ones.
constexpr uint64_t kLargestUnmeasuredBytes = kMiB;

}  // namespace

Committer::Committer(const CommitLog::Wiring& wiring, CommitLog& log, KeyLocks& locks,
                     uint64_t max_unflushed_bytes)
    : wiring_(wiring),
      log_(log),
      locks_(locks),
      max_unflushed_bytes_(max_unflushed_bytes),
      loader_(wiring.pools, wiring.reader) {}

Result<void> Committer::check_writable() const {
  if (closed_) return Error(ErrorCode::kUnavailable, "the store is closed");
  return log_.check_writable();
}

void Committer::close() {
  closed_ = true;
  const auto drained = locks_.lock_everything();
}

// A logged batch that finds the drives full stalls the site, so room is checked beforehand.
Result<void> Committer::admit(SetParts& set, SpaceMeter::Need need, Writer writer) {
  using UseReserve = SpaceMeter::UseReserve;
  SpaceMeter& space = set.space;
  DriveSet& drives = set.drives;
  const bool privileged = may_use_reserve(writer);
  const UseReserve use_reserve = privileged ? UseReserve::kYes : UseReserve::kNo;
  // Something else may have filled the drives since they were measured.
  if (need.data_bytes > kLargestUnmeasuredBytes ||
      space.with_room(need, UseReserve::kNo) != drives.online())
    space.measure();
  if (!space.check(need, use_reserve)) {
    std::ignore = log_.flush_and_trim();
    space.measure();
  }
  // A removal stores no bytes, but it may change the marker of its directory.
  const auto drop = [stores_bytes = need.data_bytes > 0](Drive& drive, int) -> Result<void> {
    if (drop_ballast(drive, stores_bytes ? BallastUse::kData : BallastUse::kBookkeeping)) return {};
    return Error(ErrorCode::kNoSpace, "no ballast is left");
  };
  while (
      privileged && !space.check(need, use_reserve) &&
      !drives.run(drives.online() - space.with_room(need, use_reserve), drop).succeeded.empty()) {
    space.measure();
  }
  XLFS_TRY(space.check(need, use_reserve));
  space.note_written(need);
  return {};
}

Result<CommittedBatch> Committer::commit_quietly(
    const std::optional<std::unordered_set<std::string>>& paths, Writer writer,
    const Planner& planner, OnShown on_shown) {
  // Writers wait for the drives rather than let the log grow without bound.
  if (log_.unflushed_bytes() > max_unflushed_bytes_) std::ignore = log_.flush_and_trim();

  const auto locked = paths ? locks_.lock(*paths) : locks_.lock_everything();
  XLFS_TRY(check_writable());
  BatchPlan plan(wiring_, loader_, log_.usage());
  plan.load(paths.value_or(std::unordered_set<std::string>()));
  XLFS_TRY(check_writable());
  XLFS_TRY(planner(plan));
  XLFS_TRY(plan.place(writer));
  for (const auto& [set, need] : plan.need())
    XLFS_TRY(admit(wiring_.staging.of(set), need, writer));
  ReadyBatch ready{.is_alone = !paths, .on_shown = std::move(on_shown)};
  XLFS_TRY(plan.prepare(ready));
  ready.record.batch.writer = writer;
  const Result<void> committed = log_.commit(ready);
  if (committed) return std::move(ready.record.batch);
  // Trimming frees segments of the log, in which the batch may then fit.
  if (committed.is(ErrorCode::kNoSpace) && log_.flush_and_trim() && log_.commit(ready)) {
    return std::move(ready.record.batch);
  }
  return committed.error();
}

Result<CommittedBatch> Committer::commit_quietly(Batch& batch, OnShown on_shown) {
  const auto planner = [&](BatchPlan& plan) { return plan.add(batch); };
  return commit_quietly(BatchPlan::paths_of(batch, wiring_.buckets), batch.writer, planner,
                        std::move(on_shown));
}

Result<CommittedBatch> Committer::commit_urgently(Batch batch) {
  const auto outcome = std::make_shared<std::promise<Result<CommittedBatch>>>();
  auto answer = outcome->get_future();
  urgent_.submit([this, outcome, batch = std::make_shared<Batch>(std::move(batch))] {
    // A batch that has been shown cannot fail any more.
    const auto on_shown = [&outcome](const CommittedBatch& shown) { outcome->set_value(shown); };
    if (auto committed = commit_quietly(*batch, on_shown); !committed)
      outcome->set_value(committed.error());
  });
  return answer.get();
}

class Committer::ClientPause final : public Lease {
 public:
  explicit ClientPause(Committer& committer) : committer_(committer) { add(1); }
  ~ClientPause() override { add(-1); }

 private:
  void add(int count) {
    const std::lock_guard lock(committer_.pauses_mutex_);
    committer_.pauses_ += count;
    committer_.pause_ended_.notify_all();
  }

  Committer& committer_;
};

std::unique_ptr<Lease> Committer::pause_clients() {
  return std::make_unique<ClientPause>(*this);
}

Result<CommittedBatch> Committer::commit(Batch batch) {
  if (batch.writer == Writer::kClient) {
    std::unique_lock lock(pauses_mutex_);
    pause_ended_.wait(lock, [this] { return pauses_ == 0; });
  }
  CommittedBatch committed =
      XLFS_TRY(batch.is_urgent ? commit_urgently(std::exchange(batch, {})) : commit_quietly(batch));
  batch.operations.clear();
  tell_listeners(committed);
  return committed;
}

void Committer::tell_listeners(const CommittedBatch& committed) {
  std::unique_lock lock(listeners_mutex_);
  for (Listener& listener : listeners_) {
    if (listener.leaving) continue;
    ++listener.calls;
    lock.unlock();
    listener.target->on_commit(committed);
    lock.lock();
    if (--listener.calls == 0 && listener.leaving) call_ended_.notify_all();
  }
}

void Committer::add_listener(ChangeListener& listener) {
  const std::lock_guard lock(listeners_mutex_);
  listeners_.push_back({&listener});
}

void Committer::remove_listener(ChangeListener& listener) {
  std::unique_lock lock(listeners_mutex_);
  const auto found = std::ranges::find_if(listeners_, [&](const Listener& known) {
    return known.target == &listener && !known.leaving;
  });
  if (found == listeners_.end()) return;
  found->leaving = true;
  call_ended_.wait(lock, [&] { return found->calls == 0; });
  listeners_.erase(found);
}

}  // namespace xlfs
