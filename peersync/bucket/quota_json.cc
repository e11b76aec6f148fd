#include "peersync/bucket/quota_json.h"

#include "peersync/protocol/api_error.h"
#include "peersync/protocol/json.h"

namespace xlfs {

Result<uint64_t> parse_quota(std::string_view document) {
  const Json quota = XLFS_TRY(parse_json(document));
  const Error malformed{ErrorCode::kInvalidArgument,
                        R"(a quota is written {"quota":BYTES,"quotatype":"hard"})"};
  if (!quota.is_object() || !(quota.contains("quota") || quota.contains("size"))) return malformed;
  uint64_t bytes = 0;
  // Newer clients send "size", and it counts if both are set.
  for (const char* name : {"quota", "size", "rate", "requests"}) {
    const Json& field = member_at(quota, name);
    if (field.is_null() || field == 0) continue;
    if (!field.is_number_unsigned()) return malformed;
    if (name[0] == 'r') return not_implemented("a quota on ", name);
    bytes = field.get<uint64_t>();
  }
  const std::string type = text_at(quota, "quotatype");
  if (bytes != 0 && !type.empty() && type != "hard") {
    return not_implemented("the quota type '", type, "'");
  }
  return bytes;
}

std::string format_quota(uint64_t bytes) {
  return concat(R"({"quota":)", bytes, R"(,"size":0,"rate":0,"requests":0)",
                bytes == 0 ? "}" : R"(,"quotatype":"hard"})");
}

}  // namespace xlfs
