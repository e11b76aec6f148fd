#include "engine/commit/applier.h"

#include "engine/commit/borrowed_payloads.h"
#include "engine/drive/ballast.h"
#include "engine/drive/drive_paths.h"
#include "engine/drive/file_operations.h"
#include "engine/erasure/reed_solomon.h"
#include "engine/roster/election.h"

namespace xlfs {
namespace {

Result<bool> exists(Drive& drive, const std::string& path) {
  const auto status = drive.stat(path, Drive::Wait::kAllowed);
  if (!status && !is_absent(status.error())) return status.error();
  return status.ok();
}

class Applier {
 public:
  Applier(Drive& drive, SetId set, int position, const CommitRecord& record, const RedoIndex* redo)
      : drive_(drive), set_(set), position_(position), record_(record), redo_(redo) {}

  Result<bool> run() {
    for (const RemovedBucket& bucket : record_.removed_buckets) {
      XLFS_TRY(using_ballast(drive_, [&] { return remove_bucket(bucket); }));
    }
    for (const std::string& bucket : record_.made_buckets) {
      if (is_removed_later(bucket)) continue;
      XLFS_TRY(using_ballast(drive_, [&] { return make_directories(drive_, bucket); }));
    }
    for (const auto& key : record_.keys) {
      XLFS_TRY(report_progress());
      if (!key->touches(set_) ||
          is_removed_later(std::string_view(key->path).substr(0, key->path.find('/'))))
        continue;
      XLFS_TRY(using_ballast(
          drive_, [&] { return key->set == set_ ? change_key(*key) : remove_moved_key(*key); }));
    }
    return whole_;
  }

 private:
  bool is_removed_later(std::string_view bucket) const {
    return redo_ != nullptr && redo_->is_removed_later(bucket, record_.batch.id);
  }

  bool is_last_change(const KeyChange& key) const {
    return redo_ == nullptr || redo_->is_last_change(set_, key.path, record_.batch.id);
  }

  bool is_prepared() const {
    const auto prepared = record_.prepared.find(set_);
    return prepared != record_.prepared.end() && prepared->second.has(position_);
  }

  bool is_retired(const Uuid& directory) const {
    return redo_ != nullptr && redo_->is_retired(directory);
  }

  // The entry in the trash shows that the removal was done, so a redo spares a later bucket of the
  // same name.
  Result<void> remove_bucket(const RemovedBucket& bucket) {
    const std::string trash = paths::join(paths::kTrash, bucket.trash.str());
    if (XLFS_TRY(exists(drive_, trash))) return {};
    XLFS_TRY(allow_absent(move_to(drive_, bucket.name, trash)));
    XLFS_TRY(make_directories(drive_, trash));
    return drive_.sync(paths::kTrash);
  }

  Result<void> change_key(const KeyChange& key) {
    for (const Uuid& directory : key.installed) XLFS_TRY(install(key, directory));
    for (const StoredVersion& version : key.versions) XLFS_TRY(write_logged_part(key, version));
    if (is_last_change(key)) XLFS_TRY(write_meta(key));
    for (const Uuid& directory : key.retired) XLFS_TRY(retire(key, directory));
    return key.is_removal() ? prune_directories(drive_, key.path) : Result<void>();
  }

  Result<void> remove_moved_key(const KeyChange& key) {
    if (is_last_change(key))
      XLFS_TRY(allow_absent(drive_.remove_file(paths::join(key.path, paths::kXlMeta))));
    for (const Uuid& directory : key.retired) XLFS_TRY(retire(key, directory));
    return prune_directories(drive_, key.path);
  }

  Result<void> install(const KeyChange& key, const Uuid& directory) {
    if (is_retired(directory)) return {};
    const std::string target = paths::join(key.path, directory.str());
    if (is_prepared()) {
      Result<void> moved = move_to(drive_, paths::join(paths::kPending, directory.str()), target);
      if (!moved.is(ErrorCode::kNotFound)) return moved;
    }
    if (!XLFS_TRY(exists(drive_, target))) whole_ = false;
    return {};
  }

  Result<void> write_logged_part(const KeyChange& key, const StoredVersion& version) {
    const auto bytes = key.payloads.find(version.id);
    if (bytes == key.payloads.end() || !version.has_part_files() || version.parts.size() != 1 ||
        is_retired(version.data_directory)) {
      return {};
    }
    const std::string directory = paths::join(key.path, version.data_directory.str());
    const std::string path = paths::join(directory, part_file_name(version.parts[0].number));
    const std::string file = encode_shard_file(version.layout, position_, *bytes->second);
    // By now a later version may share the file, and rely on its having been flushed.
    if (redo_ != nullptr) return replace_file(drive_, path, file, Flush::kNo);
    XLFS_TRY(make_directories(drive_, directory));
    return write_file(drive_, path, file);
  }

  Result<void> write_meta(const KeyChange& key) {
    const std::string path = paths::join(key.path, paths::kXlMeta);
    if (key.staged_meta) return install_meta(key, path);
    if (key.is_removal()) return allow_absent(drive_.remove_file(path));
    // The record that had the bytes is gone, which can only be so for a drive that is far behind.
    if (lacks_payload(key)) whole_ = false;
    // A file that is overwritten before its first flush goes to the disk only once.
    if (key.is_unflushed) {
      Result<void> written = overwrite(path, key.file_for(position_));
      if (written || !is_absent(written.error())) return written;
    }
    // Replacing in one step leaves older versions whole for a MinIO that starts after a crash.
    if (!key.is_new) return replace_file(drive_, path, key.file_for(position_), Flush::kNo);
    XLFS_TRY(make_directories(drive_, key.path));
    return write_file(drive_, path, key.file_for(position_));
  }

  Result<void> overwrite(const std::string& path, std::string_view bytes) {
    const auto file = XLFS_TRY(drive_.open(path, Drive::Open::kExisting));
    XLFS_TRY(file->write(0, {&bytes, 1}));
    return file->truncate(bytes.size());
  }

  Result<void> install_meta(const KeyChange& key, const std::string& path) {
    if (is_prepared()) {
      Result<void> moved =
          move_to(drive_, paths::join(paths::kPending, key.staged_meta->str()), path);
      if (!moved.is(ErrorCode::kNotFound)) return moved;
    }
    const MetaCopy copy = XLFS_TRY(
        MetaCopy::read(drive_, key.path, MetaCopy::Extent::kEntries, Drive::Wait::kAllowed));
    if (!copy.is_valid() || copy.meta.fingerprint() != key.fingerprint) whole_ = false;
    return {};
  }

  Result<void> retire(const KeyChange& key, const Uuid& directory) {
    const std::string path = paths::join(key.path, directory.str());
    const Result<void> moved = move_to(drive_, path, trash_path(key.path, directory));
    if (moved.is(ErrorCode::kNotEmpty, ErrorCode::kExists)) return remove_tree(drive_, path);
    return allow_absent(moved);
  }

  Drive& drive_;
  const SetId set_;
  const int position_;
  const CommitRecord& record_;
  const RedoIndex* const redo_;
  bool whole_ = true;
};

}  // namespace

void RedoIndex::add(const CommitRecord& record) {
  for (const RemovedBucket& bucket : record.removed_buckets) {
    last_removals_[bucket.name] = record.batch.id;
  }
  for (const auto& key : record.keys) {
    last_changes_[key->set][key->path] = record.batch.id;
    for (const SetId set : key->left_sets) last_changes_[set][key->path] = record.batch.id;
    retired_.insert(key->retired.begin(), key->retired.end());
  }
}

bool RedoIndex::is_removed_later(std::string_view bucket, BatchId batch) const {
  const auto found = last_removals_.find(bucket);
  return found != last_removals_.end() && found->second > batch;
}

bool RedoIndex::is_last_change(SetId set, const std::string& path, BatchId batch) const {
  return last_changes_.at(set).at(path) == batch;
}

Result<bool> apply_record(Drive& drive, SetId set, int position, const CommitRecord& record,
                          const RedoIndex* redo) {
  return Applier(drive, set, position, record, redo).run();
}

}  // namespace xlfs
