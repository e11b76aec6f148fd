#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <list>
#include <memory>

#include "engine/base/clock.h"
#include "peersync/http/message.h"

namespace xlfs {

// Streams items to the clients that are connected, as for `mc watch` and `mc admin trace`. Nothing
// is kept for a client that is not, and publishing never waits for one. Thread-safe.
template <typename Item>
class LiveFeed {
 public:
  struct Wish {
    std::function<bool(const Item&)> selects;
    std::function<std::string(const Item&)> format;
    // Sent at first and then at this interval, so that the connection does not look idle.
    std::string ping;
    std::chrono::seconds ping_every;
  };

  bool has_clients() const { return count_ > 0; }

  void publish(const Item& item) {
    const std::lock_guard lock(mutex_);
    for (Client& client : clients_) {
      if (!client.wish.selects(item)) continue;
      client.fell_behind = client.fell_behind || client.items.size() >= kMaxBacklog;
      if (!client.fell_behind) client.items.push_back(item);
      wake_.notify_all();
    }
  }

  // The feed must outlive the reply. A client that has seen the reply's head misses nothing.
  Result<http::Response> serve(const http::Request& request, Wish wish) {
    const auto client = XLFS_TRY(subscribe(std::move(wish)));
    http::Response response;
    response.headers.set("Content-Type", "text/event-stream");
    response.headers.set("Cache-Control", "no-cache");
    response.stream = [this, client, &request](const http::Sink& sink) {
      return stream(*client, request, sink);
    };
    return response;
  }

 private:
  // Each client holds one of the server's connections.
  static constexpr size_t kMaxClients = 64;
  static constexpr size_t kMaxBacklog = 10'000;
  static constexpr auto kPoll = 200ms;

  struct Client {
    Wish wish;
    std::deque<Item> items;
    bool fell_behind = false;
  };

  Result<std::shared_ptr<Client>> subscribe(Wish wish) {
    const std::lock_guard lock(mutex_);
    if (count_ >= kMaxClients)
      return Error(ErrorCode::kBusy, "64 clients are already watching; stop one of them");
    const auto place = clients_.insert(clients_.end(), Client{std::move(wish)});
    ++count_;
    return std::shared_ptr<Client>(&*place, [this, place](Client*) {
      const std::lock_guard leaving(mutex_);
      clients_.erase(place);
      --count_;
    });
  }

  Result<void> stream(Client& client, const http::Request& request, const http::Sink& sink) {
    SteadyTime next_ping;
    while (!request.abandoned()) {
      if (steady_now() >= next_ping) {
        XLFS_TRY(sink(client.wish.ping));
        next_ping = steady_now() + client.wish.ping_every;
      }
      std::unique_lock lock(mutex_);
      wake_.wait_for(lock, kPoll, [&client] { return !client.items.empty(); });
      const std::deque<Item> items = std::exchange(client.items, {});
      const bool fell_behind = client.fell_behind;
      lock.unlock();
      for (const Item& item : items) XLFS_TRY(sink(client.wish.format(item)));
      // A broken stream tells the client that it has missed something.
      if (fell_behind) return Error(ErrorCode::kBusy, "a watcher fell too far behind");
    }
    return {};
  }

  std::atomic<size_t> count_ = 0;
  // Guards the list, and the items of each client in it.
  std::mutex mutex_;
  std::condition_variable wake_;
  std::list<Client> clients_;
};

}  // namespace xlfs
