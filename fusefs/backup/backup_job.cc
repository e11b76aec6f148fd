#include "fusefs/backup/backup_job.h"

#include "engine/base/interruption.h"
#include "peersync/backup/key_records.h"
#include "peersync/protocol/crypto.h"
#include "peersync/state/state_batch.h"
#include "peersync/state/system_files.h"

namespace xlfs {
namespace {

constexpr std::chrono::milliseconds kSnapshotPoll(250);
constexpr std::chrono::milliseconds kFirstRetry = 2s;
constexpr std::chrono::milliseconds kLongestRetry = 5min;

}  // namespace

Result<std::shared_ptr<BackupJob>> BackupJob::start(BackupWiring wiring, std::string name,
                                                    backup::BackupState state) {
  auto destination = XLFS_TRY(backup::Destination::open(state.settings.address, wiring.outage_wait,
                                                        wiring.clock, wiring.logger));
  destination->bandwidth().set(state.settings.bandwidth_bytes_per_s);
  // A run may take over any object at the destination that it can open.
  for (const MasterKey& retired : wiring.retired_keys) {
    std::string key = backup::BackupCipher(retired).data_key();
    if (!contains(state.earlier_keys.data_keys, key))
      state.earlier_keys.data_keys.push_back(std::move(key));
  }
  if (wiring.cipher) wiring.cipher = wiring.cipher->with(state.earlier_keys);
  std::shared_ptr<BackupJob> job(
      new BackupJob(std::move(wiring), std::move(name), std::move(state), std::move(destination)));
  job->thread_ = std::jthread([job = job.get()](const std::stop_token& stop) { job->run(stop); });
  return job;
}

backup::BackupState BackupJob::stop() {
  thread_ = {};
  const std::scoped_lock lock(save_mutex_, mutex_);
  is_stopped_ = true;
  return state_;
}

Result<void> BackupJob::save() {
  const std::lock_guard saving(save_mutex_);
  std::unique_lock lock(mutex_);
  if (is_stopped_) return {};
  // A system file that is not text would be taken for an encrypted one.
  std::string bytes = to_base64(encode(state_));
  lock.unlock();
  StateBatch batch(wiring_.store, wiring_.clock);
  batch.add(put_system_file(wiring_.store, concat(kStateDirectory, name_), std::move(bytes),
                            wiring_.clock.now()));
  return batch.commit();
}

Result<void> BackupJob::store_earlier_keys() {
  if (!wiring_.cipher) return {};
  return backup::store_earlier_keys(*destination_, *wiring_.cipher,
                                    status().state.earlier_keys.data_keys);
}

std::vector<std::shared_ptr<const Snapshot>> BackupJob::waiting() const {
  const Snapshots all = wiring_.store.snapshots();
  const std::optional<Snapshot>& last = state_.progress.snapshot;
  std::vector<std::shared_ptr<const Snapshot>> found;
  // They go by when they became whole here, which no clock can confuse.
  for (const Snapshot& one : *all) {
    if (one.is_whole() && (!last || std::tie(one.whole_since, one.taken_at) >
                                        std::tie(last->whole_since, last->taken_at)))
      found.emplace_back(all, &one);
  }
  std::ranges::stable_sort(found, {}, &Snapshot::whole_since);
  if (!last && found.size() > 1) {
    // A first copy that is under way is finished first.
    const auto begun = std::ranges::find(found, last_tried_, &Snapshot::id);
    found.erase(found.begin(), begun != found.end() ? begun : found.end() - 1);
  }
  // After damage the last snapshot is stored again, unless there is a later one.
  if (const auto again = last && state_.progress.starts_over && found.empty()
                             ? snapshot_with_id(all, last->id)
                             : nullptr;
      again && again->is_whole())
    found.push_back(again);
  return found;
}

Result<void> BackupJob::store(const std::shared_ptr<const Snapshot>& snapshot) {
  XLFS_TRY(store_earlier_keys());
  std::unique_lock lock(mutex_);
  const backup::BackupState before = state_;
  lock.unlock();
  backup::Progress progress =
      XLFS_TRY(store_snapshot(wiring_, name_, before, *destination_, snapshot, paths_done_));
  lock.lock();
  // A verification may have ended meanwhile.
  if (state_.progress.lost != before.progress.lost ||
      state_.progress.starts_over != before.progress.starts_over) {
    progress.starts_over = true;
    progress.lost = state_.progress.lost;
  }
  state_.progress = std::move(progress);
  lock.unlock();
  return save();
}

void BackupJob::run(const std::stop_token& stop) {
  const Interruption interruption([&stop] { return stop.stop_requested(); });
  std::unique_lock lock(mutex_);
  for (std::chrono::milliseconds retry = kFirstRetry; !stop.stop_requested();) {
    const auto next = waiting();
    is_hurried_ = false;
    if (next.empty()) {
      error_.clear();
      changed_.wait_for(lock, stop, kSnapshotPoll, [this] { return is_hurried_; });
      continue;
    }
    sending_ = next.front()->name;
    last_tried_ = next.front()->id;
    paths_done_ = 0;
    lock.unlock();
    const Result<void> stored = store(next.front());
    const auto still = snapshot_with_id(wiring_.store.snapshots(), next.front()->id);
    lock.lock();
    sending_.clear();
    changed_.notify_all();
    if (stored || !still || !still->is_whole() || stop.stop_requested()) {
      error_.clear();
      retry = kFirstRetry;
      continue;
    }
    if (std::exchange(error_, stored.error().message) != error_)
      wiring_.logger.warn("the backup ", name_, " has failed, and will be tried again: ", error_);
    ++failures_;
    changed_.wait_for(lock, stop, retry, [this] { return is_hurried_; });
    retry = std::min(2 * retry, kLongestRetry);
  }
}

BackupStatus BackupJob::status() {
  const std::lock_guard lock(mutex_);
  const auto next = waiting();
  return {name_,
          state_,
          next.size(),
          next.empty() ? std::nullopt : std::optional(next.front()->taken_at),
          sending_,
          paths_done_,
          destination_->sent_bytes(),
          error_};
}

bool BackupJob::needs(const Snapshot& snapshot) {
  const std::lock_guard lock(mutex_);
  const auto next = waiting();
  return !next.empty() && next.front()->id == snapshot.id;
}

Result<void> BackupJob::await_stored(const std::function<Result<void>()>& go_on) {
  std::unique_lock lock(mutex_);
  const auto wanted = waiting();
  // A try that is under way may fail for a cause that has passed, so it does not count.
  const uint64_t failures = failures_ + (sending_.empty() || error_.empty() ? 0 : 1);
  for (auto next = wanted; !sending_.empty() || !next.empty(); next = waiting()) {
    const bool is_done =
        wanted.empty() || (!next.empty() && next.front()->whole_since > wanted.back()->whole_since);
    if (is_done) break;
    if (failures_ > failures)
      return Error(ErrorCode::kUnavailable,
                   "the backup has failed, and will be tried again: ", error_);
    if (is_stopped_) return Error(ErrorCode::kUnavailable, "the backup has been stopped");
    is_hurried_ = true;
    changed_.notify_all();
    changed_.wait_for(lock, kInterruptionPoll);
    lock.unlock();
    XLFS_TRY(go_on());
    lock.lock();
  }
  return {};
}

Result<backup::CheckReport> BackupJob::verify(
    const backup::ProblemSink& on_problem,
    const std::function<void(const backup::CheckReport&)>& progress) {
  const backup::Position last = status().state.progress.position;
  const auto catalog = XLFS_TRY(backup::BackupCatalog::read(*destination_));
  // A restore will need the earlier keys from the destination, so any that are gone are put back.
  XLFS_TRY(store_earlier_keys());
  std::optional<backup::BackupCipher> cipher;
  if (wiring_.cipher) cipher = XLFS_TRY(backup::with_stored_keys(*destination_, *wiring_.cipher));
  backup::CheckReport report = XLFS_TRY(backup::check_backup(
      *destination_, *catalog, cipher ? &*cipher : nullptr, on_problem, progress));
  const auto newest =
      std::ranges::find_if(catalog->snapshots(), [&](const backup::FoundManifest* found) {
        return found->position.chain == last.chain && found->position.number == last.number;
      });
  if (last.number == 0) return report;
  bool is_harmed = newest == catalog->snapshots().end();
  if (is_harmed) {
    ++report.problems;
    on_problem(concat("the manifest ", backup::kSentManifests, last.name()), "it is missing");
  } else if (report.problems > 0) {
    // Only what the last snapshot needs can be sent again.
    const auto tree = XLFS_TRY(catalog->tree_of(
        **newest, [&](const std::string&, const std::string&) { is_harmed = true; }));
    is_harmed = is_harmed || std::ranges::any_of(tree, [&](const auto& entry) {
                  return report.lost.contains(entry.second.object);
                });
  }
  if (!is_harmed) return report;
  std::unique_lock lock(mutex_);
  state_.progress.starts_over = true;
  state_.progress.lost.insert(report.lost.begin(), report.lost.end());
  lock.unlock();
  XLFS_TRY(save());
  return report;
}

}  // namespace xlfs
