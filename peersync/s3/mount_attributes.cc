#include "peersync/s3/mount_attributes.h"

#include "engine/base/text.h"
#include "engine/metadata_keys.h"
#include "peersync/http/syntax.h"
#include "peersync/s3/object_headers.h"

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
    return Error{ErrorCode::kInvalidArgument,
                 concat(kContinues, " must be a key of the same bucket, URL-encoded")};
  }
  if (key != call.key) XLFS_TRY(call.authorize("s3:GetObject", call.bucket, key));
  XLFS_TRY(context.fence.settle({call.bucket, key}));
  auto found = context.store.stat(call.bucket, key);
  // A file whose old version is lost can still be rewritten.
  if (found.is(ErrorCode::kNotFound) || found.is(ErrorCode::kCorrupt)) return {};
  const ObjectVersion continued = XLFS_TRY(found);
  if (!continued.delete_marker) carry_mount_attributes(call, key, continued, system);
  return {};
}

}  // namespace xlfs::s3
