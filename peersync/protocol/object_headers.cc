#include "peersync/protocol/object_headers.h"

#include "engine/base/time_format.h"
#include "engine/meta/version_name.h"

namespace xlfs::s3 {
namespace {

constexpr std::string_view kMetaPrefix = "x-amz-meta-";

// aws-chunked describes the transfer, not the object.
std::string stored_encodings(std::string_view header) {
  std::string kept;
  for (const std::string_view encoding : split(header, ',')) {
    if (trim(encoding) != "aws-chunked") kept += concat(kept.empty() ? "" : ",", encoding);
  }
  return std::string(trim(kept));
}

}  // namespace

std::string capitalised(std::string name) {
  for (size_t i = 0; i < name.size(); ++i) {
    if ((i == 0 || name[i - 1] == '-') && name[i] >= 'a' && name[i] <= 'z') name[i] -= 'a' - 'A';
  }
  return name;
}

std::string format_version_id(const VersionId& id) {
  return version_name(id);
}

Result<VersionId> parse_version_id(std::string_view text) {
  if (text == "null") return VersionId{};
  if (const auto id = Uuid::parse(text)) return VersionId{*id};
  return invalid("a version id is a UUID or 'null'");
}

std::string quoted_etag(const Metadata& user) {
  return concat('"', value_of(user, keys::kEtag), '"');
}

std::string_view unquoted(std::string_view etag) {
  etag = trim(etag);
  const bool quoted = etag.size() >= 2 && etag.front() == '"' && etag.back() == '"';
  return quoted ? etag.substr(1, etag.size() - 2) : etag;
}

std::string_view storage_class_of(const Metadata& user) {
  const std::string_view stored = value_of(user, kStorageClass);
  return stored.empty() ? "STANDARD" : stored;
}

std::string format_listing_time(Timestamp time) {
  std::string text = format_rfc3339(std::chrono::floor<std::chrono::milliseconds>(time));
  text.pop_back();
  if (text.find('.') == std::string::npos) text += '.';
  text.resize(text.find('.') + 4, '0');
  return text + 'Z';
}

bool is_client_field(std::string_view key) {
  const std::string name = to_lower(key);
  return name.starts_with(kMetaPrefix) || name == keys::kContentType || name == "cache-control" ||
         name == "content-disposition" || name == "content-encoding" ||
         name == "content-language" || name == "expires";
}

Metadata client_fields(const http::Headers& headers) {
  Metadata fields;
  for (const auto& [header, given] : headers) {
    if (!is_client_field(header)) continue;
    const std::string name = to_lower(header);
    const bool is_meta = name.starts_with(kMetaPrefix);
    const std::string value = name == "content-encoding" ? stored_encodings(given) : given;
    if (value.empty() && !is_meta) continue;
    const auto [field, is_first] = fields.try_emplace(is_meta ? capitalised(name) : name);
    field->second += concat(is_first ? "" : ",", value);
  }
  return fields;
}

}  // namespace xlfs::s3
