#include "fusefs/cli/master_key.h"

#include "engine/base/text.h"
#include "engine/crypto/key_ring.h"
#include "fusefs/cli/config_file.h"
#include "fusefs/cli/environment.h"

namespace xlfs {
namespace {

Result<std::optional<MasterKey>> parse_from(std::string_view source, std::string_view text) {
  auto key = parse_master_key(text);
  if (key) return std::optional(key.take());
  return Error{key.error().code, concat(source, ": ", key.error().message)};
}

}  // namespace

Result<std::optional<MasterKey>> load_master_key(const std::string& file) {
  if (!file.empty()) return parse_from(file, XLFS_TRY(read_text_file(file)));
  for (const std::string name : {"XLFS_KMS_SECRET_KEY", "MINIO_KMS_SECRET_KEY"}) {
    const std::string text = environment_variable(name);
    const std::string path = environment_variable(name + "_FILE");
    if (!text.empty() && !path.empty()) {
      return Error{ErrorCode::kInvalidArgument,
                   concat("set ", name, " or ", name, "_FILE, not both")};
    }
    if (!text.empty()) return parse_from(name, text);
    if (!path.empty()) return load_master_key(path);
  }
  return std::nullopt;
}

}  // namespace xlfs
