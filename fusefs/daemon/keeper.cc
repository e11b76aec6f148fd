#include "fusefs/daemon/keeper.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/wait.h>

#include <array>
#include <csignal>

#include "engine/base/duration.h"
#include "fusefs/daemon/process.h"
#include "fusefs/daemon/starter.h"
#include "fusefs/host/service_manager.h"

namespace xlfs {
namespace {

using std::chrono::milliseconds;

// After a crash, starts that fail are tried again for this long. The waiting calls then fail.
constexpr auto kGiveUpAfter = 10s;
constexpr auto kPauseBetweenStarts = 50ms;
// A takeover may have to replay a long journal, or wait for a store.
constexpr auto kLongestTakeover = 5min;
constexpr auto kLongestPreparation = 1min;
constexpr auto kLongestHandOver = 30s;
// A process of which the kernel holds one thread is not reported until calls are served again.
constexpr auto kLongestWaitForReport = 300ms;
// Unless systemd has a watchdog, in which case it is half of that one's.
constexpr milliseconds kUsualWatchdog = 1min;
constexpr int kProbesPerTimeout = 6;

class Keeper {
 public:
  Keeper(KeeperOptions options, Channel starter, Descriptor signals)
      : options_(std::move(options)), signals_(std::move(signals)), starter_{std::move(starter)} {}

  Result<void> run() {
    wait_until([this] { return starter_.is_settled(); }, std::nullopt);
    XLFS_TRY(start_server(""));
    options_.on_ready(server_.warnings);
    for (;;) {
      wait_until(
          [this] {
            return !server_.channel || request_ || wants_restart_ || !signal_orders_.empty();
          },
          std::nullopt);
      if (!server_.channel && server_.is_stopping) return outcome();
      if (!server_.channel) {
        note_crash();
        XLFS_TRY(recover(concat("the serving process ", server_.end, "; taking over")));
      }
      for (const char* order : std::exchange(signal_orders_, {})) server_.channel.send(order);
      if (!request_ && !wants_restart_) continue;
      const std::optional<RestartRequest> request = std::exchange(request_, std::nullopt);
      wants_restart_ = false;
      XLFS_TRY(restart(request));
    }
  }

 private:
  struct Starter {
    Channel channel;
    std::optional<Metadata> fixed_settings;
    bool has_served = false;
    std::string failure;

    bool is_settled() const { return !channel || fixed_settings; }
  };
  struct Server {
    Channel channel;
    bool is_ready = false;
    bool is_stopping = false;
    std::string status;
    std::string warnings;
    // Why it did not start, or its last flush failed. Absent until it has said.
    std::optional<std::string> failure;
    // How the process ended, once that is known.
    std::string end;
    bool is_fault = false;
    // For how long it has not been found alive. Absent while it is not expected to be.
    std::optional<milliseconds> silence;
  };

  // Deals with all that happens until `is_done`. Gives false if `limit` passes first.
  bool wait_until(const std::function<bool()>& is_done, std::optional<milliseconds> limit) {
    const milliseconds period = std::min<milliseconds>(watchdog_ / kProbesPerTimeout, 1s);
    for (milliseconds waited{}; !is_done();) {
      if (limit && waited >= *limit) return false;
      const auto restart = held_.find("restart");
      std::array<pollfd, 5> events = {
          {{signals_.get(), POLLIN, 0},
           {server_.channel.descriptor(), POLLIN, 0},
           {starter_.channel.descriptor(), POLLIN, 0},
           {candidate_.channel.descriptor(), POLLIN, 0},
           {restart == held_.end() || request_ ? -1 : restart->second.get(), POLLIN, 0}}};
      const SteadyTime before = steady_now();
      poll(events.data(), events.size(),
           static_cast<int>((limit ? std::min(period, *limit - waited) : period).count()));
      // Time in which the whole daemon was stopped or frozen does not count.
      const milliseconds passed =
          std::min(std::chrono::ceil<milliseconds>(steady_now() - before), period);
      waited += passed;
      if (events[4].revents != 0) request_ = RestartRequest::accept(events[4].fd);
      if (events[0].revents != 0) hear_signal();
      if (events[1].revents != 0) hear_server();
      if (events[2].revents != 0) hear(starter_);
      if (events[3].revents != 0) hear(candidate_);
      watch(passed);
    }
    return true;
  }

  void watch(milliseconds passed) {
    service_manager::feed_watchdog();
    if (!server_.silence || (*server_.silence += passed) < watchdog_) return;
    server_.silence.reset();
    server_.end = concat("hung for ", format_duration(watchdog_));
    server_.is_fault = true;
    starter_.channel.send("kill");
  }

  void hear_signal() {
    const int signal = take_signal(signals_);
    const bool stops = signal == SIGTERM || signal == SIGINT;
    is_told_to_stop_ = is_told_to_stop_ || stops;
    if (stops || signal == SIGHUP) signal_orders_.push_back(stops ? "stop" : "reload");
    while (waitpid(-1, nullptr, WNOHANG) > 0) {
    }
  }

  void hear(Starter& starter) {
    std::optional<Message> message = starter.channel.receive();
    if (!message) {
      starter.channel = Channel();
    } else if (message->kind == "prepared") {
      starter.fixed_settings = std::move(message->fields);
    } else if (message->kind == "failed") {
      starter.failure = message->field("error");
    } else if (message->kind == "ended" && message->number("number") == servers_started_ &&
               server_.end.empty()) {
      server_.end = message->field("cause");
      server_.is_fault = message->number("is_fault") != 0;
    }
  }

  void hear_server() {
    std::optional<Message> message = server_.channel.receive();
    if (!message) {
      server_.channel = Channel();
      return server_.silence.reset();
    }
    const std::string& kind = message->kind;
    for (auto& [name, descriptor] : message->descriptors) held_[name] = std::move(descriptor);
    if (kind == "drop") held_.erase(message->field("name"));
    if (kind == "ready") {
      server_.is_ready = true;
      server_.status = message->field("status");
      server_.warnings = message->field("warnings");
    }
    if (kind == "ready" || (kind == "alive" && server_.silence)) server_.silence = 0ms;
    if (kind == "restart") wants_restart_ = true;
    if (kind == "stopping") {
      server_.is_stopping = true;
      server_.silence.reset();
      held_.clear();
      if (server_.is_ready) service_manager::stopping();
    }
    if (kind == "progress") service_manager::still_stopping(message->field("status"));
    if (kind == "failed" || kind == "stopped") server_.failure = message->field("error");
    if (kind == "drop" || kind == "stopping") server_.channel.send("done");
  }

  // Call this once the server's channel is closed.
  void await_end() {
    wait_until([this] { return !server_.end.empty() || !starter_.channel; }, kLongestWaitForReport);
    if (server_.end.empty()) server_.end = "was killed";
  }

  Result<void> outcome() {
    await_end();
    if (!server_.failure)
      return Error(ErrorCode::kIo, "the serving process ", server_.end,
                   " before its last flush; start again to replay its journal");
    return server_.failure->empty() ? Result<void>() : Error(ErrorCode::kIo, *server_.failure);
  }

  // `notice` is for the new server's log.
  Result<void> start_server(const std::string& notice) {
    const bool is_first = servers_started_++ == 0;
    auto [own, theirs] = XLFS_TRY(Channel::make_pair());
    std::map<std::string, int> descriptors = {{"channel", theirs.descriptor()}};
    for (const auto& [name, descriptor] : held_) {
      if (name != "restart") descriptors[name] = descriptor.get();
    }
    starter_.channel.send("start",
                          {{"number", concat(servers_started_)},
                           {"notice", notice},
                           {"has_served", starter_.has_served ? "1" : "0"},
                           {"follows_fault", follows_fault_ ? "1" : "0"},
                           {"is_detached", options_.is_detached ? "1" : "0"},
                           {"probe_ms", concat((watchdog_ / kProbesPerTimeout).count())},
                           {"pid", concat(getpid())},
                           {"restarts", concat(record_.restarts)},
                           {"crashes", concat(record_.crashes)},
                           {"last_crash_at", concat(unix_ns(record_.last_crash_at))},
                           {"last_crash", record_.last_crash}},
                          descriptors);
    theirs = Channel();
    server_ = {std::move(own)};
    if (!wait_until([this] { return server_.is_ready || !server_.channel; },
                    is_first ? std::nullopt : std::optional(kLongestTakeover))) {
      server_.failure =
          concat("the daemon did not start within ", format_duration(kLongestTakeover));
      kill_server();
    }
    if (server_.is_ready) {
      follows_fault_ = false;
      starter_.has_served = true;
      service_manager::ready(server_.status);
      return {};
    }
    await_end();
    if (server_.failure) return Error(ErrorCode::kIo, *server_.failure);
    if (!is_first) note_crash();
    return Error(ErrorCode::kIo, "the daemon ", server_.end, " while it started",
                 is_first && options_.is_detached ? "; add -f to see its log" : "");
  }

  void kill_server() {
    starter_.channel.send("kill");
    wait_until([this] { return !server_.channel; }, std::nullopt);
  }

  void note_crash() {
    await_end();
    follows_fault_ = server_.is_fault;
    ++record_.crashes;
    record_.last_crash_at = Clock().now();
    record_.last_crash = server_.end;
  }

  // Starts a server after the last one has ended. If that fails, the daemon ends.
  Result<void> recover(const std::string& notice) {
    // A daemon that crashes as soon as it serves must not take all of a core.
    if (steady_now() < std::exchange(last_recovery_, steady_now()) + kPauseBetweenStarts)
      wait_until([] { return false; }, kPauseBetweenStarts);
    for (const SteadyTime end = steady_now() + kGiveUpAfter;;) {
      Result<void> started =
          starter_.channel ? Result<void>() : prepare_candidate(options_.environment);
      if (started && !starter_.channel) starter_ = std::exchange(candidate_, {});
      if (started) started = start_server(notice);
      if (started && is_told_to_stop_) signal_orders_.push_back("stop");
      if (started) return {};
      if (steady_now() > end)
        return Error(ErrorCode::kIo, "no serving process could take over, so the mount has ended: ",
                     started.error().message);
      wait_until([] { return false; }, kPauseBetweenStarts);
    }
  }

  // Runs the program anew as a starter, and checks that its config can take the running one's
  // place.
  Result<void> prepare_candidate(const std::vector<std::string>& environment) {
    auto [own, theirs] = XLFS_TRY(Channel::make_pair());
    if (XLFS_TRY(fork_dependent()) == 0) execute_starter(theirs, environment);
    theirs = Channel();
    own.send("request", fields_of(options_.request));
    candidate_ = {std::move(own)};
    wait_until([this] { return candidate_.is_settled(); }, kLongestPreparation);
    std::string failure = candidate_.failure;
    if (!candidate_.fixed_settings && failure.empty())
      failure =
          concat(options_.program, " did not start as a daemon of this release or a later one");
    for (const auto& [name, value] : candidate_.fixed_settings.value_or(Metadata())) {
      const auto running = starter_.fixed_settings->find(name);
      if (running != starter_.fixed_settings->end() && running->second != value)
        failure = concat(name, " cannot change while the daemon runs; stop it and start it again");
    }
    if (failure.empty()) return {};
    candidate_ = {};
    return invalid(failure);
  }

  [[noreturn]] void execute_starter(const Channel& channel,
                                    std::vector<std::string> environment) const {
    std::vector<char*> variables;
    variables.reserve(environment.size() + 1);
    for (std::string& variable : environment) variables.push_back(variable.data());
    variables.push_back(nullptr);
    if (dup2(channel.descriptor(), kStarterChannel) >= 0 && fcntl(kStarterChannel, F_SETFD, 0) == 0)
      execle(options_.program.c_str(), "xlfs", kStarterWord, nullptr, variables.data());
    channel.send("failed",
                 {{"error", system_error(errno, concat("cannot run ", options_.program)).message}});
    _exit(1);
  }

  // A caller's variables, with ours in the place of the one that describes its own standard error.
  std::vector<std::string> environment_for(const std::optional<RestartRequest>& request) const {
    if (!request || request->environment().empty()) return options_.environment;
    const auto is_stream = [](const std::string& variable) {
      return variable.starts_with("JOURNAL_STREAM=");
    };
    std::vector<std::string> environment = request->environment();
    std::erase_if(environment, is_stream);
    std::ranges::copy_if(options_.environment, std::back_inserter(environment), is_stream);
    return environment;
  }

  // Puts the candidate's server in the running one's place. After a failure there may be no server.
  Result<void> switch_to_candidate() {
    if (server_.channel) {
      server_.silence.reset();
      server_.channel.send("hand over");
      if (!wait_until([this] { return !server_.channel || server_.is_stopping; }, kLongestHandOver))
        kill_server();
    }
    if (server_.is_stopping) return Error(ErrorCode::kUnavailable, "the daemon is stopping");
    std::swap(starter_, candidate_);
    ++record_.restarts;
    Result<void> started = start_server("admin: restarting, with the mount kept");
    if (started) return {};
    --record_.restarts;
    std::swap(starter_, candidate_);
    return started;
  }

  // Fails only if the daemon ends because of it. `request` is absent for a signal.
  Result<void> restart(const std::optional<RestartRequest>& request) {
    const std::vector<std::string> environment = environment_for(request);
    const uint64_t started_before = servers_started_;
    if (!server_.is_stopping) service_manager::reloading();
    Result<void> restarted = prepare_candidate(environment);
    if (restarted) restarted = switch_to_candidate();
    candidate_ = {};
    Result<void> goes_on;
    if (restarted) {
      options_.environment = environment;
    } else if (!server_.is_stopping) {
      if (servers_started_ != started_before)
        goes_on = recover("going back to the last program and config");
      const std::string line = concat("not restarted: ", restarted.error().message);
      server_.channel.send("log", {{"line", line}});
      service_manager::ready(concat(server_.status, "; ", line));
      restarted = goes_on ? Error(ErrorCode::kIo, line, "; the daemon goes on as it was") : goes_on;
    }
    if (request) request->answer(restarted);
    return goes_on;
  }

  KeeperOptions options_;
  const Descriptor signals_;
  const milliseconds watchdog_ =
      service_manager::watchdog_timeout().value_or(2 * kUsualWatchdog) / 2;
  // What the servers have given it to hold, by name.
  std::map<std::string, Descriptor, std::less<>> held_;
  Starter starter_;
  // During a restart, the other starter.
  Starter candidate_;
  Server server_;
  uint64_t servers_started_ = 0;
  bool follows_fault_ = false;
  SteadyTime last_recovery_;
  KeeperRecord record_;

  // What has been asked for, and waits until a server is ready.
  std::vector<const char*> signal_orders_;
  bool is_told_to_stop_ = false;
  bool wants_restart_ = false;
  std::optional<RestartRequest> request_;
};

}  // namespace

Result<void> run_keeper(KeeperOptions options, Channel starter) {
  Descriptor signals = XLFS_TRY(catch_signals({SIGCHLD, SIGTERM, SIGINT, SIGHUP}));
  return Keeper(std::move(options), std::move(starter), std::move(signals)).run();
}

}  // namespace xlfs
