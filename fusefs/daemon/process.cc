#include "fusefs/daemon/process.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/signalfd.h>

#include <csignal>

namespace xlfs {

Result<Descriptor> catch_signals(std::initializer_list<int> signals) {
  sigset_t set;
  sigemptyset(&set);
  for (const int caught : signals) sigaddset(&set, caught);
  pthread_sigmask(SIG_BLOCK, &set, nullptr);
  Descriptor descriptor(signalfd(-1, &set, SFD_CLOEXEC));
  if (!descriptor) return system_error(errno, "cannot wait for signals");
  return descriptor;
}

int take_signal(const Descriptor& signals) {
  signalfd_siginfo signal{};
  return read(signals.get(), &signal, sizeof signal) == sizeof signal
             ? static_cast<int>(signal.ssi_signo)
             : 0;
}

Result<void> redirect(const std::string& path, int flags, const std::vector<int>& streams) {
  const Descriptor file(open(path.c_str(), flags | O_CLOEXEC, 0600));
  if (!file) return system_error(errno, concat("cannot open ", path));
  for (const int stream : streams) {
    if (dup2(file.get(), stream) < 0) return system_error(errno, concat("cannot use ", path));
  }
  return {};
}

Result<pid_t> fork_dependent() {
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child < 0) return system_error(errno, "cannot start a process");
  if (child == 0 && (prctl(PR_SET_PDEATHSIG, SIGKILL) != 0 || getppid() != parent)) _exit(1);
  return child;
}

}  // namespace xlfs
