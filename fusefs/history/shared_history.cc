#include "fusefs/history/shared_history.h"

#include "engine/base/digest.h"
#include "fusefs/history/restore_batch.h"
#include "fusefs/mapping/inode_number.h"
#include "fusefs/mapping/store_path.h"

namespace xlfs {
namespace {

constexpr size_t kStepsPerBatch = 128;

// A shared store's tree as it was at a time, or as it is now.
class SharedTree final : public TreeReader {
 public:
  SharedTree(SharedStore& store, std::string_view root, std::optional<Timestamp> at)
      : store_(store), root_(root), at_(at) {}

 private:
  Result<std::vector<std::string>> segments(const std::string& directory) const override {
    if (directory.empty()) {
      std::vector<std::string> names;
      for (BucketInfo& info : XLFS_TRY(store_.buckets())) names.push_back(std::move(info.name));
      return names;
    }
    const std::string_view bucket = bucket_of(directory);
    return segments_among(XLFS_TRY(at_ ? store_.past()->child_names(bucket, key_of(directory), *at_)
                                       : store_.child_names(bucket, key_of(directory))));
  }

  Result<Child> child(const std::string& directory, std::string_view segment) const override {
    const std::string path = child_path(directory, segment, true);
    const std::string_view bucket = bucket_of(path);
    if (key_of(path) == keys::kRecordPrefix) return Child();
    if (directory.empty() || path == root_) return top(bucket, key_of(path));
    Child found = XLFS_TRY(at_ ? store_.past()->child(bucket, key_of(directory), segment, *at_)
                               : store_.child(bucket, key_of(directory), segment));
    // Only the ETag tells whether two objects have the same bytes.
    if (found.object) {
      const std::string digest = md5(value_of(found.object->user, keys::kEtag));
      found.object->content = {*Uuid::from_bytes(digest)};
    }
    return found;
  }

  // A bucket, or the root of the mount, above which the account may see nothing.
  Result<Child> top(std::string_view bucket, std::string_view prefix) const {
    if (at_) {
      auto then = XLFS_TRY(store_.past()->own_marker(bucket, prefix, *at_));
      return Child{{}, true, std::move(then)};
    }
    const std::string_view marker = prefix.empty() ? keys::kBucketMarker : prefix;
    Child found = XLFS_TRY(store_.child(bucket, directory_above(marker), last_segment_of(marker)));
    return Child{{}, true, std::move(found.marker)};
  }

  SharedStore& store_;
  const std::string_view root_;
  const std::optional<Timestamp> at_;
};

// Passes on an outage. Any other failure leaves the path as it is, and is reported.
Result<bool> is_known(const std::string& path, const TreeReader::Found& found,
                      RestoreReport& report) {
  if (found) return true;
  if (is_outage(found.error())) return found.error();
  report.note_unknown(path);
  return false;
}

// The same in every run, so that a copy which is run again knows its own files.
InodeNumber inode_for(std::string_view path, const ObjectVersion& then) {
  return inode_of(concat(path, '@', then.id.bytes(), value_of(then.user, keys::kEtag)), nullptr);
}

std::optional<ObjectVersion> version_in(const std::optional<TreeReader::Entry>& entry) {
  return entry ? entry->version : std::nullopt;
}

}  // namespace

Result<std::vector<ObjectVersion>> SharedHistory::versions(const KeyScope& place) {
  if (place.bucket.empty())
    return Error(ErrorCode::kIsDirectory, "the root has no versions; name a file in a bucket");
  const std::string key = place.key.empty() ? std::string(keys::kBucketMarker) : place.key;
  XLFS_TRY(volume_.fence().settle({place.bucket, key}));
  auto found = XLFS_TRY(store_.past()->versions(place.bucket, key));
  if (found.empty() && !key.ends_with('/'))
    found = XLFS_TRY(store_.past()->versions(place.bucket, key + '/'));
  if (!found.empty()) return found;
  return Error(ErrorCode::kNotFound, "no version of ", place.bucket, '/', place.key, " is stored");
}

Result<RestoreReport> SharedHistory::restore_version(const KeyScope& file,
                                                     std::string_view version_name) {
  if (file.is_prefix || file.bucket.empty())
    return Error(ErrorCode::kIsDirectory, "a directory is restored to a time; use --at TIME");
  XLFS_TRY(store_.past()->check_versioned(file.bucket));
  const std::string path = concat(file.bucket, '/', file.key);
  const std::vector<ObjectVersion> all = XLFS_TRY(versions(file));
  const auto wanted = std::ranges::find(all, version_name, [](const ObjectVersion& version) {
    return value_of(version.system, kVersionName);
  });
  if (wanted == all.end())
    return Error(ErrorCode::kNoSuchVersion, path, " has no such version; see `xlfs versions`");
  RestoreReport report;
  if (wanted == all.begin() || (wanted->delete_marker && all[0].delete_marker)) return report;
  XLFS_TRY(store_.refresh(file.bucket, file.key));
  const auto present = XLFS_TRY(SharedTree(store_, root_, {}).find(path));
  Step step{path, path, {}, version_in(present)};
  if (!wanted->delete_marker) step.then = {*wanted};
  XLFS_TRY(take({&step, 1}, {}, report));
  return report;
}

// Deletions come first and from the bottom up, so that a name can change its kind.
Result<std::vector<SharedHistory::Step>> SharedHistory::plan_restore(
    const std::string& place, Timestamp at, RestoreReport& report,
    const std::function<Result<void>()>& go_on) {
  const SharedTree past(store_, root_, at);
  const SharedTree present(store_, root_, {});
  std::vector<Step> steps;
  std::vector<Step> puts;
  bool has_found = false;
  for (const std::string& path : XLFS_TRY(paths_in_either(past, present, place, go_on))) {
    XLFS_TRY(go_on());
    const TreeReader::Found then = past.find(path);
    const TreeReader::Found now = present.find(path);
    if (!XLFS_TRY(is_known(path, then ? now : then, report))) continue;
    has_found = has_found || *then || *now;
    if (*then && *now) {
      const Difference difference = compare_entries(path, **then, **now);
      if (!difference.has_new_bytes && !difference.has_new_attributes) continue;
    }
    // A directory without a marker comes and goes with its entries.
    if (!version_in(*then) && (*then || !version_in(*now))) continue;
    (*then ? puts : steps).push_back({path, path, *then, version_in(*now)});
  }
  if (!has_found && report.files_unknown == 0)
    return Error(ErrorCode::kNotFound, "no version of ", place, " is stored");
  std::ranges::reverse(steps);
  std::ranges::move(puts, std::back_inserter(steps));
  return steps;
}

Result<std::vector<SharedHistory::Step>> SharedHistory::plan_copy(
    const std::string& place, Timestamp at, const std::string& target, RestoreReport& report,
    const std::function<Result<void>()>& go_on) {
  const SharedTree past(store_, root_, at);
  const SharedTree present(store_, root_, {});
  const std::string directory = paths_of_place(place).directory;
  std::vector<Step> steps;
  bool has_found = false;
  for (const std::string& source : XLFS_TRY(paths_in_either(past, past, place, go_on))) {
    XLFS_TRY(go_on());
    const TreeReader::Found then = past.find(source);
    if (!XLFS_TRY(is_known(source, then, report)) || !*then) continue;
    has_found = true;
    const std::string path = source.starts_with(directory)
                                 ? target + source.substr(directory.size())
                                 : concat(target, last_segment_of(source));
    const std::optional<TreeReader::Entry> there = XLFS_TRY(present.find(path));
    if (there && !path.ends_with('/') &&
        inode_of(path, there->get()) != inode_for(path, *(*then)->version))
      return Error(ErrorCode::kExists, path, " exists; restore into an empty or new directory");
    if (!there && (*then)->version) steps.push_back({path, source, *then});
  }
  if (!has_found && report.files_unknown == 0)
    return Error(ErrorCode::kNotFound, place, " did not exist at that time");
  return steps;
}

Result<RestoreReport> SharedHistory::restore_tree(const std::string& place, Timestamp at,
                                                  const std::optional<std::string>& target,
                                                  const RestoreOptions& options) {
  RestoreReport report;
  const auto go_on = [&] { return options.progress ? options.progress(report) : Result<void>(); };
  if (!place.empty()) XLFS_TRY(store_.past()->check_versioned(bucket_of(place)));
  const std::vector<Step> steps = XLFS_TRY(target ? plan_copy(place, at, *target, report, go_on)
                                                  : plan_restore(place, at, report, go_on));
  for (std::span<const Step> rest(steps); !rest.empty();) {
    size_t count = 1;
    while (count < std::min(rest.size(), kStepsPerBatch) &&
           rest[count].then.has_value() == rest[0].then.has_value())
      ++count;
    XLFS_TRY(take(rest.first(count), options, report));
    XLFS_TRY(go_on());
    rest = rest.subspan(count);
  }
  return report;
}

Result<Operation> SharedHistory::operation_for(const Step& step) {
  const std::string bucket(bucket_of(step.path));
  const std::string key(object_key_of(step.path));
  const bool is_file = !key.ends_with('/');
  Metadata conditions;
  if (is_file)
    set_value(conditions, kExpectedEtag, step.now ? value_of(step.now->user, keys::kEtag) : "");
  if (!step.then) return Operation(DeleteKey{bucket, key, clock_.now(), std::move(conditions)});

  ObjectVersion then = *step.then->version;
  std::shared_ptr<const OpenVersion> bytes;
  if (is_file) {
    bytes = XLFS_TRY(store_.past()->open(bucket_of(step.source), key_of(step.source), then.id));
    then = bytes->version;
  }
  PutVersion put = version_with_metadata_of(bucket, key, then, clock_.now());
  put.same_bytes_as = std::move(bytes);
  put.system.merge(conditions);
  // A file's old number may belong to a renamed file by now, and a site would link the two.
  const InodeNumber inode =
      !is_file && step.now ? inode_of(step.path, &*step.now) : inode_for(step.path, then);
  set_value(put.system, keys::kInode, concat(static_cast<uint64_t>(inode)));
  set_value(put.system, keys::kBatch, concat(random_u64()));
  return Operation(std::move(put));
}

Result<void> SharedHistory::take(std::span<const Step> steps, const RestoreOptions& options,
                                 RestoreReport& report) {
  std::vector<KeyScope> scopes;
  for (const Step& step : steps) {
    scopes.push_back({std::string(bucket_of(step.path)), std::string(object_key_of(step.path))});
    ++(step.path.ends_with('/') ? report.directories_changed
       : step.then              ? report.files_restored
                                : report.files_deleted);
    if (options.on_change) options.on_change(step.path, !step.then);
  }
  if (options.dry_run) return {};
  const auto lease = XLFS_TRY(volume_.fence().lease(scopes));
  Batch batch;
  for (const Step& step : steps) batch.operations.push_back(XLFS_TRY(operation_for(step)));
  const Result<CommittedBatch> done = store_.commit(std::move(batch));
  // Any part of a batch that has failed may have been stored too.
  CommittedBatch shown;
  for (const KeyScope& scope : scopes)
    shown.changes.push_back({Change::Kind::kVersionRemoved, scope.bucket, scope.key});
  volume_.repeat_changes(std::vector{std::move(shown)});
  if (done.is(ErrorCode::kPreconditionFailed))
    return Error(ErrorCode::kBusy, done.error().message, " during the restore; run it again");
  if (!done) return done.error();
  return {};
}

Result<void> SharedHistory::diff(const std::string& place, Timestamp from,
                                 std::optional<Timestamp> to, const TreeDiff::Visitor& visit,
                                 const std::function<Result<void>()>& go_on) {
  if (!place.empty()) XLFS_TRY(store_.past()->check_versioned(bucket_of(place)));
  const SharedTree before(store_, root_, from);
  const SharedTree after(store_, root_, to);
  return compare_paths(before, after, XLFS_TRY(paths_in_either(before, after, place, go_on)), visit,
                       go_on);
}

}  // namespace xlfs
