#include "peersync/remote/remote_object.h"

#include <algorithm>
#include <array>

#include "engine/api/metadata_keys.h"
#include "engine/api/shared_store.h"
#include "engine/base/digest.h"
#include "engine/meta/metadata_codec.h"
#include "engine/meta/posix_metadata.h"
#include "peersync/http/syntax.h"
#include "peersync/protocol/crypto.h"
#include "peersync/protocol/object_headers.h"

namespace xlfs::remote {
namespace {

constexpr size_t kMaxKeyBytes = 1024;
constexpr size_t kMaxMetadataBytes = 2 * kKiB;
// The most that the POSIX fields and kIdentityField take, with their names.
constexpr size_t kFixedFieldBytes = 300;
constexpr uint64_t kMaxLinkBytes = 4095;
constexpr auto kTimeResolution = 2s;

constexpr std::string_view kUserPrefix = "X-Amz-Meta-";
// Holds "1,KEY_HASH,INODE,TOKEN". The names of xlfs's other fields start with this name.
constexpr std::string_view kIdentityField = "X-Amz-Meta-Xlfs";
constexpr std::string_view kIdentityFormat = "1";
// Keys of the system metadata, and the fields that carry their values in base64.
constexpr std::array<std::pair<std::string_view, std::string_view>, 3> kCarriedFields = {
    {{keys::kXattrs, s3::kRemoteXattrs},
     {keys::kDevice, "X-Amz-Meta-Xlfs-Device"},
     {keys::kName, "X-Amz-Meta-Xlfs-Name"}}};
constexpr std::array kFixedFields = {keys::kMode,  keys::kUid,   keys::kGid,    keys::kAtime,
                                     keys::kMtime, keys::kCtime, kIdentityField};

std::string hash_of_key(std::string_view key) {
  return to_hex(sha256(key).substr(0, 6));
}

bool is_fixed_field(std::string_view name) {
  return contains(kFixedFields, name);
}

Uuid uuid_of_hash(std::string_view text) {
  return *Uuid::from_bytes(sha256(text).substr(0, sizeof(Uuid)));
}

// Moves the system metadata that an xlfs site has given from among the fields to its place. A file
// may have xattrs both there and in a header, if it was written by way of plain S3.
void take_site_fields(ObjectVersion& version) {
  Metadata& user = version.user;
  const auto from_header = decode_xattrs(value_of(version.system, keys::kXattrs));
  for (auto it = user.lower_bound(keys::kOwnPrefix);
       it != user.end() && it->first.starts_with(keys::kOwnPrefix); it = user.erase(it)) {
    const std::string_view key = it->first;
    set_value(version.system, key == kWriterToken ? keys::kBatch : key, it->second);
  }
  if (!from_header || from_header->empty()) return;
  if (auto all = decode_xattrs(value_of(version.system, keys::kXattrs))) {
    all->insert(from_header->begin(), from_header->end());
    store_xattrs(*all, version.system);
  }
}

}  // namespace

bool is_storage_setting(std::string_view name) {
  const std::string lower = to_lower(name);
  return lower.starts_with(kServerEncryption) || lower == s3::kStorageClass ||
         lower == "x-amz-website-redirect-location" || name == keys::kTagging;
}

bool is_archive_class(std::string_view storage_class) {
  return storage_class == "GLACIER" || storage_class == "DEEP_ARCHIVE";
}

void RemoteObject::set_fields(const http::Headers& headers) {
  Metadata kept = s3::client_fields(headers);
  for (const auto& [name, value] : headers) {
    if (is_storage_setting(name) && to_lower(name) != "x-amz-tagging")
      kept.emplace(to_lower(name), value);
  }
  Encoder out;
  encode_metadata(out, kept);
  fields = out.take();
}

Metadata unpacked_fields(const RemoteObject& object) {
  if (!object.fields) return {};
  Decoder in(*object.fields);
  return decode_metadata(in);
}

Result<ObjectPtr> object_from_reply(const http::ClientResponse& reply) {
  const http::Headers& headers = reply.headers;
  const std::string_view range = headers.get("Content-Range");
  const auto size_bytes = parse_integer<uint64_t>(
      reply.status == 206 ? range.substr(range.rfind('/') + 1) : headers.get("Content-Length"));
  const std::string_view etag = s3::unquoted(headers.get("ETag"));
  if (!size_bytes || *size_bytes > INT64_MAX || etag.empty()) {
    return Error(ErrorCode::kIo, "the store described an object without its size or ETag");
  }
  RemoteObject object{*size_bytes,
                      http::parse_date(headers.get("Last-Modified")).value_or(Timestamp()),
                      std::string(etag), version_id_in(reply)};
  object.set_fields(headers);
  object.is_encrypted = headers.has(kServerEncryption);
  // Stores other than xlfs and MinIO may have tags without counting them in their replies.
  const std::string_view server = headers.get("Server");
  object.may_have_tags =
      headers.has("x-amz-tagging-count") || (server != "xlfs" && server != "MinIO");
  object.is_archived =
      (is_archive_class(headers.get(s3::kStorageClass)) || headers.has("x-amz-archive-status")) &&
      !headers.get("x-amz-restore").starts_with("ongoing-request=\"false\"");
  const auto now = http::parse_date(headers.get("Date"));
  object.has_lasting_fields = now && *now >= object.modified + kTimeResolution;
  return std::make_shared<const RemoteObject>(std::move(object));
}

std::string version_id_in(const http::ClientResponse& reply) {
  const std::string_view id = reply.headers.get("x-amz-version-id");
  return std::string(id == "null" ? "" : id);
}

VersionId id_for(std::string_view version_id) {
  if (version_id.empty() || version_id == "null") return {};
  return {Uuid::parse(version_id).value_or(uuid_of_hash(version_id))};
}

ObjectVersion version_of(std::string_view key, const RemoteObject& object) {
  ObjectVersion version{
      .stamp = object.modified, .size_bytes = object.size_bytes, .user = unpacked_fields(object)};
  Metadata& user = version.user;
  if (object.is_pinned) {
    version.id = id_for(object.version_id);
    set_value(version.system, kVersionName, object.version_id);
  }
  if (is_rclone_link(key, object)) set_value(user, keys::kMode, "0120777");
  const std::vector<std::string_view> identity = split(value_of(user, kIdentityField), ',');
  if (identity.size() == 4 && identity[0] == kIdentityFormat) {
    if (identity[1] == hash_of_key(key)) {
      if (!identity[2].empty()) version.system.emplace(keys::kInode, identity[2]);
      if (!identity[3].empty()) version.system.emplace(keys::kBatch, identity[3]);
    }
    for (const auto& [system_key, field] : kCarriedFields) {
      auto value = from_base64(value_of(user, field));
      if (value && !value->empty()) version.system.emplace(system_key, std::move(*value));
    }
  }
  std::erase_if(user, [](const auto& field) { return field.first.starts_with(kIdentityField); });
  take_site_fields(version);
  user.emplace(keys::kEtag, object.etag);
  return version;
}

http::Headers headers_for(std::string_view key, const Metadata& user, const Metadata& system) {
  http::Headers headers;
  for (const auto& [name, value] : user) {
    if ((s3::is_client_field(name) || is_storage_setting(name)) &&
        http::is_valid_field(name, value)) {
      headers.set(name, value);
    }
  }
  headers.set(kIdentityField,
              concat(kIdentityFormat, ',', hash_of_key(key), ',', value_of(system, keys::kInode),
                     ',', value_of(system, keys::kBatch)));
  for (const auto& [system_key, field] : kCarriedFields) {
    if (system.contains(system_key)) headers.set(field, to_base64(value_of(system, system_key)));
  }
  if (system.contains(kContinuedKey)) {
    headers.set(s3::kContinues, http::encode_path(value_of(system, kContinuedKey)));
  }
  return headers;
}

http::Headers without_foreign_metadata(const http::Headers& headers) {
  http::Headers kept;
  for (const auto& [name, value] : headers) {
    if (!name.starts_with(kUserPrefix) || is_fixed_field(name) ||
        name.starts_with(kIdentityField)) {
      kept.add(name, value);
    }
  }
  return kept;
}

Result<void> check_fits_s3(std::string_view key, const Metadata& user, const Metadata& system) {
  if (key.size() > kMaxKeyBytes) {
    return Error(ErrorCode::kNameTooLong, "a path in a remote store may have 1,024 bytes");
  }
  size_t size_bytes = kFixedFieldBytes;
  for (const auto& [name, value] : user) {
    if (name.starts_with(kUserPrefix) && !is_fixed_field(name)) {
      size_bytes += name.size() + value.size();
    }
  }
  for (const auto& [system_key, field] : kCarriedFields) {
    const size_t value_bytes = value_of(system, system_key).size();
    if (value_bytes > 0) size_bytes += field.size() + (value_bytes + 2) / 3 * 4;
  }
  if (size_bytes <= kMaxMetadataBytes) return {};
  return Error(ErrorCode::kNoSpace, "a remote store holds 2 KiB of metadata for each file");
}

bool is_rclone_link(std::string_view key, const RemoteObject& object) {
  if (!key.ends_with(kRcloneLinkSuffix) || object.size_bytes == 0 ||
      object.size_bytes > kMaxLinkBytes)
    return false;
  // Only a mount writes these two.
  const Metadata fields = unpacked_fields(object);
  return !fields.contains(kIdentityField) && !fields.contains(keys::kCtime);
}

std::string in_quotes(std::string_view etag) {
  return concat('"', etag, '"');
}

}  // namespace xlfs::remote
