#include "fusefs/history/history.h"

#include <algorithm>

#include "engine/base/text.h"
#include "engine/metadata_keys.h"
#include "fusefs/history/restore_batch.h"
#include "fusefs/posix/store_path.h"

namespace xlfs {
namespace {

// A batch's keys are leased together, so this also bounds how long the mount waits for one.
constexpr size_t kKeysPerBatch = 128;

bool is_live(const ObjectVersion* version) {
  return version != nullptr && !version->delete_marker;
}

// Whether there was something before the oldest version, which has since been dropped. A null
// version replaced whatever was there without a trace.
bool has_lost_its_start(const std::vector<ObjectVersion>& versions) {
  const ObjectVersion& oldest = versions.back();
  return oldest.delete_marker || oldest.id.is_nil() || oldest.system.contains(keys::kParent) ||
         oldest.system.contains(keys::kReplaces);
}

}  // namespace

struct History::Job {
  const Past& past;
  std::vector<KeyScope> scopes;
  const RestoreOptions& options;
  RestoreReport report;
  bool found_a_key = false;
};

Result<std::vector<ObjectVersion>> History::versions(const KeyScope& place) {
  if (place.bucket.empty()) {
    return Error{ErrorCode::kIsDirectory, "the root has no versions; name a file in a bucket"};
  }
  const std::string key = place.key.empty() ? std::string(keys::kBucketMarker) : place.key;
  XLFS_TRY(fence_.settle({place.bucket, key}));
  auto found = XLFS_TRY(store_.versions(place.bucket, key));
  if (found.empty() && !key.ends_with('/')) {
    found = XLFS_TRY(store_.versions(place.bucket, key + '/'));
  }
  if (found.empty()) {
    return Error{ErrorCode::kNotFound,
                 concat("no version of ", place.bucket, '/', place.key, " is stored")};
  }
  return found;
}

Result<void> History::check_versioned(const std::string& bucket) {
  if (XLFS_TRY(store_.bucket(bucket)).versioning == Versioning::kEnabled) return {};
  return Error{ErrorCode::kPreconditionFailed,
               concat("bucket ", bucket,
                      " is not versioned, so a restore would destroy what is there now; mount with "
                      "history=AGE to keep versions")};
}

Result<RestoreReport> History::restore_version(const KeyScope& file, const VersionId& id) {
  if (file.is_prefix || file.bucket.empty()) {
    return Error{ErrorCode::kIsDirectory, "a directory is restored to a time; use --at TIME"};
  }
  XLFS_TRY(check_versioned(file.bucket));
  const auto wanted = [&]() -> Result<ObjectVersion> {
    auto found = store_.stat(file.bucket, file.key, id);
    if (found.is(ErrorCode::kNotFound) || found.is(ErrorCode::kNoSuchVersion)) {
      return Error{ErrorCode::kNoSuchVersion,
                   concat(file.bucket, '/', file.key, " has no such version; see `xlfs versions`")};
    }
    return found;
  };
  const auto lease =
      XLFS_TRY(fence_.lease(scopes_to_lease(file.bucket, file.key, XLFS_TRY(wanted()))));
  const ObjectVersion then = XLFS_TRY(wanted());
  const ObjectVersion now = XLFS_TRY(store_.stat(file.bucket, file.key));
  if (same_state(now, then) || (now.delete_marker && then.delete_marker)) return RestoreReport();

  RestoreBatch batch(store_, inodes_, file.bucket, clock_.now());
  if (then.delete_marker) {
    batch.remove(file.key);
  } else {
    XLFS_TRY(batch.put_back(file.key, then, now));
  }
  XLFS_TRY(batch.commit());
  return then.delete_marker ? RestoreReport{.files_deleted = 1}
                            : RestoreReport{.files_restored = 1};
}

Result<std::vector<KeyScope>> History::scopes_of(const KeyScope& place) {
  std::vector<KeyScope> scopes;
  if (place.bucket.empty()) {
    for (BucketInfo& bucket : XLFS_TRY(store_.buckets())) {
      scopes.push_back({std::move(bucket.name), "", true});
    }
    return scopes;
  }
  if (place.key.empty()) return std::vector<KeyScope>{{place.bucket, "", true}};

  const std::string file =
      place.key.substr(0, place.key.size() - (place.key.ends_with('/') ? 1 : 0));
  const std::string_view name = last_segment_of(file);
  const Child child =
      XLFS_TRY(store_.child(place.bucket, file.substr(0, file.size() - name.size()), name));
  // S3 lets both exist at once, and then they have different names on the mount.
  if (child.object && child.is_directory) return std::vector<KeyScope>{place};
  return std::vector<KeyScope>{{place.bucket, file, false}, {place.bucket, file + '/', true}};
}

Result<RestoreReport> History::restore_tree(const KeyScope& place, const Past& past,
                                            const RestoreOptions& options) {
  if (!past.moment().origin && past.moment().time > clock_.now()) {
    return Error{ErrorCode::kInvalidArgument,
                 concat(past.name(), " is in the future; check the time zone")};
  }
  Job job{.past = past, .options = options};
  job.scopes = XLFS_TRY(scopes_of(place));
  for (const KeyScope& scope : job.scopes) {
    XLFS_TRY(check_versioned(scope.bucket));
    XLFS_TRY(fence_.settle(scope));
  }
  // Deleting first takes a renamed file from its new name before the old one gets its inode back.
  for (const Pass pass : {Pass::kDelete, Pass::kPutBack}) {
    for (const KeyScope& scope : job.scopes) XLFS_TRY(run_pass(job, pass, scope));
  }
  if (!job.found_a_key && !place.key.empty()) {
    return Error{ErrorCode::kNotFound,
                 concat("no version of ", place.bucket, '/', place.key, " is stored")};
  }
  return std::move(job.report);
}

Result<void> History::run_pass(Job& job, Pass pass, const KeyScope& scope) {
  if (!scope.is_prefix) return restore_keys(job, pass, scope.bucket, {scope.key});

  ListQuery query{.bucket = scope.bucket, .prefix = scope.key, .all_versions = true};
  for (bool more = true; more;) {
    const ListPage page = XLFS_TRY(store_.list(query));
    more = page.truncated;
    std::vector<std::string> changed;
    for (const ListEntry& entry : page.entries) {
      if (entry.key == query.after_key) continue;
      if (changed.size() == kKeysPerBatch) {
        more = true;
        break;
      }
      query.after_key = entry.key;
      job.found_a_key = true;
      const bool is_record =
          entry.key.starts_with(keys::kRecordPrefix) && entry.key != keys::kBucketMarker;
      if (!is_record && !job.past.moment().includes(entry.version->stamp, entry.version->system))
        changed.push_back(entry.key);
    }
    XLFS_TRY(restore_keys(job, pass, scope.bucket, changed));
    if (job.options.progress) XLFS_TRY(job.options.progress(job.report));
  }
  return {};
}

Result<void> History::restore_keys(Job& job, Pass pass, const std::string& bucket,
                                   const std::vector<std::string>& keys) {
  // The past does not change, so it is read before the lease; the present, after.
  std::vector<std::pair<std::string, std::optional<ObjectVersion>>> targets;
  std::vector<KeyScope> leased;
  for (const std::string& key : keys) {
    const std::vector<ObjectVersion> versions = XLFS_TRY(store_.versions(bucket, key));
    if (versions.empty()) continue;
    job.found_a_key = true;
    const Moment& moment = job.past.moment();
    if (job.past.is_superseded()) XLFS_TRY(job.past.check_kept(versions, concat(bucket, '/', key)));
    const ObjectVersion* then = version_at(versions, moment);
    // A peer keeps all of its last cut, so what came before the oldest version came after the cut.
    if (then == nullptr && !moment.origin && !key.ends_with('/') && has_lost_its_start(versions)) {
      if (pass == Pass::kPutBack && ++job.report.files_unknown <= RestoreReport::kMaxListed) {
        job.report.unknown.push_back(concat(bucket, '/', key));
      }
    } else if (pass == Pass::kPutBack && is_live(then)) {
      targets.emplace_back(key, *then);
      for (KeyScope& scope : scopes_to_lease(bucket, key, *then))
        leased.push_back(std::move(scope));
    } else if (pass == Pass::kDelete && !is_live(then) && key != keys::kBucketMarker) {
      targets.emplace_back(key, std::nullopt);
      leased.push_back({bucket, key});
    }
  }
  if (targets.empty()) return {};

  const auto lease = job.options.dry_run ? nullptr : XLFS_TRY(fence_.lease(std::move(leased)));
  XLFS_TRY(check_versioned(bucket));
  RestoreBatch batch(store_, inodes_, bucket, clock_.now(), job.past.moment(), job.scopes);
  for (const auto& [key, then] : targets) {
    const ObjectVersion now = XLFS_TRY(store_.stat(bucket, key));
    if (then ? same_state(now, *then) : now.delete_marker) continue;
    ++(key.ends_with('/') ? job.report.directories_changed
       : then             ? job.report.files_restored
                          : job.report.files_deleted);
    if (job.options.dry_run) continue;
    if (then) {
      XLFS_TRY(batch.put_back(key, *then, now));
    } else {
      batch.remove(key);
    }
  }
  return batch.commit();
}

}  // namespace xlfs
