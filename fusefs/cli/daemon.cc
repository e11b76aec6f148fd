#include "fusefs/cli/daemon.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <algorithm>
#include <array>
#include <csignal>
#include <cstdlib>

#include "engine/base/text.h"
#include "fusefs/cli/descriptor.h"
#include "fusefs/cli/master_key.h"
#include "fusefs/cli/preflight.h"
#include "fusefs/cli/site.h"
#include "fusefs/cli/terminal.h"

namespace xlfs {
namespace {

// The first byte of what a detached daemon tells its parent. Warnings or the error follow.
constexpr char kStarted = '+';
constexpr char kFailed = '-';

void raise_descriptor_limit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

// Every thread inherits the mask, so the signals arrive only through the descriptor.
Result<Descriptor> catch_stop_signals() {
  for (const int ignored : {SIGPIPE, SIGHUP, SIGXFSZ}) std::signal(ignored, SIG_IGN);
  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGTERM);
  sigaddset(&signals, SIGINT);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  Descriptor descriptor(signalfd(-1, &signals, SFD_CLOEXEC));
  if (!descriptor) return system_error(errno, "cannot wait for signals");
  return descriptor;
}

Result<void> redirect(const std::string& path, int flags, std::initializer_list<int> streams) {
  const Descriptor file(open(path.c_str(), flags | O_CLOEXEC, 0600));
  if (!file) return system_error(errno, concat("cannot open ", path));
  for (const int stream : streams) {
    if (dup2(file.get(), stream) < 0) return system_error(errno, concat("cannot use ", path));
  }
  return {};
}

void report_to_parent(Descriptor parent, const std::string& report) {
  // If this fails the parent is gone, and there is nobody to tell.
  [[maybe_unused]] const ssize_t written = write(parent.get(), report.data(), report.size());
}

// `parent`, if it is open, is told and closed once the site is usable.
Result<void> serve(const SiteConfig& config, ServiceOptions wire, Descriptor& parent) {
  const Descriptor signals = XLFS_TRY(catch_stop_signals());
  raise_descriptor_limit();
  const bool uses_syslog = parent && config.log_file.empty();
  const Logger logger(config.log_level,
                      uses_syslog ? Logger::Sink::kSyslog : Logger::Sink::kStandardError);
  const std::unique_ptr<Site> site = XLFS_TRY(Site::start(config, std::move(wire), logger));

  std::vector<std::string> warnings = site->start_warnings();
  if (parent) {
    std::string report(1, kStarted);
    for (const std::string& warning : warnings) report += printable(warning) + '\n';
    report_to_parent(std::move(parent), report);
  }
  std::array<pollfd, 2> events = {{{signals.get(), POLLIN, 0}, {site->unmounted_fd(), POLLIN, 0}}};
  while (poll(events.data(), events.size(), -1) < 0 && errno == EINTR) continue;

  logger.info(events[1].revents != 0 ? "unmounted; flushing" : "told to stop; flushing");
  Result<void> stopped = site->stop();
  stopped ? logger.info("stopped cleanly") : logger.error(stopped.error().message);
  return stopped;
}

Result<void> serve_detached(const SiteConfig& config, ServiceOptions wire, Descriptor& parent) {
  setsid();
  XLFS_TRY(redirect("/dev/null", O_RDWR, {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}));
  if (!config.log_file.empty()) {
    XLFS_TRY(redirect(config.log_file, O_WRONLY | O_CREAT | O_APPEND, {STDERR_FILENO}));
  }
  return serve(config, std::move(wire), parent);
}

// Errors that end the program still belong on the caller's standard error.
Result<void> serve_in_foreground(const SiteConfig& config, ServiceOptions wire) {
  const Descriptor original(fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0));
  if (!config.log_file.empty()) {
    XLFS_TRY(redirect(config.log_file, O_WRONLY | O_CREAT | O_APPEND, {STDERR_FILENO}));
  }
  Descriptor no_parent;
  Result<void> served = serve(config, std::move(wire), no_parent);
  dup2(original.get(), STDERR_FILENO);
  return served;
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
  if (report.starts_with(kFailed)) return Error{ErrorCode::kIo, report.substr(1)};
  return Error{ErrorCode::kIo, "the daemon died while it started; add -f to see its log"};
}

}  // namespace

Result<void> run_site(const SiteConfig& given, bool detach) {
  SiteConfig config = given;
  config.master_key = XLFS_TRY(load_master_key(config.kms_key_file));
  ServiceOptions wire = XLFS_TRY(preflight(config));
  // A working directory would keep its file system busy, and may be the mountpoint itself.
  if (chdir("/") != 0) return system_error(errno, "cannot change to /");
  if (!detach) return serve_in_foreground(config, std::move(wire));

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
  Result<void> served = serve_detached(config, std::move(wire), writer);
  if (!served && writer) report_to_parent(std::move(writer), kFailed + served.error().message);
  return served;
}

}  // namespace xlfs
