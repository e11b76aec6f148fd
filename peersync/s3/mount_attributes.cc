#include "peersync/s3/mount_attributes.h"

#include <sys/stat.h>

#include "engine/api/metadata_keys.h"
#include "engine/crypto/primitives.h"
#include "engine/meta/posix_metadata.h"
#include "peersync/http/syntax.h"
#include "peersync/protocol/object_headers.h"
#include "peersync/s3/request_fields.h"

namespace xlfs::s3 {

void carry_mount_attributes(const Call& call, std::string_view from_key, const ObjectVersion& from,
                            Metadata& system) {
  const bool keeps_name = last_segment_of(from_key) == last_segment_of(call.key);
  for (const auto& field : from.system) {
    const std::string& key = field.first;
    if (key == keys::kXattrs || key == keys::kDevice || (key == keys::kName && keeps_name)) {
      system.insert(field);
    }
  }
}

Result<void> carry_continued_attributes(Context& context, const Call& call, Metadata& system) {
  if (!call.request.headers.has(kContinues)) return {};
  const std::string key = http::percent_decode(call.header(kContinues)).value_or("");
  if (key.empty()) {
    return invalid(kContinues, " must be a key of the same bucket, URL-encoded");
  }
  if (key != call.key) XLFS_TRY(call.authorize("s3:GetObject", call.bucket, key));
  XLFS_TRY(context.fence.settle({call.bucket, key}));
  auto found = context.store.stat(call.bucket, key);
  // A file whose old version is lost can still be rewritten.
  if (found.is(ErrorCode::kNotFound, ErrorCode::kCorrupt)) return {};
  const ObjectVersion continued = XLFS_TRY(found);
  if (!continued.delete_marker) carry_mount_attributes(call, key, continued, system);
  return {};
}

Result<void> keep_access_of_replaced(Context& context, const Call& call, PutVersion& put) {
  const PosixFields stated = PosixFields::of(put.user);
  if (stated.mode && stated.uid && stated.gid) return {};
  std::optional<ObjectVersion> old;
  if (call.key.ends_with('/')) {
    // A directory goes on showing its last marker for as long as anything is in it.
    const std::string_view name = last_segment_of(call.key);
    const std::string prefix = call.key.substr(0, call.key.size() - name.size() - 1);
    old = XLFS_TRY(context.store.child(call.bucket, prefix, name)).marker;
  } else if (auto found = context.store.stat(call.bucket, call.key);
             found.is(ErrorCode::kCorrupt)) {
    // The old file's permissions are lost, so only the owner may read the new one.
    old = ObjectVersion{.user = {{std::string(keys::kMode), format_mode(S_IFREG | 0600)}}};
  } else if (!found.is(ErrorCode::kNotFound)) {
    old = XLFS_TRY(found);
  }
  if (!old || old->delete_marker) return {};
  const Metadata given = put.user;
  inherit_access(*old, put.user, put.system);
  for (const auto& [key, value] : put.user) {
    if (is_replication(call) && !given.contains(key))
      put.system[std::string(keys::kInherited)] += key + ',';
  }
  return {};
}

Result<void> authorize_privileges(const Call& call, const Metadata& user, const Metadata& system) {
  const auto has_capability = [](std::string_view encoded) {
    const auto xattrs = decode_xattrs(encoded);
    return xattrs && xattrs->contains(kCapabilityXattr);
  };
  const mode_t mode = PosixFields::of(user).mode.value_or(0);
  const bool is_privileged =
      (mode & (S_ISUID | S_ISGID)) != 0 || S_ISCHR(mode) || S_ISBLK(mode) ||
      has_capability(value_of(system, keys::kXattrs)) ||
      has_capability(crypto::from_base64(value_of(user, kRemoteXattrs)).value_or(""));
  if (!is_privileged || call.key.ends_with('/') || is_replication(call) ||
      call.may(actions::kAdminister))
    return {};
  return api_error(ApiCode::kAccessDenied,
                   "a setuid or setgid file, a file capability or a device needs ",
                   actions::kAdminister, "; leave those out of the metadata");
}

}  // namespace xlfs::s3
