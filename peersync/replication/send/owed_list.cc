#include "peersync/replication/send/owed_list.h"

#include <algorithm>

#include "engine/api/metadata_keys.h"
#include "engine/meta/replication_marks.h"
#include "peersync/replication/wire/history_cache.h"
#include "peersync/replication/wire/version_edits.h"

namespace xlfs {
namespace {

using Kind = Change::Kind;

// A patch counts with its own size, which is what the peer has yet to get.
OwedChange sized_for_peer(BatchId batch, const Change& change) {
  OwedChange name{change, batch};
  name.change.size_bytes = change.patch_bytes.value_or(change.size_bytes);
  return name;
}

// The versions' marks say what is owed. The log and the work that is set aside say where to look.
class Lister {
 public:
  Lister(LinkContext& link, const OwedVisitor& visit, Directories directories)
      : link_(link), visit_(visit), directories_(directories) {}

  Result<void> run() {
    std::unique_lock lock(link_.mutex);
    const BatchId cursor = link_.progress.cursor;
    walks_ = link_.progress.walk_finds_owed || link_.progress.overflowed;
    const auto set_aside = link_.progress.set_aside_work();
    lock.unlock();

    for (const auto& [work, error] : set_aside) {
      errors_[work.place] = error;
      if (work.place.key.empty()) {
        tell({bucket_change(work), work.batch, {}, error});
      } else if (!walks_) {
        tell_versions(work.place, *XLFS_TRY(entries_of(work.place)));
      }
    }
    if (walks_) XLFS_TRY(walk());
    return follow_log(cursor);
  }

 private:
  static Change bucket_change(const Work& work) {
    const Kind kind = work.all_removals ? Kind::kBucketRemoved : Kind::kBucketSettingChanged;
    return {kind, work.place.bucket, "", {}, work.since};
  }

  bool is_listed_anyway(const Place& place) const {
    return directories_ == Directories::kEvenIfReplaced && place.key.ends_with('/');
  }

  void tell(const OwedChange& change) { wanted_ = wanted_ && visit_(change); }

  Result<HistoryCache::Entries> entries_of(const Place& place) {
    auto entries = histories_.of(place);
    // A damaged key is listed among the parked changes instead.
    if (!entries.is(ErrorCode::kNoSuchBucket, ErrorCode::kCorrupt)) return entries;
    return std::make_shared<const std::vector<ObjectVersion>>();
  }

  void tell_versions(const Place& place, std::span<const ObjectVersion> versions) {
    const auto error = errors_.find(place);
    for (auto version = versions.rbegin(); version != versions.rend(); ++version) {
      if (!is_for_peer(link_, place) ||
          !(is_listed_anyway(place) || link_.pending_marks.is_owed(place, *version)))
        continue;
      const Kind kind = marks::is_hidden(*version) ? Kind::kVersionRemoved
                        : version->delete_marker   ? Kind::kDeleteMarkerAdded
                                                   : Kind::kVersionAdded;
      tell({{kind, place.bucket, place.key, version->id, version->stamp, bytes_to_send(*version)},
            batch_at(store_.deployment_id(), *version).value_or(BatchId{}),
            {},
            error == errors_.end() ? "" : error->second});
    }
  }

  Result<void> walk() {
    for (const BucketInfo& bucket : XLFS_TRY(store_.buckets())) {
      const auto walked =
          store_.walk(bucket.name, "", "", [&](std::string_view key, auto versions) {
            tell_versions({bucket.name, std::string(key)}, versions);
            return wanted_;
          });
      if (!walked && !walked.is(ErrorCode::kNoSuchBucket)) return walked;
    }
    return {};
  }

  // Whether the change's version is owed, and is to be listed for this change and not for another.
  Result<bool> stands_for_version(const Place& place, const Change& change) {
    const auto history = XLFS_TRY(entries_of(place));
    const auto version = std::ranges::find_if(*history, [&](const ObjectVersion& one) {
      return one.id == change.version && one.stamp == change.stamp;
    });
    return version != history->end() && link_.pending_marks.is_owed(place, *version) &&
           marks::is_hidden(*version) == (change.kind == Kind::kVersionRemoved);
  }

  Result<void> follow_log(BatchId after) {
    for (const BatchId end = store_.last_batch(); wanted_ && after < end;) {
      const auto batches = store_.changes(after, kChangesAtOnce);
      // The log drops only what has been sent, so go on from the peer's present cursor.
      if (batches.is(ErrorCode::kStale)) {
        const std::lock_guard lock(link_.mutex);
        if (std::exchange(after, link_.progress.cursor) < link_.progress.cursor) continue;
      }
      if (!batches) return batches.error();
      for (const CommittedBatch& batch : *batches) {
        for (const Change& change : batch.changes) {
          const Place place = place_of(change);
          if (!concerns_peers(batch, change) || !is_for_peer(link_, place)) continue;
          if (place.key.empty() || is_listed_anyway(place) ||
              (!walks_ && !errors_.contains(place) &&
               XLFS_TRY(stands_for_version(place, change)))) {
            tell(sized_for_peer(batch.id, change));
          }
        }
      }
      after = batches->empty() ? end : batches->back().id;
    }
    return {};
  }

  LinkContext& link_;
  LocalStore& store_ = link_.site.store;
  const OwedVisitor& visit_;
  const Directories directories_;
  bool walks_ = false;
  bool wanted_ = true;
  // The last error of each place that is set aside.
  std::map<Place, std::string> errors_;
  HistoryCache histories_{store_};
};

}  // namespace

OwedChange name_of(LocalStore& store, BatchId batch, const Change& change) {
  OwedChange name = sized_for_peer(batch, change);
  if (change.kind != Kind::kVersionUpdated || change.bucket == keys::kSystemBucket) return name;
  if (const auto version = store.stat(change.bucket, change.key, change.version)) {
    name.edit_times = edits::times_in(version->system);
  }
  return name;
}

Result<void> list_owed(LinkContext& link, const OwedVisitor& visit, Directories directories) {
  return Lister(link, visit, directories).run();
}

}  // namespace xlfs
