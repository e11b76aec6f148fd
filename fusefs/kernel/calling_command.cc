#include "fusefs/kernel/calling_command.h"

#include <fstream>
#include <sstream>

#include "engine/base/text.h"
#include "fusefs/kernel/dying_caller.h"

namespace xlfs {
namespace {

// In /proc/PID/stat, counting from the field after the command's name.
constexpr size_t kStartTimeField = 19;

std::string about(std::string_view process, std::string_view file) {
  std::ostringstream text;
  text << std::ifstream(concat("/proc/", process, '/', file)).rdbuf();
  return text.str();
}

}  // namespace

std::string command_with(pid_t thread, std::string_view text) {
  constexpr std::string_view kLabel = "\nTgid:\t";
  if (thread == 0 || !can_see_threads()) return "";
  const std::string status = about(concat(thread), "status");
  const size_t label = status.find(kLabel);
  if (label == std::string::npos) return "";
  const size_t start = label + kLabel.size();
  const std::string process = status.substr(start, status.find('\n', start) - start);
  if (about(process, "cmdline").find(text) == std::string::npos) return "";
  const std::string stat = about(process, "stat");
  const auto fields = split(trim(std::string_view(stat).substr(stat.rfind(')') + 1)), ' ');
  return fields.size() > kStartTimeField ? concat(process, '@', fields[kStartTimeField]) : "";
}

}  // namespace xlfs
