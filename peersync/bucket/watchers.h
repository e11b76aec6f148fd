#pragma once

#include <atomic>
#include <condition_variable>
#include <deque>
#include <list>

#include "engine/store/local_store.h"
#include "peersync/bucket/event.h"
#include "peersync/bucket/notification.h"
#include "peersync/gateway/route.h"

namespace xlfs {

// The clients of `mc watch`. No event is kept for a client that is not connected. Thread-safe.
class Watchers : ChangeListener {
 public:
  // The store must outlive it, and it must outlive the replies that it gives.
  explicit Watchers(LocalStore& store);
  ~Watchers() override;

  // A reply that streams events of the call's bucket, or of all if it names none.
  Result<http::Response> watch(const Call& call);
  bool any() const { return count_ > 0; }
  void raise(const Event& event);

 private:
  struct Watcher {
    std::string bucket;
    EventFilter filter;
    std::deque<Event> events;
    bool fell_behind = false;
  };

  void on_commit(const CommittedBatch& batch) override;
  Result<std::shared_ptr<Watcher>> subscribe(Watcher watcher);
  Result<void> stream(Watcher& watcher, std::chrono::seconds ping, const http::Request& request,
                      const http::Sink& sink);

  LocalStore& store_;
  std::atomic<size_t> count_ = 0;
  // Guards the list, and the contents of each Watcher in it.
  std::mutex mutex_;
  std::condition_variable wake_;
  std::list<Watcher> watchers_;
};

}  // namespace xlfs
