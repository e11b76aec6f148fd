#include "fusefs/kernel/calling_process.h"

#include <fcntl.h>
#include <unistd.h>

#include <csignal>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <map>

#include "engine/base/descriptor.h"
#include "engine/base/text.h"

namespace xlfs {

std::string read_process_file(std::string_view process, std::string_view file) {
  const std::string path = concat("/proc/", process, '/', file);
  return Descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC)).read_to_end();
}

bool can_see_threads() {
  std::error_code ignored;
  return std::filesystem::read_symlink("/proc/self", ignored) == concat(getpid());
}

bool has_given_up(pid_t thread, Patience patience) {
  if (thread == 0 || !can_see_threads()) return false;
  std::map<std::string, uint64_t> masks;
  std::ifstream status(concat("/proc/", thread, "/status"));
  for (std::string line; std::getline(status, line);) {
    const std::vector<std::string_view> fields = split(line, ':');
    if (const auto mask = parse_integer<uint64_t>(trim(fields.back()), 16)) {
      masks.emplace(fields.front(), *mask);
    }
  }
  const auto mask_of = [](std::initializer_list<int> signals) {
    uint64_t mask = 0;
    for (const int signal : signals) mask |= uint64_t{1} << (signal - 1);
    return mask;
  };
  uint64_t handled = masks["SigCgt"];
  if (patience == Patience::kUntilAskedToStop) handled &= ~mask_of({SIGINT, SIGTERM, SIGQUIT});
  const uint64_t harmless =
      handled | masks["SigIgn"] | masks["SigBlk"] |
      mask_of({SIGCHLD, SIGCONT, SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU, SIGURG, SIGWINCH});
  return ((masks["SigPnd"] | masks["ShdPnd"]) & ~harmless) != 0;
}

std::string command_with(pid_t thread, std::string_view text) {
  // In /proc/PID/stat, counting from the field after the command's name.
  constexpr size_t kStartTimeField = 19;
  constexpr std::string_view kLabel = "\nTgid:\t";
  if (thread == 0 || !can_see_threads()) return "";
  const std::string status = read_process_file(concat(thread), "status");
  const size_t label = status.find(kLabel);
  if (label == std::string::npos) return "";
  const size_t start = label + kLabel.size();
  const std::string process = status.substr(start, status.find('\n', start) - start);
  if (read_process_file(process, "cmdline").find(text) == std::string::npos) return "";
  const std::string stat = read_process_file(process, "stat");
  const auto fields = split(trim(std::string_view(stat).substr(stat.rfind(')') + 1)), ' ');
  return fields.size() > kStartTimeField ? concat(process, '@', fields[kStartTimeField]) : "";
}

bool works_for_updatedb(pid_t thread) {
  // Between that updatedb and its find there may be subshells and su.
  constexpr int kMaxGenerations = 6;
  if (thread == 0 || !can_see_threads()) return false;
  std::string process = concat(thread);
  for (int generation = 0; generation < kMaxGenerations && process != "0"; ++generation) {
    const std::string stat = read_process_file(process, "stat");
    if (stat.find(" (updatedb") == stat.find(' ') && !stat.empty()) return true;
    const auto fields = split(trim(std::string_view(stat).substr(stat.rfind(')') + 1)), ' ');
    process = fields.size() > 1 ? fields[1] : "0";
  }
  return false;
}

}  // namespace xlfs
