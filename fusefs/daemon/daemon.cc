#include "fusefs/daemon/daemon.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/resource.h>
#include <sys/signalfd.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstdlib>
#include <filesystem>

#include "engine/base/descriptor.h"
#include "fusefs/config/protection.h"
#include "fusefs/daemon/preflight.h"
#include "fusefs/daemon/reload.h"
#include "fusefs/daemon/remote_mount.h"
#include "fusefs/host/heap.h"
#include "fusefs/host/mountpoint.h"
#include "fusefs/host/service_manager.h"
#include "fusefs/host/terminal.h"
#include "fusefs/host/utab.h"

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
Result<Descriptor> catch_signals() {
  for (const int ignored : {SIGPIPE, SIGXFSZ}) std::signal(ignored, SIG_IGN);
  sigset_t signals;
  sigemptyset(&signals);
  for (const int caught : {SIGTERM, SIGINT, SIGHUP}) sigaddset(&signals, caught);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);
  Descriptor descriptor(signalfd(-1, &signals, SFD_CLOEXEC));
  if (!descriptor) return system_error(errno, "cannot wait for signals");
  return descriptor;
}

Result<void> redirect(const std::string& path, int flags, const std::vector<int>& streams) {
  const Descriptor file(open(path.c_str(), flags | O_CLOEXEC, 0600));
  if (!file) return system_error(errno, concat("cannot open ", path));
  for (const int stream : streams) {
    if (dup2(file.get(), stream) < 0) return system_error(errno, concat("cannot use ", path));
  }
  return {};
}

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

// A start that has passed its checks.
struct Launch {
  DaemonRequest request;
  SiteConfig config;
  SourceStarter start;
  std::vector<std::string> warnings;
};

Result<Launch> prepare_launch(const DaemonRequest& request) {
  Launch launch{request};
  launch.config = XLFS_TRY(load_config(request));
  const SiteConfig& config = launch.config;
  if (!config.mountpoint.empty()) {
    XLFS_TRY(check_can_mount(config));
    // The guard comes before all else that can fail, since a failed start is when it is needed.
    if (config.guard) launch.warnings = XLFS_TRY(guard_mountpoint(config.mountpoint));
  }
  XLFS_TRY(check_own_files(config));
  for (std::string& line : exposed_secrets(config)) launch.warnings.push_back(std::move(line));
  launch.start =
      XLFS_TRY(config.urls.empty() ? prepare_site(config) : prepare_remote_mount(config));
  return launch;
}

Result<void> open_log_file(const SiteConfig& config) {
  if (config.log_file.empty()) return {};
  return redirect(config.log_file, O_WRONLY | O_CREAT | O_APPEND, {STDERR_FILENO});
}

std::string service_status(const SiteConfig& config, std::string_view trouble) {
  return concat(config.mountpoint.empty() ? "Running" : "Mounted at ", config.mountpoint,
                config.listen.empty() ? "" : ", listening on ", config.listen,
                trouble.empty() ? "" : "; ", trouble);
}

enum class DaemonEvent { kReload, kStop, kUnmounted };

DaemonEvent next_event(const Descriptor& signals, const RunningSource& source) {
  std::array<pollfd, 2> events = {{{signals.get(), POLLIN, 0}, {source.unmounted_fd(), POLLIN, 0}}};
  while (poll(events.data(), events.size(), -1) <= 0) {
  }
  if (events[1].revents != 0) return DaemonEvent::kUnmounted;
  signalfd_siginfo signal{};
  const bool is_hangup = (events[0].revents & POLLIN) != 0 &&
                         read(signals.get(), &signal, sizeof signal) == sizeof signal &&
                         signal.ssi_signo == SIGHUP;
  return is_hangup ? DaemonEvent::kReload : DaemonEvent::kStop;
}

// `parent`, if it is open, is told and closed once the source is usable.
Result<void> serve(Launch launch, Descriptor& parent) {
  SiteConfig& config = launch.config;
  XLFS_TRY(open_log_file(config));
  const Descriptor signals = XLFS_TRY(catch_signals());
  raise_descriptor_limit();
  return_free_memory_in_background();
  const bool uses_syslog = parent && config.log_file.empty();
  const Logger logger(Logger::Level::kDebug,
                      uses_syslog ? Logger::Sink::kSyslog : Logger::Sink::kStandardError);
  set_process_log_level(config.log_level);
  std::string report(1, kStarted);
  const auto warn = [&logger, &report](const std::string& warning) {
    logger.warn(warning);
    report += printable(warning) + '\n';
  };
  // The warnings are logged now, so that the log has them even if the start fails.
  for (const std::string& warning : launch.warnings) warn(warning);
  const std::unique_ptr<RunningSource> source = XLFS_TRY(launch.start(logger));
  for (const std::string& warning : source->start_warnings()) warn(warning);
  if (const Result<void> listed = list_in_utab(config, launch.request.options); !listed) {
    warn(listed.error().message);
  }
  if (parent) report_to_parent(std::move(parent), report);

  ServiceManager manager(logger);
  manager.ready(service_status(config, {}));
  manager.start_watchdog([&source] { return source->probe(); });
  DaemonEvent event{};
  while ((event = next_event(signals, *source)) == DaemonEvent::kReload) {
    manager.reloading();
    if (const Result<void> opened = open_log_file(config); !opened) {
      logger.error(opened.error().message);
    }
    manager.ready(service_status(config, reload_config(launch.request, config, *source, logger)));
  }

  logger.info(event == DaemonEvent::kUnmounted ? "unmounted; flushing" : "told to stop; flushing");
  manager.stopping();
  Result<void> stopped =
      source->stop([&manager](const std::string& status) { manager.still_stopping(status); });
  unlist_from_utab(config.mountpoint);
  stopped ? logger.info("stopped cleanly") : logger.error(stopped.error().message);
  return stopped;
}

Result<void> serve_detached(Launch launch, const std::vector<int>& inherited, Descriptor& parent) {
  setsid();
  // The socket belongs to whichever service ran the mount command, not to this daemon.
  unsetenv("NOTIFY_SOCKET");
  XLFS_TRY(redirect("/dev/null", O_RDWR, {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}));
  // Inherited descriptors would hold the caller's locks and pipes. They are redirected rather than
  // closed, since a path under /dev/fd could otherwise come to name one of the daemon's files.
  XLFS_TRY(redirect("/dev/null", O_RDWR, inherited));
  return serve(std::move(launch), parent);
}

// Errors that end the program still belong on the caller's standard error.
Result<void> serve_in_foreground(Launch launch) {
  const Descriptor original(fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0));
  Descriptor no_parent;
  Result<void> served = serve(std::move(launch), no_parent);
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
  Launch launch = XLFS_TRY(prepare_launch(request));
  // A working directory would keep its file system busy, and may be the mountpoint itself.
  if (chdir("/") != 0) return system_error(errno, "cannot change to /");
  if (!detach) return serve_in_foreground(std::move(launch));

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
  Result<void> served = serve_detached(std::move(launch), inherited, writer);
  if (!served && writer) report_to_parent(std::move(writer), kFailed + served.error().message);
  return served;
}

}  // namespace xlfs
