#include "fusefs/host/environment.h"

#include <unistd.h>

#include <cstdlib>

#include "fusefs/config/config_file.h"
#include "fusefs/config/paths.h"

namespace xlfs {
namespace {

// `variable` is the XDG variable, and `in_home` its default below the home directory.
Result<std::string> usual_directory(const std::string& variable, std::string_view in_home,
                                    std::string_view for_root) {
  std::string parent = environment_variable(variable);
  if (!parent.starts_with('/')) {
    const std::string home = environment_variable("HOME");
    parent = geteuid() != 0 && home.starts_with('/') ? concat(home, '/', in_home)
                                                     : std::string(for_root);
  }
  return resolve_path(parent + "/xlfs");
}

}  // namespace

std::string environment_variable(const std::string& name) {
  const char* value = std::getenv(name.c_str());
  return value == nullptr ? "" : value;
}

std::vector<std::string> whole_environment() {
  std::vector<std::string> variables;
  for (char** next = environ; *next != nullptr; ++next) variables.emplace_back(*next);
  return variables;
}

Result<std::string> usual_cache_directory() {
  return usual_directory("XDG_CACHE_HOME", ".cache", "/var/cache");
}

Result<std::string> usual_state_directory() {
  return usual_directory("XDG_STATE_HOME", ".local/state", "/var/lib");
}

Result<void> trust_bundle(const std::string& path) {
  const Result<std::string> text = read_text_file(path);
  if (!text) return invalid("the CA bundle: ", text.error().message);
  if (text->find("-----BEGIN CERTIFICATE-----") == std::string::npos) {
    return invalid("the CA bundle ", path, " holds no PEM certificate");
  }
  setenv("SSL_CERT_FILE", XLFS_TRY(resolve_path(path)).c_str(), 1);
  return {};
}

}  // namespace xlfs
