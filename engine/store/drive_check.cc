#include "engine/store/drive_check.h"

#include "engine/api/metadata_keys.h"
#include "engine/meta/key_name.h"
#include "engine/meta/version_view.h"
#include "engine/read/bucket_loader.h"
#include "engine/read/ciphertext.h"
#include "engine/read/listing.h"
#include "engine/roster/survey.h"

namespace xlfs {
namespace {

// The reading half of a store.
class Checker {
 public:
  Checker(const Pools& pools, const LocalStoreOptions& options, const Logger& logger,
          const std::function<void(const Unservable&)>& on_unservable)
      : pools_(pools), options_(options), logger_(logger), on_unservable_(on_unservable) {}

  Result<DriveCheck> run() {
    for (const Pools::Pool& pool : pools_.pools())
      result_.pools.push_back({pool.sets.size(), pool.sets.front()->drives().size()});
    for (Roster* set : pools_.sets()) {
      for (const int position : set->drives().all() - set->drives().reachable())
        result_.unusable_drives.push_back(set->drives().reason(position));
    }
    const BucketPtr system = Bucket::make({{std::string(keys::kSystemBucket)}}, pins_);
    for (const std::string& name : XLFS_TRY(find_bucket_names(pools_, reader_))) {
      const Bucket bucket{
          XLFS_TRY(load_settings(opener_, *system, name, pools_.was_recovered(), logger_))};
      if (bucket.metadata.info.has_lost_settings)
        note({name, "", {}, "its settings cannot be read, so it would take no writes"});
      result_.buckets.push_back({name});
      XLFS_TRY(check_bucket(bucket, result_.buckets.back()));
    }
    return std::move(result_);
  }

 private:
  void note(const Unservable& found) {
    ++result_.unservable_count;
    on_unservable_(found);
  }

  Result<void> check_version(const Bucket& bucket, const std::string& key, const VersionId& id) {
    const auto open = as_ciphertext(XLFS_TRY(opener_.open(bucket, key, id)));
    for (const PartPtr& part : open->parts) {
      if (const auto* unreadable = dynamic_cast<const UnreadablePart*>(part.get()))
        return unreadable->why();
      std::array<char, 1> first{};
      if (part->size_bytes() > 0) XLFS_TRY(part->read(0, first));
    }
    return {};
  }

  // A walk would end at a key that the drives cannot agree on, so this goes name by name.
  Result<void> check_bucket(const Bucket& bucket, DriveCheck::Bucket& counts) {
    for (std::vector<std::string> unvisited{counts.name}; !unvisited.empty();) {
      const std::string directory = std::move(unvisited.back());
      unvisited.pop_back();
      for (const std::string& child : XLFS_TRY(reader_.subdirectories(directory))) {
        const std::string path = paths::join(directory, child);
        const auto name = reader_.read_name(path, false);
        if (!name || name->may_have_children) unvisited.push_back(path);
        if (name && name->object.size() == 0) continue;
        ++counts.keys;
        check_key(bucket, split_object_path(path).second,
                  name ? name->object.versions() : name.error(), counts);
      }
    }
    return {};
  }

  void check_key(const Bucket& bucket, const std::string& key,
                 const Result<std::vector<StoredVersion>>& versions, DriveCheck::Bucket& counts) {
    if (!versions) return note({counts.name, key, {}, versions.error().message});
    for (const StoredVersion& version : *versions) {
      if (!is_visible(version) || version.delete_marker) continue;
      if (const Result<void> served = check_version(bucket, key, version.id); !served) {
        note({counts.name, key, version.id, served.error().message});
        continue;
      }
      ++counts.versions;
      counts.bytes += plain_size_of(version);
    }
  }

  const Pools& pools_;
  const LocalStoreOptions& options_;
  const Logger& logger_;
  const std::function<void(const Unservable&)>& on_unservable_;
  const SetDamageReport ignore_damage_ = [](SetId, const std::string&) {};
  Pins pins_;
  PoolStaging staging_{pools_, pins_, ignore_damage_, [] {}, logger_};
  PendingKeys pending_keys_;
  KeyReader reader_{pools_, pending_keys_, ignore_damage_};
  const KeyRing ring_{options_.master_key};
  VersionOpener opener_{reader_, staging_, pins_, ring_};
  DriveCheck result_;
};

}  // namespace

Result<DriveCheck> check_drives(const std::vector<std::string>& paths,
                                const LocalStoreOptions& options, const Logger& logger,
                                const std::function<void(const Unservable&)>& on_unservable) {
  std::vector<std::shared_ptr<Drive>> drives;
  drives.reserve(paths.size());
  for (const std::string& path : paths) drives.push_back(find_drive(options, path));
  const auto pools = XLFS_TRY(Pools::open(drives, options, logger, Pools::Access::kLookOnly));
  return Checker(*pools, options, logger, on_unservable).run();
}

}  // namespace xlfs
