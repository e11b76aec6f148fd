#include "fusefs/history/history.h"

#include <algorithm>
#include <set>

#include "engine/api/metadata_keys.h"
#include "engine/past/shadows.h"
#include "engine/past/thinning.h"
#include "fusefs/history/restore_batch.h"
#include "fusefs/history/tree_reader.h"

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

Error no_version_of(const KeyScope& place, std::string_view detail = "") {
  return Error(ErrorCode::kNotFound, "no version of ", place.bucket, '/', place.key, " is stored",
               detail);
}

}  // namespace

struct History::Job {
  const HistoryView& view;
  std::vector<KeyScope> scopes;
  const RestoreOptions& options;
  RestoreReport report;
  bool found_a_key = false;
  // The store paths of the gaps in the scopes.
  std::set<std::string> gaps;

  bool has_gap_above(std::string_view path) const {
    return std::ranges::any_of(gaps,
                               [path](const std::string& gap) { return Gap{gap}.covers(path); });
  }
};

Result<std::vector<ObjectVersion>> History::versions(const KeyScope& place) {
  if (place.bucket.empty()) {
    return Error(ErrorCode::kIsDirectory, "the root has no versions; name a file in a bucket");
  }
  const std::string key = place.key.empty() ? std::string(keys::kBucketMarker) : place.key;
  XLFS_TRY(fence_.settle({place.bucket, key}));
  auto found = XLFS_TRY(versions_with_shadows(store_, place.bucket, key));
  if (found.empty() && !key.ends_with('/')) {
    found = XLFS_TRY(versions_with_shadows(store_, place.bucket, key + '/'));
  }
  if (found.empty()) return no_version_of(place);
  return found;
}

Result<ObjectVersion> History::current_of(const std::string& bucket, const std::string& key) {
  auto found = store_.stat(bucket, key);
  return found.is(ErrorCode::kNotFound, ErrorCode::kCorrupt) ? ObjectVersion{.delete_marker = true}
                                                             : found;
}

Result<void> History::check_versioned(const std::string& bucket) {
  if (XLFS_TRY(store_.bucket(bucket)).versioning == Versioning::kEnabled) return {};
  return Error(ErrorCode::kPreconditionFailed, "bucket ", bucket,
               " is not versioned, so a restore would destroy what is there now; mount with "
               "history=AGE to keep versions");
}

Result<void> History::revive_bucket(const std::string& bucket, const HistoryView& view) {
  const BucketInfo info = XLFS_TRY(store_.bucket(bucket));
  const Moment& moment = view.moment();
  if (info.is_removed &&
      (moment.snapshot ? moment.snapshot->has_bucket(bucket) : moment.time < info.removed_at()))
    XLFS_TRY(store_.commit({.operations = {MakeBucket{bucket, clock_.now()}}}));
  return {};
}

Result<RestoreReport> History::restore_version(const KeyScope& file, const VersionId& id,
                                               const Permission& may) {
  if (file.is_prefix || file.bucket.empty()) {
    return Error(ErrorCode::kIsDirectory, "a directory is restored to a time; use --at TIME");
  }
  XLFS_TRY(check_versioned(file.bucket));
  const auto wanted = [&]() -> Result<ObjectVersion> {
    auto found = store_.stat(file.bucket, file.key, id);
    if (found.is(ErrorCode::kNotFound, ErrorCode::kNoSuchVersion)) {
      return Error(ErrorCode::kNoSuchVersion, file.bucket, '/', file.key,
                   " has no such version; see `xlfs versions`");
    }
    return found;
  };
  const auto lease =
      XLFS_TRY(fence_.lease(scopes_to_lease(file.bucket, file.key, XLFS_TRY(wanted()))));
  const ObjectVersion then = XLFS_TRY(wanted());
  const ObjectVersion now = XLFS_TRY(current_of(file.bucket, file.key));
  if (may) XLFS_TRY(may(then, now));
  if (same_state(now, then) || (now.delete_marker && then.delete_marker)) return RestoreReport();

  XLFS_TRY(revive_bucket(file.bucket, then.stamp));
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

  const auto [file, directory] = paths_of_place(place.key);
  const std::string_view name = last_segment_of(file);
  auto found = store_.child(place.bucket, file.substr(0, file.size() - name.size()), name);
  const Child child = found.is(ErrorCode::kCorrupt) ? Child() : XLFS_TRY(found);
  // S3 lets both exist at once, and then they have different names on the mount.
  if (child.object && child.is_directory) return std::vector<KeyScope>{place};
  return std::vector<KeyScope>{{place.bucket, file, false}, {place.bucket, directory, true}};
}

Result<RestoreReport> History::restore_tree(const KeyScope& place, const HistoryView& view,
                                            const RestoreOptions& options) {
  XLFS_TRY(view.check_is_past(clock_.now()));
  Job job{.view = view, .options = options};
  job.scopes = XLFS_TRY(scopes_of(place));
  if (const auto& snapshot = view.moment().snapshot) {
    // A snapshot says nothing of a bucket that it does not have.
    std::erase_if(job.scopes,
                  [&](const KeyScope& scope) { return !snapshot->has_bucket(scope.bucket); });
    if (job.scopes.empty() && !place.bucket.empty())
      return Error(ErrorCode::kNoSuchBucket, "the snapshot ", snapshot->name, " has no bucket ",
                   place.bucket);
  }
  for (const KeyScope& scope : job.scopes) {
    XLFS_TRY(check_versioned(scope.bucket));
    XLFS_TRY(fence_.settle(scope));
    XLFS_TRY(note_gaps(job, scope));
    if (!options.dry_run) XLFS_TRY(revive_bucket(scope.bucket, view));
  }
  // Deleting first takes a renamed file from its new name before the old one gets its inode back.
  for (const Pass pass : {Pass::kDelete, Pass::kPutBack}) {
    for (const KeyScope& scope : job.scopes) {
      for (const std::string_view shadow :
           {std::string_view(), keys::kStrandedPrefix, keys::kKeptPrefix})
        XLFS_TRY(run_pass(job, pass, scope, shadow));
    }
  }
  if (!job.found_a_key && !place.key.empty()) {
    return no_version_of(
        place, job.gaps.empty() ? "" : ", and its history does not reach back to that time");
  }
  return std::move(job.report);
}

Result<HistoryView> History::kept_view(const KeyScope& place, const HistoryView& asked,
                                       const ViewAt& view_at, const RestoreOptions& options) {
  const auto quietly = [&options](const RestoreReport&) {
    return options.progress ? options.progress({}) : Result<void>();
  };
  const auto try_view = [&](const HistoryView& view) {
    return restore_tree(place, view, {true, quietly});
  };
  if (!asked.is_of_time()) return asked;
  const RestoreReport exact = XLFS_TRY(try_view(asked));
  for (size_t i = 0; i < kThinningSteps.size() && exact.files_thinned > 0; ++i) {
    // A coarser step stands in only once the finer one has been thinned out.
    if (i > 0 && asked.moment().time + *kThinningSteps[i - 1].kept_for >
                     clock_.now() + kThinningSteps[i - 1].step)
      break;
    const auto view = view_at(round_down(asked.moment().time, kThinningSteps[i].step));
    if (!view) continue;
    const auto report = try_view(*view);
    if (report && report->files_thinned == 0 && report->files_unknown < exact.files_unknown)
      return *view;
  }
  return asked;
}

Result<void> History::note_gaps(Job& job, const KeyScope& scope) {
  for (const Gap& gap : XLFS_TRY(job.view.gaps_in(store_, scope.bucket))) {
    const bool is_inside = scope.is_prefix && gap.path.starts_with(scope.key);
    if (!is_inside && !gap.covers(scope.key)) continue;
    // A place has one scope as a file and one as a directory, but is reported only once.
    const std::string path = concat(scope.bucket, '/', is_inside ? gap.path : scope.key);
    const bool is_named = path.ends_with('/') && job.gaps.contains(path.substr(0, path.size() - 1));
    if (job.gaps.insert(path).second && !is_named) job.report.note_unknown(path);
  }
  return {};
}

Result<void> History::run_pass(Job& job, Pass pass, const KeyScope& scope,
                               std::string_view shadow) {
  if (!scope.is_prefix)
    return shadow.empty() ? restore_keys(job, pass, scope.bucket, {scope.key}) : Result<void>();
  const auto is_later = [&job](const ObjectVersion& version) {
    return !job.view.moment().includes(version.stamp, version.system);
  };
  ListQuery query{
      .bucket = scope.bucket, .prefix = concat(shadow, scope.key), .all_versions = true};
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
      const std::string key = entry.key.substr(shadow.size());
      if (key.empty() || (key.starts_with(keys::kRecordPrefix) && key != keys::kBucketMarker))
        continue;
      // A key with a later version of its own is handled with the real keys, not with its shadow.
      const auto own =
          shadow.empty() ? Result<ObjectVersion>(*entry.version) : store_.stat(scope.bucket, key);
      if ((own && is_later(*own)) == shadow.empty()) changed.push_back(key);
    }
    XLFS_TRY(restore_keys(job, pass, scope.bucket, changed));
    if (job.options.progress) XLFS_TRY(job.options.progress(job.report));
  }
  return {};
}

Result<void> History::restore_keys(Job& job, Pass pass, const std::string& bucket,
                                   const std::vector<std::string>& keys) {
  // The past does not change, so it is read before the lease is taken. The present is read after.
  std::vector<std::pair<std::string, std::optional<ObjectVersion>>> targets;
  std::vector<KeyScope> leased;
  for (const std::string& key : keys) {
    const Moment& moment = job.view.moment();
    const std::vector<ObjectVersion> versions =
        XLFS_TRY(versions_with_shadows(store_, bucket, key, &moment));
    if (versions.empty()) continue;
    job.found_a_key = true;
    job.view.renew();
    const std::string path = concat(bucket, '/', key);
    const bool is_file = !key.ends_with('/');
    if (is_file && job.gaps.contains(path)) continue;
    const ObjectVersion* then = version_at(versions, moment);
    // Below a gap, a version that is still there is put back, but nothing is deleted on a guess.
    const bool is_guess =
        then == nullptr && job.has_gap_above(path) && (!is_file || has_lost_its_start(versions));
    if (is_guess || (is_file && job.view.is_missing_from(versions))) {
      if (pass != Pass::kPutBack || !is_file) continue;
      job.report.note_unknown(path);
      const auto was_open = [&](const ObjectVersion& version) {
        return version.stamp > moment.time &&
               time_in(version.system, keys::kOpenSince).value_or(Timestamp::max()) <= moment.time;
      };
      job.report.files_thinned += std::ranges::any_of(versions, was_open) ? 1 : 0;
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
  RestoreBatch batch(store_, inodes_, bucket, clock_.now(), job.view.moment(), job.scopes);
  for (const auto& [key, then] : targets) {
    const ObjectVersion now = XLFS_TRY(current_of(bucket, key));
    if (then ? same_state(now, *then) : now.delete_marker) continue;
    ++(key.ends_with('/') ? job.report.directories_changed
       : then             ? job.report.files_restored
                          : job.report.files_deleted);
    if (job.options.on_change)
      job.options.on_change(concat(bucket, '/', key == keys::kBucketMarker ? "" : key), !then);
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
