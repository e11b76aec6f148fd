#pragma once

#include <functional>

#include "engine/api/fence.h"
#include "engine/api/site_store.h"
#include "fusefs/cache/inode_index.h"
#include "fusefs/tree/history_view.h"

namespace xlfs {

struct RestoreReport {
  static constexpr size_t kMaxListed = 1000;

  uint64_t files_restored = 0;
  uint64_t files_deleted = 0;
  uint64_t directories_changed = 0;
  // Files that were left as they are because their past state is not known, and directories that
  // may lack files for that reason.
  uint64_t files_unknown = 0;
  // Those of them that were open for writing then, and whose checkpoint is not kept.
  uint64_t files_thinned = 0;
  // "BUCKET/KEY" of the first kMaxListed unknown files.
  std::vector<std::string> unknown;

  void note_unknown(std::string path) {
    if (++files_unknown <= kMaxListed) unknown.push_back(std::move(path));
  }
};

struct RestoreOptions {
  // Counts, and changes nothing.
  bool dry_run = false;
  // May be empty. It is called between batches, and its error ends the restore.
  std::function<Result<void>(const RestoreReport&)> progress;
  // May be empty. It is told the store path of each file and directory that is put back or deleted.
  std::function<void(const std::string& path, bool is_deleted)> on_change;
};

// Lists and restores the old versions of files. Thread-safe.
//
// A restore only adds versions and delete markers, so it can itself be undone, and one that was
// interrupted can be run again. It refuses a bucket that is not versioned. A tree is restored in
// two passes: the first deletes what did not exist then, and the second puts back what did. Each
// batch leases its keys from the mount. A file whose past state is not known is left as it is, and
// reported. Scopes are what Volume::locate gives.
class History {
 public:
  // The references must outlive this object.
  History(SiteStore& store, Fence& fence, InodeIndex& inodes, const Clock& clock)
      : store_(store), fence_(fence), inodes_(inodes), clock_(clock) {}

  // The versions of a name and of its shadows, newest first. Fails with kNotFound if there are
  // none.
  Result<std::vector<ObjectVersion>> versions(const KeyScope& place);

  // Makes a file's old version its current one again. For a delete marker, that deletes it. `may`
  // may be empty, and is asked while the mount cannot change the file.
  using Permission =
      std::function<Result<void>(const ObjectVersion& then, const ObjectVersion& now)>;
  Result<RestoreReport> restore_version(const KeyScope& file, const VersionId& id,
                                        const Permission& may = {});
  // Makes everything at and below `place` what it is in `view`.
  Result<RestoreReport> restore_tree(const KeyScope& place, const HistoryView& view,
                                     const RestoreOptions& options);

  // The view in which to restore `place` to the time of `asked`. That is `asked` itself, unless a
  // file was open then and the history keeps only whole seconds, minutes or hours of it. It is then
  // the last such moment before, which `view_at` gives.
  using ViewAt = std::function<Result<HistoryView>(Timestamp)>;
  Result<HistoryView> kept_view(const KeyScope& place, const HistoryView& asked,
                                const ViewAt& view_at, const RestoreOptions& options);

  // The keys that hold the past of `place`, which may have been a file and a directory in turn.
  Result<std::vector<KeyScope>> scopes_of(const KeyScope& place);

 private:
  enum class Pass { kDelete, kPutBack };
  struct Job;

  Result<void> check_versioned(const std::string& bucket);
  // Brings back a bucket that has been removed since the view.
  Result<void> revive_bucket(const std::string& bucket, const HistoryView& view);
  Result<void> note_gaps(Job& job, const KeyScope& scope);
  // `shadow` is the prefix of the keys to go through, or "" for the real ones.
  Result<void> run_pass(Job& job, Pass pass, const KeyScope& scope, std::string_view shadow);
  // The current version, or a delete marker if the key has no version that can be read.
  Result<ObjectVersion> current_of(const std::string& bucket, const std::string& key);
  Result<void> restore_keys(Job& job, Pass pass, const std::string& bucket,
                            const std::vector<std::string>& keys);

  SiteStore& store_;
  Fence& fence_;
  InodeIndex& inodes_;
  const Clock& clock_;
};

}  // namespace xlfs
