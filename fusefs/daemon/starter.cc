#include "fusefs/daemon/starter.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <array>
#include <csignal>
#include <cstring>

#include "fusefs/config/options.h"
#include "fusefs/daemon/process.h"
#include "fusefs/daemon/server.h"

namespace xlfs {
namespace {

Metadata describe_end(const std::string& number, int status) {
  const int signal = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
  const std::string cause =
      signal == 0 ? concat("exited with status ", WEXITSTATUS(status))
                  : concat("was ended by signal ", signal, " (", sigdescr_np(signal), ')');
  return {{"number", number},
          {"cause", cause},
          {"is_fault", signal != 0 && signal != SIGKILL ? "1" : "0"}};
}

}  // namespace

void run_starter(const Launch& launch, Channel keeper) {
  prctl(PR_SET_NAME, "xlfs-starter");
  // The others are blocked because they may be sent to all processes of the daemon.
  Result<Descriptor> signals = catch_signals({SIGCHLD, SIGTERM, SIGINT, SIGHUP});
  if (!signals) _exit(1);
  keeper.send("prepared", fixed_settings(launch.config));
  // The keeper's number for each serving process that has not been seen to end.
  std::map<pid_t, std::string> servers;
  for (;;) {
    std::array<pollfd, 2> events = {
        {{signals->get(), POLLIN, 0}, {keeper.descriptor(), POLLIN, 0}}};
    if (poll(events.data(), events.size(), -1) <= 0) continue;
    if (events[0].revents != 0) take_signal(*signals);
    int status = 0;
    for (pid_t ended = 0; (ended = waitpid(-1, &status, WNOHANG)) > 0; servers.erase(ended))
      keeper.send("ended", describe_end(servers[ended], status));
    if (events[1].revents == 0) continue;
    std::optional<Message> order = keeper.receive();
    if (!order) _exit(0);
    for (const auto& [pid, number] : servers) {
      if (order->kind == "kill") kill(pid, SIGKILL);
    }
    if (order->kind != "start") continue;
    const Result<pid_t> child = fork_dependent();
    if (!child)
      keeper.send("ended", {{"number", order->field("number")}, {"cause", child.error().message}});
    if (child && *child != 0) servers[*child] = order->field("number");
    if (!child || *child != 0) continue;
    keeper = Channel();
    *signals = Descriptor();
    std::exit(run_server(launch, std::move(*order)));
  }
}

Result<int> run_new_starter() {
  if (fcntl(kStarterChannel, F_SETFD, FD_CLOEXEC) != 0)
    return invalid("only a running daemon may use this command");
  Channel keeper{Descriptor(kStarterChannel)};
  const std::optional<Message> first = keeper.receive();
  if (!first) return invalid("only a running daemon may use this command");
  const DaemonRequest request = request_in(*first);
  // The directory matters only to a source that is given as a relative path.
  const bool is_there = chdir(request.directory.c_str()) == 0;
  const bool is_relative = !request.source.starts_with('/') && !is_url(request.source);
  const Result<Launch> launch = is_there || !is_relative ? prepare_launch(request, true)
                                                         : system_error(errno, request.directory);
  if (launch && chdir("/") == 0) run_starter(*launch, std::move(keeper));
  keeper.send("failed", {{"error", launch ? "cannot change to /" : launch.error().message}});
  return 1;
}

}  // namespace xlfs
