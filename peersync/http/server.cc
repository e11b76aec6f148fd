#include "peersync/http/server.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <sys/resource.h>
#include <sys/socket.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <condition_variable>
#include <list>
#include <mutex>
#include <system_error>
#include <thread>

#include "peersync/http/connection.h"

namespace xlfs::http {
namespace {

constexpr auto kFullPause = 50ms;
// A connection that has been idle for less than this may have a request on its way.
constexpr auto kDrainedAfter = 100ms;
// How often the threads and sockets of ended connections are collected when nobody connects.
constexpr int kCollectMs = 1000;

// Connections may take only a third of the process's descriptors, since the drives need the rest.
ServerLimits within_descriptor_limit(ServerLimits limits) {
  rlimit descriptors{};
  getrlimit(RLIMIT_NOFILE, &descriptors);
  limits.max_connections = std::min<rlim_t>(limits.max_connections, descriptors.rlim_cur / 3);
  return limits;
}

class ThreadedServer : public Server {
 public:
  ThreadedServer(Listener listener, Handler handler, const Logger& logger,
                 const ServerLimits& limits)
      : listener_(std::move(listener)),
        handler_(std::move(handler)),
        logger_(logger),
        limits_(limits),
        acceptor_([this](const std::stop_token& stop) { accept_until(stop); }) {}

  ~ThreadedServer() override {
    stop_accepting();
    for (const Worker& worker : workers_) worker.connection.interrupt();
    workers_.clear();
  }

  void drain(SteadyTime deadline) override {
    stop_accepting();
    for (Worker& worker : workers_) worker.connection.close_after_reply();
    const auto is_busy = [](const Worker& worker) {
      return !worker.ended && worker.connection.idle_since() > steady_now() - kDrainedAfter;
    };
    std::unique_lock lock(pause_mutex_);
    while (steady_now() < deadline && std::ranges::any_of(workers_, is_busy))
      one_ended_.wait_for(lock, kDrainedAfter / 4);
  }

 private:
  struct Worker {
    Worker(int socket, Certificate* certificate, const ServerLimits& limits)
        : connection(socket, certificate, limits) {}

    Connection connection;
    std::atomic<bool> ended = false;
    std::jthread thread;
  };

  // The socket is not shut down, since another process may go on with it.
  void stop_accepting() {
    acceptor_.request_stop();
    eventfd_write(wakeup_.get(), 1);
    acceptor_ = {};
  }

  void accept_until(const std::stop_token& stop) {
    while (!stop.stop_requested()) {
      std::array<pollfd, 2> waiting = {
          {{listener_.descriptor(), POLLIN, 0}, {wakeup_.get(), POLLIN, 0}}};
      const bool ready = poll(waiting.data(), waiting.size(), kCollectMs) > 0;
      workers_.remove_if([](const Worker& worker) { return worker.ended.load(); });
      if (!ready || stop.stop_requested()) continue;
      if (workers_.size() >= limits_.max_connections || !accept_one()) make_room();
    }
  }

  // False if the process is out of descriptors or threads.
  bool accept_one() {
    const int socket =
        accept4(listener_.descriptor(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK);
    if (socket < 0) return errno == EAGAIN || errno == ECONNABORTED || errno == EINTR;
    const int on = 1;
    setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on);
    Worker& worker = workers_.emplace_back(socket, listener_.certificate(), limits_);
    try {
      worker.thread = std::jthread([this, &worker] {
        worker.connection.serve(handler_, logger_);
        worker.connection.interrupt();
        worker.ended = true;
        one_ended_.notify_one();
      });
    } catch (const std::system_error& failure) {
      logger_.warn("cannot start a thread for a connection: ", failure.what());
      workers_.pop_back();
      return false;
    }
    return true;
  }

  void make_room() {
    const auto oldest = std::ranges::min_element(workers_, [](const Worker& a, const Worker& b) {
      return a.connection.idle_since() < b.connection.idle_since();
    });
    // A connection that has only just gone idle is likely to have a request on its way.
    if (oldest != workers_.end() && oldest->connection.idle_since() < steady_now() - kFullPause) {
      oldest->connection.interrupt();
    }
    std::unique_lock lock(pause_mutex_);
    one_ended_.wait_for(lock, kFullPause);
  }

  const Listener listener_;
  const Handler handler_;
  const Logger& logger_;
  const ServerLimits limits_;
  const Descriptor wakeup_{eventfd(0, EFD_CLOEXEC)};
  std::mutex pause_mutex_;
  std::condition_variable one_ended_;
  // Only the acceptor touches the list while it runs.
  std::list<Worker> workers_;
  std::jthread acceptor_;
};

}  // namespace

std::unique_ptr<Server> Server::start(Listener listener, Handler handler, const Logger& logger,
                                      const ServerLimits& limits) {
  return std::make_unique<ThreadedServer>(std::move(listener), std::move(handler), logger,
                                          within_descriptor_limit(limits));
}

}  // namespace xlfs::http
