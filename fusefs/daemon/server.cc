#include "fusefs/daemon/server.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/resource.h>

#include <array>
#include <csignal>

#include "engine/base/sleep.h"
#include "fusefs/daemon/process.h"
#include "fusefs/host/heap.h"
#include "fusefs/host/utab.h"

namespace xlfs {
namespace {

// Calls wait no longer than this for the parts of a source to end at a hand-over.
constexpr auto kLongestFarewell = 1s;

void raise_descriptor_limit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  limit.rlim_cur = limit.rlim_max;
  setrlimit(RLIMIT_NOFILE, &limit);
}

Result<void> open_log_file(const SiteConfig& config) {
  if (config.log_file.empty()) return {};
  return redirect(config.log_file, O_WRONLY | O_CREAT | O_APPEND, {STDERR_FILENO});
}

class ServingProcess {
 public:
  ServingProcess(const Launch& launch, KeeperLink& keeper, const Logger& logger)
      : launch_(launch), keeper_(keeper), logger_(logger) {}

  // `notice` is a line for the log from the keeper, or "".
  int run(const std::string& notice, const Result<void>& log_opened,
          std::chrono::milliseconds probe_period) {
    if (const Result<void> started = start(notice, log_opened); !started) {
      // A source that never started ends what it had begun, unless that belongs to the mount.
      if (keeper_.is_takeover()) {
        logger_.error("cannot take over: ", started.error().message);
      } else {
        keeper_.release_all();
        source_.reset();
      }
      channel_.send("failed", {{"error", started.error().message}});
      _exit(1);
    }
    std::jthread watchdog([this, probe_period](const std::stop_token& stop) {
      while (sleep_unless_stopped(stop, probe_period)) {
        const Result<void> alive = source_->probe();
        alive ? channel_.send("alive")
              : logger_.error("the watchdog was not fed: ", alive.error().message);
      }
    });
    const char* const reason = serve();
    logger_.info(reason, "; flushing");
    watchdog = {};
    keeper_.release_all();
    const Result<void> stopped = source_->stop([this](const std::string& status) {
      channel_.send("progress", {{"status", status}});
    });
    unlist_from_utab(config_.mountpoint);
    stopped ? logger_.info("stopped cleanly") : logger_.error(stopped.error().message);
    channel_.send("stopped", {{"error", stopped ? "" : stopped.error().message}});
    return stopped ? 0 : 1;
  }

 private:
  Result<void> start(const std::string& notice, const Result<void>& log_opened) {
    signals_ = XLFS_TRY(catch_signals({SIGTERM, SIGINT, SIGHUP}));
    XLFS_TRY(log_opened);
    raise_descriptor_limit();
    return_free_memory_in_background();
    if (!notice.empty()) logger_.always(notice);
    std::string warnings;
    const auto warn = [this, &warnings](const std::string& warning) {
      logger_.warn(warning);
      warnings += printable(warning) + '\n';
    };
    // The warnings are logged now, so that the log has them even if the start fails.
    for (const std::string& warning : launch_.warnings) warn(warning);
    std::unique_ptr<AuditLog> audit_log;
    if (!config_.audit_log.empty())
      audit_log = XLFS_TRY(AuditLog::open(config_.audit_log, keeper_.memory(), logger_));
    source_ =
        launch_.make_source({keeper_, activity_.emplace(std::move(audit_log), logger_), logger_});
    XLFS_TRY(source_->start());
    keeper_.memory().start_freeing();
    for (const std::string& warning : source_->start_warnings()) warn(warning);
    if (const Result<void> listed =
            keeper_.is_takeover() ? Result<void>() : list_in_utab(config_, launch_.request.options);
        !listed)
      warn(listed.error().message);
    const std::string status =
        concat(config_.mountpoint.empty() ? "Running" : "Mounted at ", config_.mountpoint,
               config_.listen.empty() ? "" : ", listening on ", config_.listen);
    channel_.send("ready", {{"status", status}, {"warnings", warnings}});
    return {};
  }

  // Gives the reason to stop.
  const char* serve() {
    for (;;) {
      std::array<pollfd, 3> events = {{{source_->unmounted_fd(), POLLIN, 0},
                                       {signals_.get(), POLLIN, 0},
                                       {channel_.descriptor(), POLLIN, 0}}};
      if (poll(events.data(), events.size(), -1) <= 0) continue;
      if (events[0].revents != 0) return "unmounted";
      std::optional<Message> order =
          events[1].revents != 0 ? Message{take_signal(signals_) == SIGHUP ? "reload" : "stop"}
                                 : channel_.receive();
      // The keeper has been killed, and this process is about to be.
      if (!order) _exit(1);
      if (order->kind == "stop") return "told to stop";
      if (order->kind == "log") logger_.error(order->field("line"));
      if (order->kind == "reload") reload();
      if (order->kind == "hand over") hand_over();
    }
  }

  void reload() {
    if (const Result<void> opened = open_log_file(config_); !opened)
      logger_.error(opened.error().message);
    if (AuditLog* const log = activity_->audit_log()) log->reopen();
    const Result<std::string> keys = changed_keys(launch_);
    if (keys && keys->empty()) return logger_.info("reopened the logs; no setting has changed");
    if (keys) logger_.info("restarting to change ", *keys);
    channel_.send("restart");
  }

  [[noreturn]] void hand_over() {
    source_->hand_over([] {
      std::thread([] {
        std::this_thread::sleep_for(kLongestFarewell);
        _exit(0);
      }).detach();
    });
    _exit(0);
  }

  const Launch& launch_;
  const SiteConfig& config_ = launch_.config;
  KeeperLink& keeper_;
  const Channel& channel_ = keeper_.channel();
  const Logger& logger_;
  Descriptor signals_;
  std::optional<Activity> activity_;
  std::unique_ptr<RunningSource> source_;
};

}  // namespace

int run_server(const Launch& launch, Message start) {
  prctl(PR_SET_NAME, "xlfs-server");
  const bool uses_syslog = start.number("is_detached") != 0 && launch.config.log_file.empty();
  // This comes first, since a logger looks at where standard error goes.
  const Result<void> log_opened = open_log_file(launch.config);
  const Logger logger(launch.config.log_level,
                      uses_syslog ? Logger::Sink::kSyslog : Logger::Sink::kStandardError);
  const std::string notice = start.field("notice");
  const std::chrono::milliseconds probe_period(start.number("probe_ms"));
  Result<KeeperLink> keeper = KeeperLink::open(std::move(start));
  return keeper ? ServingProcess(launch, *keeper, logger).run(notice, log_opened, probe_period) : 1;
}

}  // namespace xlfs
