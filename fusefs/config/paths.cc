#include "fusefs/config/paths.h"

#include <unistd.h>

#include <array>
#include <climits>
#include <filesystem>
#include <vector>

namespace xlfs {
namespace {

namespace fs = std::filesystem;

constexpr int kMaxSymbolicLinks = 40;

}  // namespace

// Only readlink is used, which the kernel answers for a mountpoint without asking its daemon.
Result<std::string> resolve_path(const std::string& path, bool follow) {
  std::error_code error;
  const fs::path absolute = fs::absolute(path, error);
  if (error) return system_error(error.value(), concat("cannot resolve '", path, "'"));

  std::vector<fs::path> remaining;
  const auto push = [&remaining](const fs::path& names) {
    const std::vector<fs::path> forward(names.begin(), names.end());
    remaining.insert(remaining.end(), forward.rbegin(), forward.rend());
  };
  push(absolute);
  fs::path resolved;
  for (int links = 0; !remaining.empty();) {
    const fs::path name = std::move(remaining.back());
    remaining.pop_back();
    if (name.empty() || name == ".") continue;
    resolved = name == ".." ? resolved.parent_path() : resolved / name;
    if (remaining.empty() && !follow) break;
    std::array<char, PATH_MAX> target{};
    if (readlink(resolved.c_str(), target.data(), target.size() - 1) <= 0) continue;
    if (++links > kMaxSymbolicLinks) return system_error(ELOOP, concat("cannot resolve ", path));
    resolved = resolved.parent_path();
    push(target.data());
  }
  return resolved.string();
}

Result<void> check_no_tilde(std::string_view path) {
  if (path != "~" && !path.starts_with("~/")) return {};
  return invalid("only a shell expands the ~ in '", path, "'; write the whole path");
}

bool is_within(std::string_view path, std::string_view directory) {
  return path.starts_with(directory) &&
         (directory == "/" || path.size() == directory.size() || path[directory.size()] == '/');
}

}  // namespace xlfs
