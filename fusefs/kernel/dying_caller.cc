#include "fusefs/kernel/dying_caller.h"

#include <csignal>
#include <cstdint>
#include <fstream>

#include "engine/base/text.h"

namespace xlfs {

// The kernel turns a fatal signal into a pending SIGKILL for each thread of the process.
bool is_dying(pid_t thread) {
  constexpr std::string_view kField = "SigPnd:";
  std::ifstream status(concat("/proc/", thread, "/status"));
  for (std::string line; std::getline(status, line);) {
    if (!line.starts_with(kField)) continue;
    const auto pending = parse_integer<uint64_t>(trim(line.substr(kField.size())), 16);
    return !pending || (*pending >> (SIGKILL - 1) & 1) != 0;
  }
  return true;
}

}  // namespace xlfs
