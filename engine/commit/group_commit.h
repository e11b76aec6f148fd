#pragma once

#include <condition_variable>
#include <functional>
#include <future>
#include <memory>
#include <mutex>
#include <span>
#include <utility>
#include <vector>

namespace xlfs {

// Gathers the requests of concurrent callers into groups, so that they share the cost of a trip to
// the drives. The first caller of a group serves all of it, and the others wake only once. Groups
// take turns: each starts when the one before has ended its turn. Thread-safe.
template <typename Request>
class GroupCommit {
 public:
  // `end_turn` lets the next group start before this one is done.
  using Server =
      std::function<void(std::span<Request* const> group, const std::function<void()>& end_turn)>;

  // Returns once the request has been served, by this caller's `serve` or by another's.
  void join(Request& request, const Server& serve) {
    std::unique_lock lock(mutex_);
    const bool leads = !forming_;
    if (leads) forming_ = std::make_shared<Group>();
    const std::shared_ptr<Group> group = forming_;
    group->requests.push_back(&request);
    if (!leads) {
      lock.unlock();
      group->is_served.wait();
      return;
    }
    turn_ended_.wait(lock, [this] { return !is_taken_; });
    is_taken_ = true;
    forming_.reset();
    lock.unlock();

    bool has_turn = true;
    const auto end_turn = [&] {
      if (!std::exchange(has_turn, false)) return;
      lock.lock();
      is_taken_ = false;
      lock.unlock();
      turn_ended_.notify_one();
    };
    serve(group->requests, end_turn);
    end_turn();
    group->served.set_value();
  }

 private:
  struct Group {
    std::vector<Request*> requests;
    std::promise<void> served;
    const std::shared_future<void> is_served = served.get_future();
  };

  std::mutex mutex_;
  std::condition_variable turn_ended_;
  bool is_taken_ = false;
  std::shared_ptr<Group> forming_;
};

}  // namespace xlfs
