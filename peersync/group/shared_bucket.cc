#include "peersync/group/shared_bucket.h"

#include "engine/base/time_format.h"
#include "peersync/protocol/api_error.h"
#include "peersync/protocol/crypto.h"
#include "peersync/protocol/json.h"
#include "peersync/replication/wire/removed_buckets.h"

namespace xlfs {
namespace {

constexpr int kFormat = 1;

}  // namespace

std::string format_shared_bucket(const BucketInfo& bucket, const Gaps& gaps) {
  Json shared = Json::object();
  for (const auto& [name, setting] : bucket.settings) {
    if (is_shared_setting(name))
      shared[name] = {{"document", to_base64(setting.document)},
                      {"stamp", format_rfc3339(setting.updated_at)}};
  }
  return dump_json({{"version", kFormat},
                    {"name", bucket.name},
                    {"created", format_rfc3339(bucket.created_at)},
                    {"settings", shared},
                    {"gaps", to_base64(encode_gaps(gaps))}});
}

Result<BucketInfo> parse_shared_bucket(std::string_view text) {
  const Json json = XLFS_TRY(parse_json(text));
  if (member_at(json, "version") != kFormat)
    return Error(ErrorCode::kUnsupported, "the bucket's format is unknown; upgrade this site");
  BucketInfo bucket{text_at(json, "name"), time_at(json, "created")};
  for (const auto& entry : member_at(json, "settings").items()) {
    auto document = from_base64(text_at(entry.value(), "document"));
    if (!document) return invalid("a setting must be in base64");
    bucket.settings[entry.key()] = {std::move(*document), time_at(entry.value(), "stamp")};
  }
  return bucket;
}

Gaps gaps_of_shared_bucket(std::string_view text) {
  return decode_gaps(from_base64(text_at(json_or_null(text), "gaps")).value_or(""));
}

bool is_json(const MinioSetting& setting) {
  return setting.name.ends_with("JSON");
}

BucketSetting setting_of(const BucketInfo& bucket, std::string_view name) {
  const auto found = bucket.settings.find(name);
  return found == bucket.settings.end() ? BucketSetting() : found->second;
}

}  // namespace xlfs
