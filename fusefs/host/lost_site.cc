#include "fusefs/host/lost_site.h"

#include "engine/drive/checked_file.h"
#include "engine/drive/drive_paths.h"
#include "engine/drive/file_operations.h"
#include "engine/drive/posix_drive.h"
#include "engine/roster/drive_state.h"
#include "engine/store/local_store.h"
#include "fusefs/host/drive_register.h"
#include "fusefs/host/minio_process.h"

namespace xlfs {
namespace {

constexpr std::string_view kRefillKind = "RFIL";
constexpr const char* kRefillNotePath = ".xlfs.sys/refill";
constexpr std::string_view kMinioDirectory = ".minio.sys";

Result<std::shared_ptr<Drive>> attach_and_lock(const std::string& path) {
  const std::shared_ptr<Drive> drive = make_posix_drive(path);
  if (const auto attached = drive->attach(false); !attached) {
    return Error(attached.error().code, attached.error().message,
                 "; mount an empty disk in the place of each one that is lost");
  }
  XLFS_TRY(drive->lock(LocalStoreOptions().lock_patience));
  return drive;
}

Result<std::optional<RefillNote>> read_refill_note(Drive& drive) {
  const auto bytes = read_file(drive, kRefillNotePath);
  if (!bytes && !is_absent(bytes.error())) return bytes.error();
  const auto payload = bytes ? unwrap_checked(kRefillKind, *bytes) : bytes.error();
  if (payload.is(ErrorCode::kUnsupported)) return payload.error();
  return payload ? RefillNote::decode(*payload) : std::nullopt;
}

// Only the store can tell whether it has enough drives. It leaves untouched those that it refuses.
Result<void> check_cannot_start(const SiteConfig& config) {
  const Clock clock;
  const Logger logger(Logger::Level::kOff);
  const auto store = LocalStore::open_directories(config.drives,
                                                  {.parity = config.parity,
                                                   .background = false,
                                                   .master_key = config.master_key,
                                                   .heals_minios_drives = false,
                                                   .folds = false},
                                                  clock, logger);
  if (!store) return store.is(ErrorCode::kNoQuorum) ? Result<void>() : store.error();
  XLFS_TRY((*store)->close());
  return invalid("this site has enough drives to start, so it needs no refill; start it and run ",
                 "`xlfs heal`");
}

// format.json goes last, so that a drive on which this is interrupted is still known as the site's.
Result<void> move_remains(Drive& drive, const std::string& target) {
  for (const std::string directory : {"", paths::kPrivate}) {
    for (const DirectoryEntry& entry : XLFS_TRY(list_or_empty(drive, directory))) {
      const std::string path = paths::join(directory, entry.name);
      if (path == "lost+found" || path == kMinioDirectory || path == paths::kPrivate ||
          path == paths::kSetAside || path == kRefillNotePath)
        continue;
      XLFS_TRY(move_to(drive, path, paths::join(target, path)));
    }
  }
  // The new site would take what the old one had set aside for its own.
  for (const DirectoryEntry& entry : XLFS_TRY(list_or_empty(drive, paths::kSetAside))) {
    const std::string path = paths::join(paths::kSetAside, entry.name);
    if (!entry.name.starts_with("site-")) XLFS_TRY(move_to(drive, path, paths::join(target, path)));
  }
  XLFS_TRY(drive.sync_all());
  XLFS_TRY(allow_absent(
      move_to(drive, std::string(kMinioDirectory), paths::join(target, kMinioDirectory))));
  return drive.sync_all();
}

}  // namespace

Result<LostSite> LostSite::examine(const SiteConfig& config) {
  XLFS_TRY(check_no_minio_serves(config.drives));
  LostSite site;
  for (const std::string& path : config.drives) {
    const auto drive = XLFS_TRY(attach_and_lock(path));
    if (!site.note_) site.note_ = XLFS_TRY(read_refill_note(*drive));
  }
  const DriveRegister known(config);
  if (site.note_) site.id_ = site.note_->lost_site;
  if (!site.note_ && known.finds_site()) XLFS_TRY(check_cannot_start(config));

  for (const std::string& path : config.drives) {
    const auto drive = site.drives_.emplace_back(XLFS_TRY(attach_and_lock(path)));
    const Inspection found = XLFS_TRY(Inspection::of(*drive));
    if (!found.format && !found.format_error && !found.state) {
      if (!found.other_entry.empty())
        return invalid(path, " holds ", found.other_entry, " but no site; give an empty drive");
      XLFS_TRY(known.check_may_fill(path));
      if (!site.note_ && (drive->stat(std::string(kMinioDirectory), Drive::Wait::kAllowed) ||
                          drive->stat(paths::kPrivate, Drive::Wait::kAllowed)))
        site.remaining_.push_back(drive);
      continue;
    }
    if (found.format_error && !found.format_error->is(ErrorCode::kCorrupt))
      return *found.format_error;
    const Uuid id = found.format  ? found.format->deployment
                    : found.state ? found.state->deployment
                                  : site.id_;
    if (!site.note_ && site.id_.is_nil()) site.id_ = id;
    if (id == site.id_) {
      site.remaining_.push_back(drive);
    } else if (!site.note_) {
      return invalid(path, " belongs to another site than the drives before it");
    }
  }
  return site;
}

std::vector<std::string> LostSite::remaining_drives() const {
  std::vector<std::string> names;
  names.reserve(remaining_.size());
  for (const auto& drive : remaining_) names.push_back(drive->name());
  return names;
}

std::string LostSite::remains_directory(const Uuid& lost_site) {
  return concat(paths::kSetAside, "/site-", lost_site.str());
}

Result<void> LostSite::set_aside(const RefillNote& note) {
  for (const auto& drive : drives_) {
    // The only sound note must not be torn by writing it again.
    if (XLFS_TRY(read_refill_note(*drive))) continue;
    XLFS_TRY(make_directories(*drive, paths::kPrivate));
    XLFS_TRY(
        write_file(*drive, kRefillNotePath, wrap_checked(kRefillKind, note.encode()), Flush::kYes));
    XLFS_TRY(sync_directories(*drive, paths::kPrivate));
  }
  for (const auto& drive : remaining_)
    XLFS_TRY(move_remains(*drive, remains_directory(note.lost_site)));
  return {};
}

Result<void> LostSite::end_refill(const SiteConfig& config) {
  for (const std::string& path : config.drives) {
    const std::shared_ptr<Drive> drive = make_posix_drive(path);
    XLFS_TRY(drive->attach(false));
    XLFS_TRY(allow_absent(drive->remove_file(kRefillNotePath)));
    XLFS_TRY(drive->sync(paths::kPrivate));
  }
  return {};
}

Result<void> check_no_refill_is_under_way(const SiteConfig& config) {
  for (const std::string& path : config.drives) {
    const std::shared_ptr<Drive> drive = make_posix_drive(path);
    if (!drive->attach(false) || !drive->stat(kRefillNotePath, Drive::Wait::kAllowed)) continue;
    return invalid("the refill of these drives has not ended, so files are missing; run ",
                   "`xlfs refill` again");
  }
  return {};
}

}  // namespace xlfs
