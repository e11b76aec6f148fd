#include "fusefs/kernel/dying_caller.h"

#include <unistd.h>

#include <csignal>
#include <cstdint>
#include <filesystem>
#include <fstream>
#include <map>

#include "engine/base/text.h"

namespace xlfs {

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

}  // namespace xlfs
