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

void ReplicaPoller::postpone_cycle() {
  const std::lock_guard lock(mutex_);
  woken_ = cycle_postponed_ = true;
  changed_.notify_all();
}

// A warehouse keeps its own failures for the status, and the next cycle tries again.
void ReplicaPoller::attend() {
  for (const auto& warehouse : warehouses_.all()) {
    if (warehouse->wants_attention() && warehouse->prepare() && follows(context_.role)) {
      static_cast<void>(warehouse->attend());
    }
  }
}

bool ReplicaPoller::step(Poll& poll, const Settings& settings) {
  Warehouse& warehouse = *poll.warehouse;
  std::vector<std::string> overdue;
  bool is_done = false;
  const auto followed = warehouse.follow([&](Follower& follower) {
    if (!poll.tables) {
      follower.begin_cycle();
      poll.tables.emplace(follower.behind().begin(), follower.behind().end());
    } else if (poll.tables->empty()) {
      overdue = follower.take_overdue(settings.missing_file_retry);
      is_done = true;
    }
    for (size_t count = 0; count < settings.workers && !poll.tables->empty(); ++count) {
      follower.recheck(poll.tables->back());
      poll.tables->pop_back();
    }
  });
  if (followed && !is_done) return false;
  if (!overdue.empty()) ask_(warehouse.name(), std::move(overdue));
  warehouse.save_or_warn();
  return true;
}

void ReplicaPoller::run(const std::stop_token& stop) {
  std::deque<Poll> polls;
  SteadyTime due = steady_now();
  while (!stop.stop_requested()) {
    std::unique_lock lock(mutex_);
    changed_.wait_until(lock, stop, due, [this] { return woken_; });
    woken_ = false;
    const bool restarts = std::exchange(cycle_wanted_, false);
    const bool postpones = std::exchange(cycle_postponed_, false);
    lock.unlock();

    if (postpones) {
      polls.clear();
      due = steady_now() + context_.settings().scan_interval;
    }
    attend();
    if (!restarts && steady_now() < due) continue;
    const Settings settings = context_.settings();
    if (restarts || polls.empty()) {
      polls.clear();
      for (auto& warehouse : warehouses_.all()) polls.push_back({std::move(warehouse)});
    }
    if (!polls.empty() && step(polls.front(), settings)) polls.pop_front();
    due = steady_now();
    if (polls.empty()) {
      ++cycles_;
      due += settings.scan_interval;
    } else if (polls.front().tables && !polls.front().tables->empty()) {
      due += settings.table_pause;
    }
  }
}

}  // namespace xlfs::catalog
