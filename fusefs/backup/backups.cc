#include "fusefs/backup/backups.h"

#include "engine/crypto/sealed_document.h"
#include "engine/past/shadows.h"
#include "peersync/backup/stored_copy.h"
#include "peersync/protocol/crypto.h"
#include "peersync/state/state_batch.h"
#include "peersync/state/system_files.h"

namespace xlfs {
namespace {

constexpr size_t kMaxBackups = 16;
constexpr std::chrono::seconds kFirstCallPatience(5);

}  // namespace

Backups::Backups(BackupWiring wiring) : wiring_(std::move(wiring)) {
  const auto names = wiring_.store.child_names(keys::kSystemBucket, BackupJob::kStateDirectory);
  if (!names) unreadable_["(all)"] = names.error();
  for (const std::string& name : names ? *names : std::vector<std::string>()) {
    if (const Result<void> loaded = load(name); !loaded && !loaded.is(ErrorCode::kNotFound))
      unreadable_[name] = loaded.error();
  }
}

Backups::~Backups() {
  for (const auto& job : jobs()) job->stop();
}

Result<void> Backups::load(const std::string& name) {
  const std::string key = concat(BackupJob::kStateDirectory, name);
  const std::string sealed = XLFS_TRY(read_system_file(wiring_.store, key, Secrecy::kPlain));
  const std::string text = XLFS_TRY(wiring_.store.open_document(key, sealed));
  backup::BackupState state = XLFS_TRY(backup::decode_backup_state(from_base64(text).value_or("")));
  // The state is saved after each run, so its seal tells which key has hidden the backup's names.
  for (const MasterKey& retired : wiring_.retired_keys) {
    if (state.earlier_keys.name_key.empty() && sealed_document::master_key_id(sealed) &&
        sealed_document::open(KeyRing(retired), key, sealed)) {
      state.earlier_keys.name_key = backup::BackupCipher(retired).name_key();
    }
  }
  auto job = XLFS_TRY(BackupJob::start(wiring_, name, std::move(state)));
  jobs_[name] = std::move(job);
  return {};
}

Result<void> Backups::add(const std::string& name, backup::Settings settings) {
  const std::lock_guard changing(change_mutex_);
  XLFS_TRY(check_snapshot_name(name));
  while (settings.address.url.ends_with('/')) settings.address.url.pop_back();
  for (const std::string& bucket : settings.buckets) {
    XLFS_TRY(check_bucket_name(bucket));
    XLFS_TRY(wiring_.store.bucket(bucket));
  }
  for (const BackupStatus& other : statuses()) {
    const std::string& url = other.state.settings.address.url;
    if (other.name == name && !url.empty() && url != settings.address.url)
      return Error(ErrorCode::kExists, "the backup ", name, " goes to ", url,
                   "; remove it first, or choose another name");
    if (other.name != name && url == settings.address.url)
      return Error(ErrorCode::kExists, "the backup ", other.name, " goes to that URL already");
  }
  const auto old = find(name);
  if (!old && jobs().size() >= kMaxBackups)
    return Error(ErrorCode::kTooLarge, "a site has at most ", kMaxBackups, " backups");
  const auto destination = XLFS_TRY(backup::Destination::open(settings.address, kFirstCallPatience,
                                                              wiring_.clock, wiring_.logger));
  XLFS_TRY(destination->check_versioned());
  XLFS_TRY(destination->has_any(backup::kOwnDirectory));

  backup::BackupState state =
      old ? (*old)->stop() : backup::BackupState{.added_at = wiring_.clock.now()};
  state.settings = std::move(settings);
  const auto job = XLFS_TRY(BackupJob::start(wiring_, name, std::move(state)));
  {
    const std::lock_guard lock(mutex_);
    jobs_[name] = job;
    unreadable_.erase(name);
  }
  return job->save();
}

Result<void> Backups::remove(const std::string& name) {
  const std::lock_guard changing(change_mutex_);
  const auto job = find(name);
  if (job.is(ErrorCode::kNotFound)) return job.error();
  if (job) (*job)->stop();
  StateBatch batch(wiring_.store, wiring_.clock);
  batch.add(remove_system_file(concat(BackupJob::kStateDirectory, name)));
  const std::string uploads = upload_notes_of(name);
  for (const std::string& note : XLFS_TRY(state_names(wiring_.store, uploads)))
    batch.remove(uploads + note);
  XLFS_TRY(batch.commit());
  const std::lock_guard lock(mutex_);
  jobs_.erase(name);
  unreadable_.erase(name);
  return {};
}

Result<std::shared_ptr<BackupJob>> Backups::find(const std::string& name) {
  const std::lock_guard lock(mutex_);
  if (const auto job = jobs_.find(name); job != jobs_.end()) return job->second;
  if (const auto bad = unreadable_.find(name); bad != unreadable_.end()) return bad->second;
  return Error(ErrorCode::kNotFound, "there is no backup ", printable(name),
               "; see `xlfs backup list`");
}

std::vector<std::shared_ptr<BackupJob>> Backups::jobs() {
  const std::lock_guard lock(mutex_);
  std::vector<std::shared_ptr<BackupJob>> all;
  for (const auto& [name, job] : jobs_) all.push_back(job);
  return all;
}

std::vector<BackupStatus> Backups::statuses() {
  std::vector<BackupStatus> all;
  for (const auto& job : jobs()) all.push_back(job->status());
  const std::lock_guard lock(mutex_);
  for (const auto& [name, error] : unreadable_)
    all.push_back({.name = name, .error = error.message});
  std::ranges::sort(all, {}, &BackupStatus::name);
  return all;
}

std::vector<OutsideCopy> Backups::find_copies(const std::string& bucket, const std::string& key,
                                              const ObjectVersion& version) {
  std::vector<std::string> paths{concat(bucket, '/', real_key_of(key))};
  // A file that was renamed since the last snapshot is still stored under its old name.
  if (const std::string_view source = value_of(version.system, keys::kSource); !source.empty())
    paths.push_back(concat(bucket, '/', source.substr(source.find(' ') + 1)));
  const backup::BackupCipher* const cipher = wiring_.cipher ? &*wiring_.cipher : nullptr;
  std::vector<OutsideCopy> copies;
  for (const auto& job : jobs()) {
    const BackupStatus status = job->status();
    const backup::Settings& settings = status.state.settings;
    if (!settings.buckets.empty() && !settings.buckets.contains(bucket)) continue;
    // The job's own connection would make a reader sit out a long outage.
    auto opened = backup::Destination::open(settings.address, kFirstCallPatience, wiring_.clock,
                                            wiring_.logger);
    if (!opened) continue;
    const std::shared_ptr<backup::Destination> destination = opened.take();
    for (const std::string& path : paths) {
      auto found = backup::find_stored_copy(destination, cipher, path, version);
      if (!found)
        wiring_.logger.warn("cannot search the backup ", status.name, ": ", found.error().message);
      if (found && !*found) continue;
      if (found) copies.emplace_back(std::move(**found)).place = "the backup " + status.name;
      break;
    }
  }
  return copies;
}

Result<void> Backups::save_states() {
  const std::lock_guard changing(change_mutex_);
  for (const auto& job : jobs()) XLFS_TRY(job->save());
  const std::lock_guard lock(mutex_);
  if (unreadable_.empty()) return {};
  const auto& [name, error] = *unreadable_.begin();
  return Error(error.code, "the backup ", name, " cannot be loaded: ", error.message);
}

Result<void> Backups::store_earlier_keys() {
  for (const auto& job : jobs()) {
    if (const Result<void> stored = job->store_earlier_keys(); !stored) {
      return Error(stored.error().code, "the backup ", job->status().name,
                   " cannot be given its keys under the new one: ", stored.error().message);
    }
  }
  return {};
}

bool Backups::need(const Snapshot& snapshot) {
  return std::ranges::any_of(jobs(), [&](const auto& job) { return job->needs(snapshot); });
}

}  // namespace xlfs
