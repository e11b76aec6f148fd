#include "fusefs/cli/root_credentials.h"

#include <functional>
#include <map>

#include "engine/base/text.h"
#include "fusefs/cli/config_file.h"
#include "fusefs/cli/environment.h"

namespace xlfs {
namespace {

// MinIO's limits, so that it can take the drives over with the same credentials.
constexpr size_t kMinUserBytes = 3;
constexpr size_t kMinPasswordBytes = 8;

// Gives "" for a variable that is not set.
using Variables = std::function<std::string(const std::string& name)>;

Result<Variables> from_file(const std::string& path) {
  const std::string text = XLFS_TRY(read_text_file(path));
  std::map<std::string, std::string> values;
  size_t number = 0;
  for (std::string_view line : split(text, '\n')) {
    ++number;
    if (line.ends_with('\r')) line.remove_suffix(1);
    line = trim(line);
    if (line.empty() || line.starts_with('#')) continue;
    if (line.starts_with("export ")) line.remove_prefix(7);
    const size_t equals = line.find('=');
    if (equals == std::string_view::npos) {
      return Error{ErrorCode::kInvalidArgument, concat(path, ':', number, ": expected NAME=VALUE")};
    }
    std::string_view value = trim(line.substr(equals + 1));
    if (value.size() >= 2 && value.front() == value.back() &&
        (value.front() == '"' || value.front() == '\'')) {
      value = value.substr(1, value.size() - 2);
    }
    values[std::string(trim(line.substr(0, equals)))] = value;
  }
  return Variables([values](const std::string& name) {
    const auto found = values.find(name);
    return found == values.end() ? std::string() : found->second;
  });
}

Result<std::optional<Credentials>> first_pair(const Variables& variables,
                                              std::initializer_list<const char*> prefixes) {
  for (const char* prefix : prefixes) {
    const std::string user = concat(prefix, "_USER");
    const std::string password = concat(prefix, "_PASSWORD");
    Credentials found{variables(user), variables(password)};
    if (found.access_key.empty() && found.secret_key.empty()) continue;
    if (found.access_key.size() < kMinUserBytes || found.secret_key.size() < kMinPasswordBytes) {
      return Error{ErrorCode::kInvalidArgument,
                   concat("set ", user, " to at least ", kMinUserBytes, " characters and ",
                          password, " to at least ", kMinPasswordBytes)};
    }
    return std::optional(std::move(found));
  }
  return std::nullopt;
}

}  // namespace

Result<Credentials> root_credentials(const std::string& file, std::string_view purpose) {
  const Variables variables = file.empty() ? environment_variable : XLFS_TRY(from_file(file));
  auto found = XLFS_TRY(first_pair(variables, {"XLFS_ROOT", "MINIO_ROOT"}));
  if (found) return std::move(*found);
  return Error{ErrorCode::kAccessDenied,
               concat(purpose, " needs root credentials; set XLFS_ROOT_USER and XLFS_ROOT_PASSWORD",
                      file.empty() ? "" : " in ", file)};
}

Result<std::optional<Credentials>> peer_credentials(const std::string& file) {
  if (file.empty()) return first_pair(environment_variable, {"XLFS_PEER"});
  return std::optional(XLFS_TRY(root_credentials(file, "the peer")));
}

}  // namespace xlfs
