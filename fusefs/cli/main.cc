#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <exception>

#include "fusefs/cli/command_line.h"
#include "fusefs/host/terminal.h"

namespace xlfs {
namespace {

constexpr int kFailure = 1;
constexpr int kUsage = 2;
// mount(8) hands its helper's status on, and has its own meanings.
constexpr int kMountUsage = 1;
constexpr int kMountFailure = 32;

// Were a standard stream closed, a drive's file could get its number and be written over by a log
// line.
void occupy_standard_streams() {
  for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; ++stream) {
    if (fcntl(stream, F_GETFD) < 0 && open("/dev/null", O_RDWR) != stream) _exit(kFailure);
  }
}

int run_program(int argc, char** argv) {
  const ProgramRole role = role_of_program(argc > 0 ? argv[0] : "");
  const bool helps_mount = role == ProgramRole::kMountHelper;
  const Result<Command> command = parse_command_line(role, {argv + std::min(argc, 1), argv + argc});
  if (!command) {
    print_notice(command.error().message);
    return helps_mount ? kMountUsage : kUsage;
  }
  Result<int> status = (*command)();
  if (!flush_output() && status) status = system_error(errno, "cannot write the output");
  if (status) return *status;
  print_notice(status.error().message);
  return helps_mount ? kMountFailure : kFailure;
}

}  // namespace
}  // namespace xlfs

int main(int argc, char** argv) {
  xlfs::occupy_standard_streams();
  try {
    return xlfs::run_program(argc, argv);
  } catch (const std::exception& error) {
    // A daemon's reply lacked a field, or memory ran out.
    xlfs::print_notice(xlfs::concat("cannot go on: ", error.what()));
    return xlfs::kFailure;
  }
}
