#include "peersync/remote/remote_past.h"

#include <sys/stat.h>

#include "engine/meta/posix_metadata.h"
#include "peersync/remote/bucket_list.h"

namespace xlfs::remote {
namespace {

constexpr uint64_t kMaxPinnedBytes = 16 * kMiB;
constexpr uint64_t kPinnedOverheadBytes = 400;

std::string pin_name(std::string_view bucket, std::string_view key, const VersionId& id) {
  return concat(id.bytes(), bucket, '/', key);
}

}  // namespace

ObjectVersion stand_in_marker(const ObjectVersion* later, Timestamp at) {
  ObjectVersion marker{.stamp = at, .system = {{std::string(kStandIn), "1"}}};
  set_value(marker.user, keys::kMode, format_mode(S_IFDIR | S_IRWXU));
  if (later == nullptr) return marker;
  for (const std::string_view key : {keys::kUid, keys::kGid})
    copy_value(later->user, marker.user, key);
  copy_value(later->system, marker.system, keys::kInode);
  return marker;
}

ObjectPtr RemotePast::recall(std::string_view bucket, std::string_view key, const VersionId& id) {
  const std::lock_guard lock(mutex_);
  // The null version is not kept when it is replaced, so its id may stand for another by now.
  const ObjectPtr* const known = id.is_nil() ? nullptr : pinned_.use(pin_name(bucket, key, id));
  return known != nullptr ? *known : nullptr;
}

ObjectPtr RemotePast::pin(std::string_view bucket, std::string_view key, RemoteObject object) {
  object.is_pinned = true;
  if (object.version_id.empty()) object.version_id = "null";
  const auto made = std::make_shared<const RemoteObject>(std::move(object));
  const uint64_t cost = kPinnedOverheadBytes + key.size() + made->fields.value_or("").size();
  const std::lock_guard lock(mutex_);
  pinned_.put(pin_name(bucket, key, id_for(made->version_id)), made, cost);
  while (pinned_.cost() > kMaxPinnedBytes) pinned_.erase(pinned_.begin());
  return made;
}

Result<ObjectPtr> RemotePast::pinned(std::string_view bucket, std::string_view key,
                                     std::string_view version_id) {
  if (ObjectPtr known = recall(bucket, key, id_for(version_id))) return known;
  RemoteObject object = *XLFS_TRY(lister_.describe(bucket, key, version_id));
  object.version_id = version_id;
  return pin(bucket, key, std::move(object));
}

Result<std::shared_ptr<const OpenVersion>> RemotePast::open(std::string_view bucket,
                                                            std::string_view key, VersionId id) {
  ObjectPtr object = id.is_nil() ? XLFS_TRY(pinned(bucket, key, "null")) : recall(bucket, key, id);
  if (!object) {
    const std::vector<ObjectVersion> all = XLFS_TRY(versions(bucket, key));
    const auto found = std::ranges::find(all, id, &ObjectVersion::id);
    if (found == all.end() || found->delete_marker)
      return Error(ErrorCode::kNoSuchVersion, bucket, '/', key, " has no such version");
    object = XLFS_TRY(pinned(bucket, key, value_of(found->system, kVersionName)));
  }
  return objects_.open({std::string(bucket), std::string(key), object}, key);
}

Result<void> RemotePast::check_versioned(std::string_view bucket) {
  if (XLFS_TRY(is_versioned(client_, std::string(bucket)))) return {};
  return Error(ErrorCode::kUnsupported, "the bucket ", bucket,
               " does not keep the versions of all its files, or this account may not ask; ",
               "turn versioning on with `mc version enable ALIAS/", bucket, "`");
}

}  // namespace xlfs::remote
