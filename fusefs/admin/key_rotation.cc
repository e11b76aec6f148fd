#include "fusefs/admin/key_rotation.h"

#include "engine/base/interruption.h"
#include "engine/base/sleep.h"
#include "fusefs/config/quantities.h"

namespace xlfs {
namespace {

constexpr std::chrono::milliseconds kFirstRotationRetry = 1s;
constexpr std::chrono::milliseconds kLongestRotationRetry = 10min;

}  // namespace

bool KeyRotation::has_retired_keys() const {
  return wiring_.config.master_key && !wiring_.config.master_key->retired.empty();
}

void KeyRotation::run(const std::stop_token& stop) {
  if (!has_retired_keys()) return;
  const Interruption interruption([&stop] { return stop.stop_requested(); });
  for (auto pause = kFirstRotationRetry;; pause = std::min(2 * pause, kLongestRotationRetry)) {
    const Result<void> finished = try_to_finish();
    if (stop.stop_requested()) return;
    std::unique_lock lock(mutex_);
    is_finished_ = finished.ok();
    const std::string obstacle = finished ? "" : finished.error().message;
    const bool is_news = std::exchange(obstacle_, obstacle) != obstacle;
    lock.unlock();
    if (finished) return wiring_.logger.info(warning());
    if (is_news) wiring_.logger.warn(warning());
    if (!sleep_unless_stopped(stop, pause)) return;
  }
}

Result<void> KeyRotation::try_to_finish() {
  if (!is_store_free_) XLFS_TRY(free_store());
  is_store_free_ = true;
  XLFS_TRY(wiring_.volume.rewrite_journal());
  if (XLFS_TRY(wiring_.store.set_aside_changes())) {
    return Error(ErrorCode::kBusy,
                 "changes from before MinIO ran have yet to be rescued; restart the site");
  }
  XLFS_TRY(wiring_.backups.store_earlier_keys());
  XLFS_TRY(wiring_.store.flush());
  return check_drives();
}

Result<void> KeyRotation::free_store() {
  // Until a backup's state is saved, only its seal tells which key the backup has used.
  XLFS_TRY(wiring_.backups.save_states());
  const auto note_progress = [this](const ResealReport& report) -> Result<void> {
    if (Interruption::requested()) return Error(ErrorCode::kInterrupted, "the site is stopping");
    const std::lock_guard lock(mutex_);
    objects_seen_ = report.seen;
    return {};
  };
  // Only a pass that changes nothing proves that nothing is left.
  for (;;) {
    const ResealReport report = XLFS_TRY(wiring_.reseal(note_progress));
    if (report.resealed > 0) continue;
    if (report.stuck == 0) return {};
    return Error(ErrorCode::kUnsupported, format_count(report.stuck, "object"),
                 " cannot be sealed again, such as ", report.first_stuck);
  }
}

// MinIO cannot tell which drives are behind, and could take the old seals from those.
Result<void> KeyRotation::check_drives() {
  for (const DriveStatus& drive : wiring_.store.status().drives) {
    if (drive.state == DriveStatus::State::kOnline) continue;
    return Error(ErrorCode::kUnavailable, "the drive ", drive.path,
                 " may still have the old seals; bring it back or replace it, and let it heal");
  }
  return {};
}

std::string KeyRotation::warning() const {
  if (!has_retired_keys()) return {};
  const MasterKey& master = *wiring_.config.master_key;
  std::string names;
  for (const MasterKey& key : master.retired)
    names += concat(names.empty() ? "'" : ", '", key.id, "'");
  const std::string retired =
      concat("the retired master key", master.retired.size() > 1 ? "s " : " ", names);

  const std::lock_guard lock(mutex_);
  if (is_finished_) {
    return concat(retired, " can be dropped, since all is now sealed with '", master.id,
                  "'; give the site that key alone, and restart it");
  }
  if (wiring_.config.read_only())
    return concat("keep ", retired, ": a read-only site seals nothing again; start it without ro");
  if (!obstacle_.empty()) return concat("keep ", retired, ": ", obstacle_);
  return concat("keep ", retired, ": the site is sealing all with '", master.id,
                "', and this pass has looked at ", format_count(objects_seen_, "object"));
}

}  // namespace xlfs
