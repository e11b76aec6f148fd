#include <fcntl.h>
#include <unistd.h>

#include <exception>
#include <iostream>

#include "engine/base/text.h"
#include "fusefs/cli/command_line.h"
#include "fusefs/cli/terminal.h"

namespace xlfs {
namespace {

enum ExitStatus { kSuccess = 0, kFailure = 1, kUsage = 2 };

// Were a standard stream closed, a drive's file could get its number and be written over by a log
// line.
void occupy_standard_streams() {
  for (int stream = STDIN_FILENO; stream <= STDERR_FILENO; ++stream) {
    if (fcntl(stream, F_GETFD) < 0 && open("/dev/null", O_RDWR) != stream) _exit(kFailure);
  }
}

ExitStatus run(int argc, char** argv) {
  const Result<Command> command = parse_command_line(argc, argv);
  if (!command) {
    print_notice(command.error().message);
    return kUsage;
  }
  Result<void> outcome = (*command)();
  if (!std::cout.flush() && outcome) outcome = system_error(errno, "cannot write the output");
  if (outcome) return kSuccess;
  print_notice(outcome.error().message);
  return kFailure;
}

}  // namespace
}  // namespace xlfs

int main(int argc, char** argv) {
  xlfs::occupy_standard_streams();
  try {
    return xlfs::run(argc, argv);
  } catch (const std::exception& error) {
    // A reply that lacks a field, or no memory.
    xlfs::print_notice(xlfs::concat("cannot go on: ", error.what()));
    return xlfs::kFailure;
  }
}
