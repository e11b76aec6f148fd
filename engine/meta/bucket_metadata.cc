#include "engine/meta/bucket_metadata.h"

#include <fnmatch.h>

#include <pugixml.hpp>

#include "engine/api/batch.h"
#include "engine/base/little_endian.h"
#include "engine/meta/msgpack_codec.h"
#include "engine/meta/object_lock.h"

namespace xlfs {
namespace {

constexpr std::string_view kPrefix("\x01\x00\x01\x00", 4);
constexpr int8_t kTimeType = 5;
// How MinIO writes "never": the start of year 1.
constexpr int64_t kNeverSeconds = -62135596800;
constexpr int64_t kNsPerSecond = 1'000'000'000;

// The field that holds a setting's time. Empty if `name` is no setting.
std::string time_field(std::string_view name) {
  for (const std::string_view suffix : {"XML", "JSON"}) {
    if (name.ends_with(suffix)) {
      return concat(name.substr(0, name.size() - suffix.size()), "UpdatedAt");
    }
  }
  return {};
}

Timestamp time_of(const msgpack::object& value) {
  if (value.type != msgpack::type::EXT || value.via.ext.type() != kTimeType ||
      value.via.ext.size != 12) {
    throw msgpack::type_error();
  }
  const std::string_view bytes(value.via.ext.data(), 12);
  const uint64_t seconds = __builtin_bswap64(load_little_endian(bytes.substr(0, 8)));
  const uint32_t ns = __builtin_bswap32(static_cast<uint32_t>(load_little_endian(bytes.substr(8))));
  if (seconds >= INT64_MAX / kNsPerSecond - 5) return {};
  return from_unix_ns(static_cast<int64_t>(seconds) * kNsPerSecond + ns);
}

void pack_time(Timestamp time, MsgpackWriter& out) {
  const int64_t ns = std::max<int64_t>(unix_ns(time), 0);
  const int64_t seconds = ns == 0 ? kNeverSeconds : ns / kNsPerSecond;
  std::string bytes;
  append_little_endian(bytes, __builtin_bswap64(static_cast<uint64_t>(seconds)), 8);
  append_little_endian(bytes, __builtin_bswap32(static_cast<uint32_t>(ns % kNsPerSecond)), 4);
  out.ext(kTimeType, bytes);
}

// The text of the first element of this name, in any namespace. Empty if there is none.
std::string text_of(std::string_view document, std::string_view name) {
  pugi::xml_document parsed;
  parsed.load_buffer(document.data(), document.size(),
                     pugi::parse_default | pugi::parse_trim_pcdata);
  const pugi::xml_node found = parsed.find_node([name](const pugi::xml_node& node) {
    const std::string_view full = node.name();
    return full.substr(full.find(':') + 1) == name;
  });
  return found.text().get();
}

Versioning versioning_of(std::string_view document) {
  const std::string status = text_of(document, "Status");
  if (status == "Enabled") return Versioning::kEnabled;
  return status == "Suspended" ? Versioning::kSuspended : Versioning::kOff;
}

std::optional<DefaultRetention> default_retention_of(std::string_view document) {
  const auto mode = parse_retention_mode(text_of(document, "Mode"));
  const uint32_t days = parse_integer<uint32_t>(text_of(document, "Days")).value_or(0);
  const uint32_t years = parse_integer<uint32_t>(text_of(document, "Years")).value_or(0);
  if (!mode || (days == 0 && years == 0)) return std::nullopt;
  return DefaultRetention{*mode, days, years};
}

void decode(std::string_view packed, BucketMetadata& out) {
  MsgpackReader in(packed);
  std::map<std::string_view, msgpack::object> fields;
  for (const auto& field : fields_of(in.next())) fields[bytes_of(field.key)] = field.val;
  fields.erase("Name");
  if (const auto created = fields.extract("Created"))
    out.info.created_at = time_of(created.mapped());
  std::vector<std::string_view> names;
  for (const auto& field : fields) {
    if (!time_field(field.first).empty()) names.push_back(field.first);
  }
  for (const std::string_view name : names) {
    BucketSetting setting{std::string(bytes_of(fields.extract(name).mapped()))};
    if (const auto time = fields.extract(time_field(name)))
      setting.updated_at = time_of(time.mapped());
    if (!setting.document.empty() || setting.updated_at != Timestamp()) {
      out.set(name, std::move(setting)).take();
    }
  }
  // Old releases of MinIO kept only this flag.
  const auto legacy = fields.find("LockEnabled");
  if (legacy != fields.end() && legacy->second.type == msgpack::type::BOOLEAN &&
      legacy->second.via.boolean && !out.info.object_lock) {
    out.set(settings::kObjectLock, object_lock_enabled(out.info.created_at)).take();
    out.set(settings::kVersioning, enable_versioning("", out.info.created_at).setting).take();
  }
  for (const auto& [name, value] : fields) out.unknown.emplace(name, repack(value));
}

}  // namespace

VersioningExclusions VersioningExclusions::parse(std::string_view document) {
  pugi::xml_document parsed;
  parsed.load_buffer(document.data(), document.size());
  VersioningExclusions exclusions{.folders = text_of(document, "ExcludeFolders") == "true"};
  for (const pugi::xml_node& excluded : parsed.document_element().children("ExcludedPrefixes")) {
    // As in MinIO, an empty one excludes every key.
    exclusions.prefixes.emplace_back(excluded.child_value("Prefix"));
  }
  return exclusions;
}

bool VersioningExclusions::covers(const std::string& key) const {
  if (key.ends_with('/') || key.starts_with(keys::kRecordPrefix)) return false;
  return std::ranges::any_of(prefixes, [&key](std::string_view prefix) {
    std::string pattern;
    for (const char c : prefix) pattern += concat(c == '[' || c == '\\' ? "\\" : "", c);
    return fnmatch((pattern + '*').c_str(), key.c_str(), 0) == 0;
  });
}

std::string BucketMetadata::key_for(std::string_view bucket) {
  return concat("buckets/", bucket, "/.metadata.bin");
}

Result<BucketMetadata> BucketMetadata::parse(std::string_view bucket, std::string_view bytes) {
  const Error damaged{ErrorCode::kCorrupt, "the settings of bucket ", bucket, " are damaged"};
  if (!bytes.starts_with(kPrefix)) return damaged;
  BucketMetadata metadata;
  metadata.info.name = bucket;
  try {
    decode(bytes.substr(kPrefix.size()), metadata);
  } catch (const std::exception&) {
    return damaged;
  }
  return metadata;
}

std::string BucketMetadata::serialize() const {
  MsgpackWriter out;
  out.raw(kPrefix).map(2 + 2 * info.settings.size() + unknown.size());
  pack_time(info.created_at, out.str("Name").str(info.name).str("Created"));
  for (const auto& [name, setting] : info.settings) {
    pack_time(setting.updated_at, out.str(name).bin(setting.document).str(time_field(name)));
  }
  for (const auto& [name, packed] : unknown) out.str(name).raw(packed);
  return std::move(out.bytes());
}

std::string BucketMetadata::own_key_for(std::string_view bucket) {
  return concat("buckets/", bucket, "/.xlfs-settings.bin");
}

std::string BucketMetadata::serialize_own() const {
  BucketMetadata own{{info.name, info.created_at}};
  own.restore_own(*this);
  return own.serialize();
}

void BucketMetadata::restore_own(const BucketMetadata& copy) {
  for (const auto& setting : copy.info.settings) {
    if (setting.first.starts_with(settings::kOwnPrefix)) info.settings.insert(setting);
  }
  info.is_removed = !info.document(settings::kRemoved).empty();
}

Result<void> BucketMetadata::set(std::string_view name, BucketSetting setting) {
  const std::string time = time_field(name);
  if (time.empty()) return invalid(name, " is no bucket setting");
  if (name == settings::kVersioning) {
    info.versioning = versioning_of(setting.document);
    exclusions = VersioningExclusions::parse(setting.document);
  } else if (name == settings::kObjectLock) {
    info.object_lock = text_of(setting.document, "ObjectLockEnabled") == "Enabled";
    info.default_retention = default_retention_of(setting.document);
  } else if (name == settings::kRemoved) {
    info.is_removed = !setting.document.empty();
  } else if (name == settings::kEncryption) {
    // Whichever algorithm it names: a bucket that MinIO set to SSE-KMS must not take plain bytes.
    info.encrypts = !text_of(setting.document, "SSEAlgorithm").empty();
  }
  unknown.erase(time);
  info.settings[std::string(name)] = std::move(setting);
  return {};
}

BucketSetting object_lock_enabled(Timestamp now) {
  return {R"(<ObjectLockConfiguration xmlns="http://s3.amazonaws.com/doc/2006-03-01/">)"
          "<ObjectLockEnabled>Enabled</ObjectLockEnabled></ObjectLockConfiguration>",
          now};
}

SetBucketSetting enable_versioning(std::string bucket, Timestamp now) {
  return {std::move(bucket),
          std::string(settings::kVersioning),
          {R"(<VersioningConfiguration xmlns="http://s3.amazonaws.com/doc/2006-03-01/">)"
           "<Status>Enabled</Status></VersioningConfiguration>",
           now}};
}

}  // namespace xlfs
