#include "engine/store/set_aside_logs.h"

#include "engine/api/metadata_keys.h"
#include "engine/commit/commit_record.h"
#include "engine/commit/usage_ledger.h"
#include "engine/drive/checked_file.h"
#include "engine/drive/file_operations.h"
#include "engine/log/mirrored_log.h"
#include "engine/meta/key_name.h"
#include "engine/meta/version_view.h"

namespace xlfs {
namespace {

std::string rescued_mark_of(uint64_t epoch) {
  return paths::set_aside(epoch, "/rescued");
}

// Bytes that the log holds were never flushed anywhere else, so the drives may have lost them.
bool can_read_logged_bytes(const OpenVersion& open) {
  const auto is_sound = [](const std::vector<PartPtr>& parts) {
    std::string bytes(
        parts.size() == 1 && may_be_unflushed(parts[0]->size_bytes()) ? parts[0]->size_bytes() : 0,
        '\0');
    return bytes.empty() || parts[0]->read(0, bytes);
  };
  if (!open.version.patch) return is_sound(open.parts);
  return std::ranges::all_of(open.layers, [&](const auto& layer) {
    const auto is_there = [&](const ContentId& base) {
      return std::ranges::any_of(
          open.layers, [&](const auto& other) { return content_of(other->version) == base; });
    };
    const auto& patch = layer->version.patch;
    return patch ? is_sound(layer->patch_parts) && std::ranges::all_of(patch->bases, is_there)
                 : is_sound(layer->parts);
  });
}

MirroredLogOptions set_aside_log(uint64_t epoch, std::string_view name, Sequence floor) {
  return {.directory = concat(paths::set_aside(epoch, paths::kLogs), '/', epoch, '/', name),
          .floor = floor};
}

}  // namespace

DriveSet& SetAsideLogs::home_of(uint64_t epoch) {
  const auto has_log = [path = set_aside_log(epoch, "commit", 0).directory](Drive& drive, int) {
    return drive.stat(path, Drive::Wait::kAllowed);
  };
  std::vector<Roster*> sets = pools_.sets();
  sets.insert(sets.begin(), &pools_.log_set());
  for (size_t i = 0; i < sets.size() && !pools_.is_one_set(); ++i) {
    DriveSet& drives = sets[i]->drives();
    if (!drives.gather<FileStatus>(drives.reachable(), has_log).succeeded.empty()) return drives;
  }
  return pools_.log_set().drives();
}

Result<void> SetAsideLogs::check_all_rescued() {
  for (uint64_t epoch = 1; epoch < pools_.start_state().epoch; ++epoch) {
    if (!XLFS_TRY(last_state_of(epoch))) continue;
    return Error(ErrorCode::kBusy, "changes from before MinIO ran are still only in ",
                 paths::kSetAside, "; see `xlfs status`");
  }
  return {};
}

Result<std::optional<DriveState>> SetAsideLogs::last_state_of(uint64_t epoch) {
  DriveSet& drives = home_of(epoch);
  const auto is_rescued = [epoch](Drive& drive, int) {
    return drive.stat(rescued_mark_of(epoch), Drive::Wait::kAllowed);
  };
  if (!drives.gather<FileStatus>(drives.reachable(), is_rescued).succeeded.empty())
    return std::nullopt;
  const auto found = drives.gather<DriveState>(drives.reachable(), [epoch](Drive& drive, int) {
    return DriveState::read_last_of(drive, epoch);
  });
  std::optional<DriveState> last;
  for (const int position : found.succeeded) {
    const DriveState& state = *found.values[position];
    if (state.deployment == pools_.deployment() && (!last || state.applied > last->applied))
      last = state;
  }
  for (const auto& [position, error] : found.failures) {
    if (!last && !is_absent(error)) return error;
  }
  return last;
}

Result<std::optional<SetAsideChanges>> SetAsideLogs::oldest() {
  for (uint64_t epoch = 1; epoch < pools_.start_state().epoch; ++epoch) {
    const std::optional<DriveState> last = XLFS_TRY(last_state_of(epoch));
    if (!last) continue;
    SetAsideChanges changes{.epoch = epoch, .journal_mark = last->journal_mark};
    changes.patched_paths = UsageLedger::patched_paths(
        home_of(epoch), set_aside_log(epoch, "usage", 0).directory, BatchId{last->applied});
    XLFS_TRY(read_commits(*last, changes));
    changes.journal = XLFS_TRY(
        MirroredLog::open_to_read(home_of(epoch), set_aside_log(epoch, "journal", 0), logger_));
    changes.open_part = [this, epoch](std::string_view reference) {
      return parts_.recover(reference, true, paths::set_aside(epoch, paths::kStaged));
    };
    return changes;
  }
  return std::nullopt;
}

Result<void> SetAsideLogs::read_commits(const DriveState& last, SetAsideChanges& changes) {
  const auto log = XLFS_TRY(MirroredLog::open_to_read(
      home_of(last.epoch), set_aside_log(last.epoch, "commit", last.applied), logger_));
  std::map<std::string, std::shared_ptr<KeyChange>> latest;
  // By data directory. A later record may name bytes that only an earlier one holds.
  std::map<Uuid, SharedBytes> logged;
  XLFS_TRY(log->read(last.applied + 1, [&](Sequence, std::string_view bytes) -> Result<void> {
    const CommitRecord record = XLFS_TRY(CommitRecord::decode(bytes));
    if (record.journal_mark != 0) changes.journal_mark = record.journal_mark;
    for (const RemovedBucket& bucket : record.removed_buckets) {
      std::erase_if(latest,
                    [&](const auto& key) { return key.first.starts_with(bucket.name + '/'); });
    }
    for (const auto& key : record.keys) {
      latest[key->path] = key;
      if (key->unfolded_bytes > 0) changes.patched_paths.insert(key->path);
      for (const StoredVersion& version : key->versions) {
        if (key->payloads.contains(version.id))
          logged[version.data_directory] = key->payloads.at(version.id);
      }
    }
    return {};
  }));
  for (const auto& [path, key] : latest) {
    if (auto lost = XLFS_TRY(open_if_lost(*key, logged, last.epoch)))
      changes.versions.push_back(std::move(lost));
  }
  return {};
}

MetaCopies SetAsideLogs::read_staged_meta(SetId set, const std::string& path) {
  DriveSet& drives = pools_.drives(set);
  auto found =
      drives.gather<XlMeta>(drives.reachable(), [path](Drive& drive, int) -> Result<XlMeta> {
        return XlMeta::parse(XLFS_TRY(read_file(drive, path)));
      });
  MetaCopies copies(drives.size());
  for (const int position : found.succeeded) {
    copies[position] = {MetaCopy::State::kValid, std::move(*found.values[position])};
  }
  return copies;
}

Result<std::shared_ptr<const OpenVersion>> SetAsideLogs::open_if_lost(
    KeyChange change, const std::map<Uuid, SharedBytes>& logged, uint64_t epoch) {
  const auto [bucket_name, key] = split_object_path(change.path);
  if (bucket_name == keys::kSystemBucket || key.starts_with(keys::kRecordPrefix) ||
      key.ends_with('/') || !pools_.has(change.set))
    return nullptr;
  const std::string pending = paths::set_aside(epoch, paths::kPending);
  std::vector<StoredVersion>& versions = change.versions;
  // A staged xl.meta that is no longer there was flushed and moved into place.
  const MetaCopies staged =
      change.staged_meta
          ? read_staged_meta(change.set, paths::join(pending, change.staged_meta->str()))
          : MetaCopies();
  for (const MetaCopy& copy : staged) {
    if (copy.is_valid() && versions.empty()) versions = XLFS_TRY(copy.meta.versions());
  }
  const auto newest = std::ranges::find_if(versions, is_visible);
  if (newest == versions.end() || !newest->has_data()) return nullptr;

  for (const StoredVersion& version : versions) {
    if (const auto bytes = logged.find(version.data_directory);
        bytes != logged.end() && version.has_data())
      change.payloads[version.id] = bytes->second;
  }
  if (auto bytes = newest->is_inline() ? decode_inline_data(*newest, staged) : std::nullopt) {
    change.payloads[newest->id] = std::make_shared<const std::string>(std::move(*bytes));
  }
  const Bucket bucket{{{bucket_name}}};
  const auto present = opener_.open(bucket, key, newest->id);
  if (present && (*present)->version.stamp == newest->stamp &&
      (change.payloads.empty() || can_read_logged_bytes(**present)))
    return nullptr;
  return opener_.open_logged(bucket, change, *newest, pending);
}

Result<void> SetAsideLogs::note_rescued(uint64_t epoch) {
  const auto write = [epoch](Drive& drive, int) {
    return write_twin_file(drive, rescued_mark_of(epoch), "RESC", "");
  };
  for (Roster* set : pools_.sets()) {
    DriveSet& drives = set->drives();
    XLFS_TRY(drives.check_write_quorum(drives.run(drives.online(), write).succeeded));
  }
  return {};
}

}  // namespace xlfs
