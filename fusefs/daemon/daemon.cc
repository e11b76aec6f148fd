#include "fusefs/daemon/daemon.h"

#include <fcntl.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <filesystem>

#include "engine/base/descriptor.h"
#include "fusefs/config/protection.h"
#include "fusefs/daemon/keeper.h"
#include "fusefs/daemon/preflight.h"
#include "fusefs/daemon/process.h"
#include "fusefs/daemon/remote_mount.h"
#include "fusefs/daemon/starter.h"
#include "fusefs/host/environment.h"
#include "fusefs/host/terminal.h"

namespace xlfs {
namespace {

// The first byte of what a detached daemon tells its parent. Warnings or the error follow.
constexpr char kStarted = '+';
constexpr char kFailed = '-';

// The open descriptors other than the standard streams. Call this before anything is opened.
std::vector<int> inherited_descriptors() {
  std::vector<int> numbers;
  std::error_code error;
  for (std::filesystem::directory_iterator next("/proc/self/fd", error), end; !error && next != end;
       next.increment(error)) {
    const int number = parse_integer<int>(next->path().filename().native()).value_or(-1);
    // The listing's own descriptor has FD_CLOEXEC.
    if (number > STDERR_FILENO && fcntl(number, F_GETFD) == 0) numbers.push_back(number);
  }
  return numbers;
}

void report_to_parent(Descriptor parent, const std::string& report) {
  // If this fails the parent is gone, and there is nobody to tell.
  [[maybe_unused]] const ssize_t written = write(parent.get(), report.data(), report.size());
}

// Makes this process the keeper. `parent`, if it is open, is told and closed once the source is
// usable.
Result<void> keep(std::optional<Launch>& launch, KeeperOptions options, Descriptor& parent) {
  for (const int ignored : {SIGPIPE, SIGXFSZ}) std::signal(ignored, SIG_IGN);
  // Whoever started the daemon may have left it ignored, and then no process could be waited for.
  std::signal(SIGCHLD, SIG_DFL);
  auto [own, theirs] = XLFS_TRY(Channel::make_pair());
  if (XLFS_TRY(fork_dependent()) == 0) {
    own = Channel();
    parent = Descriptor();
    run_starter(*launch, std::move(theirs));
  }
  theirs = Channel();
  options.request = launch->request;
  launch.reset();
  options.on_ready = [&parent](const std::string& warnings) {
    if (parent) report_to_parent(std::move(parent), kStarted + warnings);
  };
  return run_keeper(std::move(options), std::move(own));
}

Result<void> detach_from_caller(const std::vector<int>& inherited) {
  setsid();
  // The socket belongs to whichever service ran the mount command, not to this daemon.
  unsetenv("NOTIFY_SOCKET");
  XLFS_TRY(redirect("/dev/null", O_RDWR, {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}));
  // Inherited descriptors would hold the caller's locks and pipes. They are redirected rather than
  // closed, since a path under /dev/fd could otherwise come to name one of the daemon's files.
  return redirect("/dev/null", O_RDWR, inherited);
}

Result<void> await_start(pid_t child, const Descriptor& pipe) {
  const std::string report = pipe.read_to_end();
  if (report.starts_with(kStarted)) {
    for (const std::string_view line : split(std::string_view(report).substr(1), '\n')) {
      if (!line.empty()) print_notice(concat("warning: ", line));
    }
    return {};
  }
  waitpid(child, nullptr, 0);
  if (report.starts_with(kFailed)) return Error(ErrorCode::kIo, report.substr(1));
  return Error(ErrorCode::kIo, "the daemon died while it started; add -f to see its log");
}

}  // namespace

Result<void> check_daemon(const DaemonRequest& request) {
  SiteConfig config = XLFS_TRY(load_config(request));
  XLFS_TRY(check_own_files(config));
  if (config.urls.empty()) return load_protection(config);
  XLFS_TRY(remote_directories(config));
  return {};
}

Result<void> run_daemon(const DaemonRequest& request, bool detach) {
  const std::vector<int> inherited = inherited_descriptors();
  std::error_code ignored;
  const KeeperOptions options{.program = std::filesystem::read_symlink("/proc/self/exe", ignored),
                              .environment = whole_environment(),
                              .is_detached = detach};
  std::optional<Launch> launch = XLFS_TRY(prepare_launch(request, false));
  // A working directory would keep its file system busy, and may be the mountpoint itself.
  if (chdir("/") != 0) return system_error(errno, "cannot change to /");
  if (Descriptor no_parent; !detach) return keep(launch, options, no_parent);

  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) return system_error(errno, "cannot make a pipe");
  Descriptor reader(ends[0]);
  Descriptor writer(ends[1]);
  const pid_t child = fork();
  if (child < 0) return system_error(errno, "cannot start the daemon");
  if (child > 0) {
    writer = Descriptor();
    return await_start(child, reader);
  }

  reader = Descriptor();
  Result<void> served = detach_from_caller(inherited);
  if (served) served = keep(launch, options, writer);
  if (!served && writer) report_to_parent(std::move(writer), kFailed + served.error().message);
  return served;
}

}  // namespace xlfs
