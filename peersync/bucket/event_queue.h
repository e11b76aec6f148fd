#pragma once

#include <mutex>

#include "peersync/bucket/event.h"
#include "peersync/bucket/webhook_status.h"
#include "peersync/state/state_batch.h"

namespace xlfs {

// The events that one target has not taken yet, in pages on the drives. For one writer and one
// reader at a time; counts() is for any thread.
class EventQueue {
 public:
  // The references must outlive the queue.
  static Result<std::unique_ptr<EventQueue>> open(std::string_view target, LocalStore& store,
                                                  const Clock& clock, const Logger& logger);

  // Durably adds events, and drops those that would take the queue past `limit`. `logged` events
  // come from the change log, and are skipped if their batch was pushed before.
  Result<void> push(std::vector<Event> logged, std::vector<Event> unlogged, uint64_t limit);
  // Some of the oldest events. Empty only if the queue is.
  Result<std::vector<Event>> front();
  // Durably forgets the first `count` of the `out_of` events that front() gave.
  Result<void> pop(size_t count, size_t out_of);

  QueueCounts counts();

 private:
  struct State {
    uint64_t first_page = 0;
    uint64_t next_page = 0;
    // How many events of the first page have been delivered.
    uint64_t taken = 0;
    BatchId last_batch{};
    QueueCounts counts;
  };

  EventQueue(std::string_view target, LocalStore& store, const Clock& clock, const Logger& logger);
  std::string name_of(std::optional<uint64_t> page) const;
  State state();
  Result<void> commit(StateBatch& batch, const State& next);

  const std::string target_;
  LocalStore& store_;
  const Clock& clock_;
  const Logger& logger_;
  // Held through a change. Taken before `mutex_`.
  std::mutex change_mutex_;
  std::mutex mutex_;
  State state_;
};

}  // namespace xlfs
