#include "fusefs/host/minio_process.h"

#include <algorithm>
#include <filesystem>

#include "fusefs/config/drive_pattern.h"
#include "fusefs/kernel/calling_process.h"

namespace xlfs {
namespace {

namespace fs = std::filesystem;

// The arguments and variables of a MinIO server that may be drive patterns. None for other
// programs.
std::vector<std::string> patterns_of(std::string_view pid) {
  const std::string command = read_process_file(pid, "cmdline");
  const std::vector<std::string_view> words = split(command, '\0');
  const auto server = std::ranges::find(words, "server");
  if (server == words.end() ||
      last_segment_of(words.front()).find("minio") == std::string_view::npos)
    return {};
  std::vector<std::string> patterns(server + 1, words.end());
  const std::string variables = read_process_file(pid, "environ");
  for (const std::string_view entry : split(variables, '\0')) {
    if (!entry.starts_with("MINIO_VOLUMES=") && !entry.starts_with("MINIO_ENDPOINTS=") &&
        !entry.starts_with("MINIO_ARGS="))
      continue;
    for (const std::string_view word : split(entry.substr(entry.find('=') + 1), ' '))
      patterns.emplace_back(word);
  }
  for (std::string& pattern : patterns) {
    // The nodes of a cluster are given as URLs.
    const size_t scheme = pattern.find("://");
    if (scheme != std::string::npos) pattern.erase(0, pattern.find('/', scheme + 3));
  }
  std::erase(patterns, "");
  return patterns;
}

// A process in a container has a root of its own, which only its user and root may look into.
bool names_drive(const fs::path& process, const fs::path& named, const std::string& drive) {
  std::error_code error;
  const fs::path start = process / (named.is_absolute() ? "root" : "cwd");
  const bool can_look = fs::exists(start / ".", error);
  return (can_look || named.is_absolute()) &&
         fs::equivalent(can_look ? start / named.relative_path() : named, drive, error);
}

}  // namespace

Result<void> check_no_minio_serves(const std::vector<std::string>& drives) {
  std::error_code error;
  for (fs::directory_iterator next("/proc", error), end; !error && next != end;
       next.increment(error)) {
    const fs::path& process = next->path();
    const std::string pid = process.filename();
    if (!parse_integer<pid_t>(pid)) continue;
    for (const std::string& pattern : patterns_of(pid)) {
      const auto paths = expand_drive_pattern(pattern);
      for (const std::string& named : paths ? *paths : std::vector<std::string>()) {
        const auto drive = std::ranges::find_if(
            drives, [&](const std::string& own) { return names_drive(process, named, own); });
        if (drive == drives.end()) continue;
        return Error(ErrorCode::kBusy, "MinIO is serving ", *drive, " as process ", pid,
                     "; stop it first, or mount its S3 URL instead");
      }
    }
  }
  return {};
}

}  // namespace xlfs
