#include "catalog/warehouse/replica_poller.h"

namespace xlfs::catalog {

void ReplicaPoller::start() {
  thread_ = std::jthread([this](const std::stop_token& stop) { run(stop); });
}

void ReplicaPoller::stop() {
  thread_ = {};
}

void ReplicaPoller::wake() {
  const std::lock_guard lock(mutex_);
  woken_ = true;
  changed_.notify_all();
}

void ReplicaPoller::start_cycle_now() {
  const std::lock_guard lock(mutex_);
  woken_ = cycle_wanted_ = true;
  changed_.notify_all();
}

// A warehouse keeps its own failures for the status, and the next cycle tries again.
void ReplicaPoller::attend() {
  for (const auto& warehouse : warehouses_.all()) {
    if (warehouse->wants_attention() && warehouse->prepare() && follows(context_.role)) {
      static_cast<void>(warehouse->follow());
    }
  }
}

bool ReplicaPoller::step(Leg& leg, const Settings& settings) {
  Warehouse& warehouse = *leg.warehouse;
  std::vector<std::string> overdue;
  bool is_done = false;
  const auto followed = warehouse.follow([&](Follower& follower) {
    if (!leg.tables) {
      follower.begin_cycle();
      leg.tables.emplace(follower.behind().begin(), follower.behind().end());
    } else if (leg.tables->empty()) {
      overdue = follower.take_overdue(settings.missing_file_retry);
      is_done = true;
    }
    for (size_t count = 0; count < settings.workers && !leg.tables->empty(); ++count) {
      follower.recheck(leg.tables->back());
      leg.tables->pop_back();
    }
  });
  if (followed && !is_done) return false;
  if (!overdue.empty()) ask_(warehouse.name(), std::move(overdue));
  warehouse.save_or_warn();
  return true;
}

void ReplicaPoller::run(const std::stop_token& stop) {
  std::deque<Leg> legs;
  Instant due = steady_now();
  while (!stop.stop_requested()) {
    std::unique_lock lock(mutex_);
    changed_.wait_until(lock, stop, due, [this] { return woken_; });
    woken_ = false;
    const bool restarts = std::exchange(cycle_wanted_, false);
    lock.unlock();

    attend();
    if (!restarts && steady_now() < due) continue;
    const Settings settings = context_.settings();
    if (restarts || legs.empty()) {
      legs.clear();
      for (auto& warehouse : warehouses_.all()) legs.push_back({std::move(warehouse)});
    }
    if (!legs.empty() && step(legs.front(), settings)) legs.pop_front();
    due = steady_now();
    if (legs.empty()) {
      ++cycles_;
      due += settings.scan_interval;
    } else if (legs.front().tables && !legs.front().tables->empty()) {
      due += settings.table_pause;
    }
  }
}

}  // namespace xlfs::catalog
