#pragma once

#include "engine/store/local_store.h"
#include "peersync/bucket/event.h"
#include "peersync/bucket/notification.h"
#include "peersync/gateway/live_feed.h"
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
  bool any() const { return feed_.has_clients(); }
  void raise(const Event& event) { feed_.publish(event); }

 private:
  void on_commit(const CommittedBatch& batch) override;

  LocalStore& store_;
  LiveFeed<Event> feed_;
};

}  // namespace xlfs
