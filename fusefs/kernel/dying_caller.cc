#include "fusefs/kernel/dying_caller.h"

#include <csignal>
#include <cstdint>
#include <fstream>
#include <map>

#include "engine/base/text.h"

namespace xlfs {

bool is_dying(pid_t thread) {
  std::map<std::string, uint64_t> masks;
  std::ifstream status(concat("/proc/", thread, "/status"));
  for (std::string line; std::getline(status, line);) {
    const std::vector<std::string_view> fields = split(line, ':');
    if (const auto mask = parse_integer<uint64_t>(trim(fields.back()), 16)) {
      masks.emplace(fields.front(), *mask);
    }
  }
  if (!masks.contains("SigPnd")) return true;
  uint64_t harmless = masks["SigCgt"] | masks["SigIgn"] | masks["SigBlk"];
  for (const int signal :
       {SIGCHLD, SIGCONT, SIGSTOP, SIGTSTP, SIGTTIN, SIGTTOU, SIGURG, SIGWINCH}) {
    harmless |= uint64_t{1} << (signal - 1);
  }
  return ((masks["SigPnd"] | masks["ShdPnd"]) & ~harmless) != 0;
}

}  // namespace xlfs
