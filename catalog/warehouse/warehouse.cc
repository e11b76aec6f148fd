#include "catalog/warehouse/warehouse.h"

#include "catalog/warehouse/errors.h"
#include "engine/api/metadata_keys.h"
#include "engine/meta/replication_marks.h"

namespace xlfs::catalog {
namespace {

constexpr size_t kMaxNotes = 100'000;
// A peer's removal waits this long for a check of files, holding up what the peer sends next.
constexpr auto kReleasePatience = 2s;

}  // namespace

Warehouse::Warehouse(Context& context, const std::string& name, const Mark& mark)
    : context_(context),
      mark_(mark),
      files_(context.store, name),
      record_store_(files_, mark.uuid) {}

bool Warehouse::suits(Role role) const {
  if (role == Role::kResyncing) return is_loaded();
  return mode_ == (follows(role) ? Mode::kFollowing : Mode::kLeading);
}

Result<void> Warehouse::load() {
  const std::optional<ReplicaProgress> saved = XLFS_TRY(record_store_.load_progress());
  const Epoch newest = XLFS_TRY(record_store_.newest_epoch());
  const bool is_own = newest.site == context_.store.deployment_id();
  ReplicaProgress start =
      saved.value_or(ReplicaProgress{.is_leading = newest.number == 0, .is_strict = true});
  if (is_own && newest.number > start.epoch.number) start = {.epoch = newest, .is_leading = true};
  if (!start.is_leading) {
    follower_.emplace(files_, record_store_, pointers_, context_.clock, context_.stopping, start);
    return {};
  }
  Leader leader(context_, files_, record_store_, pointers_);
  XLFS_TRY(leader.resume(start));
  leader_.emplace(leader);
  return {};
}

Result<void> Warehouse::assume(Role role) {
  if (suits(role)) return {};
  if (!leader_ && !follower_) XLFS_TRY(load());
  if (leader_ && follows(role)) {
    const ReplicaProgress start = leader_->progress();
    leader_.reset();
    follower_.emplace(files_, record_store_, pointers_, context_.clock, context_.stopping, start);
    is_saved_ = false;
  } else if (follower_ && role == Role::kPrimary) {
    // The saved progress may be older than what was shown before a restart, so catch up first. If a
    // failover has made the follower strict, it must accept no version that lacks files.
    Settings settings = context_.settings();
    settings.is_strict = settings.is_strict || follower_->is_strict();
    XLFS_TRY(follower_->advance(settings));
    Leader leader(context_, files_, record_store_, pointers_);
    XLFS_TRY(leader.take_over());
    follower_.reset();
    leader_.emplace(leader);
    is_saved_ = false;
  }
  if (leader_) {
    const std::lock_guard lock(mutex_);
    report_ = {};
    notes_.clear();
    notes_overflowed_ = false;
  } else if (follows(role)) {
    // If this fails, what is shown stays usable, and the report says what went wrong.
    static_cast<void>(catch_up());
  }
  mode_ = leader_ ? Mode::kLeading : Mode::kFollowing;
  // A failure is ignored: the records hold the same, and a site that cannot write must still serve.
  static_cast<void>(save_locked());
  return {};
}

void Warehouse::set_fault(const Result<void>& outcome) {
  const std::string fault = outcome ? "" : describe(outcome.error()).message;
  const std::lock_guard lock(mutex_);
  if (!fault.empty() && fault != report_.fault && !context_.stopping) {
    context_.logger.error("the catalog of ", name(), " is held up: ", fault);
  }
  report_.fault = fault;
}

Result<void> Warehouse::prepare() {
  if (suits(context_.role)) return {};
  const std::lock_guard lock(work_mutex_);
  auto assumed = assume(context_.role);
  if (!assumed) set_fault(assumed);
  return assumed;
}

Result<void> Warehouse::lead(const std::function<Result<void>(Leader&)>& work) {
  if (context_.role != Role::kPrimary) return not_primary();
  const std::lock_guard lock(work_mutex_);
  if (context_.role != Role::kPrimary) return not_primary();
  if (is_retired_) return api_error(kNoSuchWarehouse, name(), " has been deleted");
  XLFS_TRY(assume(Role::kPrimary));
  is_saved_ = false;
  return work(*leader_);
}

Result<void> Warehouse::assume_following() {
  const Role role = context_.role;
  if (!follows(role)) return Error(ErrorCode::kUnavailable, "this site is no longer a replica");
  return assume(role);
}

Result<void> Warehouse::follow(const std::function<void(Follower&)>& work) {
  const std::lock_guard lock(work_mutex_);
  XLFS_TRY(assume_following());
  if (work) work(*follower_);
  return catch_up(true);
}

Result<void> Warehouse::attend() {
  const std::lock_guard lock(work_mutex_);
  XLFS_TRY(assume_following());
  return catch_up();
}

Result<void> Warehouse::catch_up(bool is_scan) {
  std::unique_lock lock(mutex_);
  const auto notes = std::exchange(notes_, {});
  const bool overflowed = std::exchange(notes_overflowed_, false);
  lock.unlock();
  for (const auto& [key, was_removed] : notes) follower_->note(key, was_removed);
  if (overflowed) follower_->look_at_everything();
  Result<void> outcome = is_scan || !context_.is_paused() ? follower_->advance(context_.settings())
                                                          : follower_->count_waiting();
  if (follower_->take_moved()) is_saved_ = false;

  const std::string& record_fault = follower_->record_fault();
  set_fault(outcome && !record_fault.empty() ? Error(ErrorCode::kCorrupt, record_fault) : outcome);
  std::vector<Lag> lags = follower_->lags();
  lock.lock();
  report_.epoch = follower_->epoch();
  report_.lags = std::move(lags);
  report_.missing_records = follower_->missing_records();
  report_.manifests_opened = follower_->manifests_opened();
  return outcome;
}

void Warehouse::note(const std::string& key, bool was_removed) {
  const std::lock_guard lock(mutex_);
  if (notes_.size() < kMaxNotes) {
    notes_.emplace_back(key, was_removed);
  } else {
    notes_overflowed_ = true;
  }
}

bool Warehouse::wants_attention() const {
  const Role role = context_.role;
  const std::lock_guard lock(mutex_);
  return !suits(role) || (follows(role) && !notes_.empty());
}

Result<void> Warehouse::release(const std::string& key) {
#ifdef __SANITIZE_THREAD__
  // The ThreadSanitizer of g++ 12 does not see a lock that is taken by the steady clock.
  const std::unique_lock lock(work_mutex_, std::chrono::system_clock::now() + kReleasePatience);
#else
  const std::unique_lock lock(work_mutex_, kReleasePatience);
#endif
  if (!lock) return Error(ErrorCode::kBusy, "the replica catalog is checking its files");
  const Role role = context_.role;
  if (!follows(role)) return {};
  XLFS_TRY(assume(role));
  // The record that frees the file has usually just come.
  if (wants_attention()) XLFS_TRY(catch_up());
  XLFS_TRY(follower_->release(key));
  // Without saving, a restart could go back to a version that needs the file.
  return save_locked();
}

Result<void> Warehouse::save() {
  const std::lock_guard lock(work_mutex_);
  return save_locked();
}

void Warehouse::save_or_warn() {
  if (const auto saved = save(); !saved) {
    context_.logger.warn("the pointers of ", name(), " were not saved: ", saved.error().message);
  }
}

Result<void> Warehouse::save_locked() {
  // A follower that has not finished starting over knows less than the saved progress does.
  if (is_saved_ || is_retired_ || (follower_ && follower_->is_starting_over())) return {};
  XLFS_TRY(record_store_.save(leader_ ? leader_->progress() : follower_->progress()));
  is_saved_ = true;
  return {};
}

ReplicaReport Warehouse::report() const {
  const std::lock_guard lock(mutex_);
  return report_;
}

Result<void> remove_files(const Warehouse& warehouse, const std::string& prefix,
                          const std::function<bool(const std::string& key)>& picks) {
  const auto lease = XLFS_TRY(warehouse.context().fence->lease({{warehouse.name(), prefix, true}}));
  const auto plan = [&](const std::string& key, auto entries, auto& operations) {
    if (key.starts_with(keys::kRecordPrefix) || !picks(key)) return;
    for (const ObjectVersion& version : entries) {
      if (marks::is_hidden(version)) continue;
      RemoveVersion removal{
          .bucket = warehouse.name(), .key = key, .id = version.id, .covers_if_held = true};
      removal.only_if = [](const RemoveVersion::Situation& found) { return !found.is_locked; };
      operations.emplace_back(std::move(removal));
    }
  };
  return warehouse.files().sweep(prefix, Writer::kClient, plan);
}

}  // namespace xlfs::catalog
