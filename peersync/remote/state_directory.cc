#include "peersync/remote/state_directory.h"

#include <algorithm>

#include "engine/api/object.h"
#include "engine/base/codec.h"
#include "engine/drive/checked_file.h"
#include "engine/drive/file_operations.h"
#include "engine/drive/posix_drive.h"
#include "engine/log/mirrored_log.h"

namespace xlfs::remote {
namespace {

constexpr const char* kBindingPath = "store";
constexpr std::string_view kBindingKind = "XRMT";
constexpr const char* kJournalPath = "journal";
constexpr uint64_t kJournalSegmentBytes = 2 * kMiB;
constexpr auto kLockPatience = 5min;

struct Binding {
  StoreName store;
  // True from the start of a mount until its clean stop.
  bool is_in_use = false;
};

bool is_same_store(const StoreName& a, const StoreName& b) {
  return a.bucket == b.bucket && std::find_first_of(a.urls.begin(), a.urls.end(), b.urls.begin(),
                                                    b.urls.end()) != a.urls.end();
}

Result<Binding> read_binding(Drive& drive) {
  const auto bytes = read_twin_file(drive, kBindingPath, kBindingKind);
  const auto damaged = [&drive] {
    return Error(ErrorCode::kCorrupt, drive.name(), '/', kBindingPath,
                 " is damaged or missing, so its journal "
                 "could be any store's; keep it, and mount with another state_dir");
  };
  if (!bytes) {
    if (!is_absent(bytes.error()) && !bytes.is(ErrorCode::kCorrupt)) return bytes.error();
    // The binding is written before the journal is.
    if (drive.stat(kJournalPath, Drive::Wait::kAllowed)) return damaged();
    return Binding();
  }
  Decoder in(*bytes);
  Binding binding{.store = {.bucket = in.string()}, .is_in_use = in.flag()};
  for (size_t left = in.count(); left > 0; --left) binding.store.urls.push_back(in.string());
  if (!in.ok() || binding.store.urls.empty()) return damaged();
  return binding;
}

// Refuses directories whose contents would be taken for the mount's own, and deleted.
Result<void> check_unused(Drive& drive) {
  for (const char* name : {"staged", "uploads", kBindingPath, ".minio.sys"}) {
    const auto found = drive.stat(name, Drive::Wait::kAllowed);
    if (!found || !found->is_directory) continue;
    return invalid("state_dir ", drive.name(), " already has a directory ", name,
                   "; give it a directory of its own");
  }
  return {};
}

}  // namespace

StateDirectory::StateDirectory(std::shared_ptr<Drive> drive, StoreName store, const Logger& logger)
    : store_(std::move(store)), logger_(logger), drives_({std::move(drive)}, 0, {}, logger) {
  drives_.set_reachable(0);
  drives_.set_online(0);
}

Result<std::unique_ptr<StateDirectory>> StateDirectory::open(const std::string& path,
                                                             StoreName store,
                                                             const Logger& logger) {
  const std::shared_ptr<Drive> drive = make_posix_drive(path);
  if (const auto attached = drive->attach(true); !attached) {
    return Error(attached.error().code, "state_dir: ", attached.error().message);
  }
  if (const Result<void> locked = drive->lock(kLockPatience); !locked) {
    return Error(locked.error().code, "state_dir ", locked.error().message,
                 ", or give this mount another state_dir");
  }
  const Binding binding = XLFS_TRY(read_binding(*drive));
  if (binding.store.urls.empty()) XLFS_TRY(check_unused(*drive));
  if (binding.is_in_use && !is_same_store(binding.store, store)) {
    return invalid("state_dir ", path, " may hold unsent changes for ", binding.store.urls[0],
                   binding.store.bucket.empty() ? "" : ", bucket=", binding.store.bucket,
                   "; mount that once to send them, or use another state_dir");
  }
  // Whatever the journal still has was stored before the clean stop.
  if (!binding.is_in_use) {
    XLFS_TRY(remove_tree(*drive, kJournalPath));
    XLFS_TRY(drive->sync(""));
  }
  std::unique_ptr<StateDirectory> state(new StateDirectory(drive, std::move(store), logger));
  XLFS_TRY(state->write_binding(true));
  XLFS_TRY(make_directories(*drive, kJournalPath));
  XLFS_TRY(drive->sync(""));
  // The new directory's own name must outlast a power cut too.
  const std::shared_ptr<Drive> parent = make_posix_drive(path + "/..");
  if (parent->attach(false)) XLFS_TRY(parent->sync(""));
  return state;
}

Result<std::unique_ptr<StateDirectory>> StateDirectory::open_below(const std::string& parent,
                                                                   const StoreName& store,
                                                                   const Logger& logger) {
  std::vector<std::string> candidates;
  for (int number = 1;; ++number) {
    const std::string path = concat(parent, '/', number);
    const std::shared_ptr<Drive> drive = make_posix_drive(path);
    if (!drive->attach(false)) {
      candidates.push_back(path);
      break;
    }
    const Result<Binding> binding = read_binding(*drive);
    if (!binding || !drive->lock({})) continue;
    if (!binding->is_in_use) {
      candidates.push_back(path);
    } else if (is_same_store(binding->store, store)) {
      candidates.insert(candidates.begin(), path);
    } else {
      logger.warn(path, " may hold unsent changes; mount ", binding->store.urls[0],
                  " again to send them");
    }
  }
  auto state = open(candidates.front(), store, logger);
  // Another mount took it meanwhile.
  return state.is(ErrorCode::kBusy) ? open_below(parent, store, logger) : std::move(state);
}

Result<std::unique_ptr<RecordLog>> StateDirectory::open_journal() {
  return XLFS_TRY(MirroredLog::open(drives_, {kJournalPath, kJournalSegmentBytes}, logger_));
}

Result<void> StateDirectory::check_online() {
  if (drives_.online().has(0)) return {};
  XLFS_TRY(drive().check_attached());
  drives_.set_reachable(0);
  drives_.set_online(0);
  return {};
}

Result<void> StateDirectory::release() {
  XLFS_TRY(write_binding(false));
  // The journal has the plain bytes of files that the store may keep encrypted.
  return remove_tree(drive(), kJournalPath);
}

Result<void> StateDirectory::write_binding(bool is_in_use) {
  Encoder out;
  out.bytes(store_.bucket).flag(is_in_use).number(store_.urls.size());
  for (const std::string& url : store_.urls) out.bytes(url);
  return write_twin_file(drive(), kBindingPath, kBindingKind, out.str());
}

}  // namespace xlfs::remote
