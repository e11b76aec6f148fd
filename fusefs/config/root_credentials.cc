#include "fusefs/config/root_credentials.h"

namespace xlfs {
namespace {

// These are MinIO's limits, so that MinIO can take the drives over with the same credentials.
constexpr size_t kMinUserBytes = 3;
constexpr size_t kMinPasswordBytes = 8;

Result<std::optional<Credentials>> first_pair(const Variables& variables,
                                              std::initializer_list<const char*> prefixes) {
  for (const char* prefix : prefixes) {
    const std::string user = concat(prefix, "_USER");
    const std::string password = concat(prefix, "_PASSWORD");
    Credentials found{XLFS_TRY(variables.get(user))};
    found.secret_key = XLFS_TRY(variables.get(password));
    if (found.access_key.empty() && found.secret_key.empty()) continue;
    if (found.access_key.size() < kMinUserBytes || found.secret_key.size() < kMinPasswordBytes) {
      return invalid("set ", user, " to at least ", kMinUserBytes, " characters and ", password,
                     " to at least ", kMinPasswordBytes);
    }
    return std::optional(std::move(found));
  }
  return std::nullopt;
}

}  // namespace

Result<Credentials> root_credentials(const std::string& file, std::string_view purpose) {
  return root_credentials(
      file.empty() ? Variables::of_process() : XLFS_TRY(Variables::of_file(file)), purpose);
}

Result<Credentials> root_credentials(const Variables& variables, std::string_view purpose) {
  auto found = XLFS_TRY(first_pair(variables, {"XLFS_ROOT", "MINIO_ROOT"}));
  if (found) return std::move(*found);
  return Error(ErrorCode::kAccessDenied, purpose,
               " needs root credentials; set XLFS_ROOT_USER and ",
               variables.describe("XLFS_ROOT_PASSWORD"));
}

Result<std::optional<Credentials>> peer_credentials(const std::string& file) {
  if (file.empty()) return first_pair(Variables::of_process(), {"XLFS_PEER"});
  return std::optional(XLFS_TRY(root_credentials(file, "the peer")));
}

}  // namespace xlfs
