#include "fusefs/history/tree_copy.h"

#include "engine/past/shadows.h"
#include "fusefs/history/restore_batch.h"
#include "fusefs/history/tree_state.h"
#include "fusefs/mapping/inode_number.h"
#include "fusefs/mapping/store_path.h"

namespace xlfs {
namespace {

constexpr size_t kCopiesPerBatch = 128;

class TreeCopy {
 public:
  TreeCopy(SiteStore& store, Fence& fence, const Clock& clock, const HistoryView& view,
           std::string target, const RestoreOptions& options)
      : store_(store),
        fence_(fence),
        clock_(clock),
        state_(store, view),
        target_(std::move(target)),
        options_(options) {}

  Result<RestoreReport> run(const std::string& place) {
    const PlacePaths paths = paths_of_place(place);
    const std::string& file = paths.file;
    const std::string& directory = paths.directory;
    const auto top =
        file.empty() ? std::optional(TreeState::Entry()) : XLFS_TRY(state_.find(directory));
    if (top) {
      // A directory that is there already keeps its own attributes.
      if (!XLFS_TRY(TreeState(store_, {}).find(target_))) XLFS_TRY(add(directory, target_, *top));
      XLFS_TRY(state_.walk(
          directory,
          [&](const std::string& path, const Result<TreeState::Entry>& entry) -> Result<void> {
            if (entry) return add(path, target_ + path.substr(directory.size()), *entry);
            if (entry.is(ErrorCode::kStale)) return entry.error();
            report_.note_unknown(path);
            return {};
          }));
    } else if (const auto entry =
                   file.find('/') == file.npos ? std::nullopt : XLFS_TRY(state_.find(file))) {
      XLFS_TRY(add(file, concat(target_, last_segment_of(file)), *entry));
    } else {
      return Error(ErrorCode::kNotFound, file, " did not exist at ", state_.view()->name());
    }
    XLFS_TRY(commit());
    return std::move(report_);
  }

 private:
  struct Copy {
    std::string source;
    std::string path;
    ObjectVersion version;
  };

  Result<void> add(const std::string& source, const std::string& path,
                   const TreeState::Entry& entry) {
    if (entry.version) waiting_.push_back({source, path, *entry.version});
    return waiting_.size() < kCopiesPerBatch ? Result<void>() : commit();
  }

  // The names of a hard-linked file get the same number, in every run.
  InodeNumber inode_for(const Copy& copy) const {
    return inode_of(concat(target_, '@', state_.view()->name(), '@',
                           static_cast<uint64_t>(inode_of(copy.source, &copy.version))),
                    nullptr);
  }

  Result<void> commit() {
    std::vector<KeyScope> scopes;
    for (const Copy& copy : waiting_) scopes.push_back({bucket_, std::string(key_of(copy.path))});
    const auto lease = options_.dry_run ? nullptr : XLFS_TRY(fence_.lease(std::move(scopes)));
    Batch batch;
    std::set<InodeNumber> linked;
    for (const Copy& copy : std::exchange(waiting_, {})) {
      const std::string key(key_of(copy.path));
      const std::string source_bucket(bucket_of(copy.source));
      const InodeNumber inode = inode_for(copy);
      const std::string record = link_record_key(inode_of(copy.source, &copy.version));
      if (!key.ends_with('/') &&
          !XLFS_TRY(versions_with_shadows(store_, source_bucket, record)).empty())
        links_[inode].insert(key);
      const auto there = store_.stat(bucket_, key);
      if (!there && !there.is(ErrorCode::kNotFound)) return there.error();
      if (there && !there->delete_marker) {
        if (key.ends_with('/') || inode_of(copy.path, &*there) == inode) continue;
        return Error(ErrorCode::kExists, copy.path,
                     " exists; restore into an empty or new directory");
      }
      ++(key.ends_with('/') ? report_.directories_changed : report_.files_restored);
      if (options_.on_change) options_.on_change(copy.path, false);
      if (options_.dry_run) continue;
      PutVersion put =
          XLFS_TRY(version_like(store_, source_bucket, std::string(object_key_of(copy.source)),
                                copy.version, clock_.now()));
      put.bucket = bucket_;
      put.key = key;
      set_value(put.system, keys::kInode, concat(static_cast<uint64_t>(inode)));
      if (links_.contains(inode) && links_[inode].size() > 1) {
        linked.insert(inode);
        set_value(put.system, keys::kExtraName, "1");
      }
      batch.operations.emplace_back(std::move(put));
    }
    for (const InodeNumber inode : linked) {
      const LinkRecord record{FileTime::of(clock_.now()),
                              {links_[inode].begin(), links_[inode].end()}};
      batch.operations.emplace_back(
          link_record_version(store_, bucket_, inode, record, clock_.now()));
    }
    if (!batch.operations.empty()) XLFS_TRY(store_.commit(std::move(batch)));
    return options_.progress ? options_.progress(report_) : Result<void>();
  }

  SiteStore& store_;
  Fence& fence_;
  const Clock& clock_;
  const TreeState state_;
  const std::string target_;
  const std::string bucket_{bucket_of(target_)};
  const RestoreOptions& options_;
  std::vector<Copy> waiting_;
  // The keys so far of each file that may have several.
  std::map<InodeNumber, std::set<std::string>> links_;
  RestoreReport report_;
};

}  // namespace

Result<RestoreReport> copy_past_tree(SiteStore& store, Fence& fence, const Clock& clock,
                                     const std::string& place, const HistoryView& view,
                                     const std::string& target, const RestoreOptions& options) {
  const auto bucket = store.bucket(bucket_of(target));
  if (target.empty() || !bucket || bucket->is_removed)
    return Error(ErrorCode::kNoSuchBucket,
                 "the directory to restore into must be in a bucket that exists");
  return TreeCopy(store, fence, clock, view, target, options).run(place);
}

}  // namespace xlfs
