#pragma once

#include <condition_variable>
#include <mutex>
#include <thread>

#include "engine/store/local_store.h"

namespace xlfs {

// Acts on the batches of the change log. Calls to a consumer never overlap.
class ChangeConsumer {
 public:
  virtual ~ChangeConsumer() = default;
  // While this is false, the follower skips the batches and does not keep them in the log.
  virtual bool wants_changes() = 0;
  // Must succeed only once its effects are durable. After a failure or a crash, the same batches
  // are given again. `batches` may be empty.
  virtual Result<void> consume(std::span<const CommittedBatch> batches) = 0;
  // Says that some of the log is gone, as happens after MinIO has run on the drives.
  virtual void missed_changes() = 0;
};

// Shows a consumer every batch, in order and at least once, across restarts. Commits do not wait
// for it. Thread-safe.
class ChangeFollower : ChangeListener {
 public:
  // Keeps the log from where the last run of `name` stopped, so make it before anything releases
  // the log. The references must outlive the follower.
  ChangeFollower(std::string name, ChangeConsumer& consumer, LocalStore& store,
                 const Logger& logger);
  ~ChangeFollower() override;

  // Follows the log on a thread of its own.
  void start();
  // Ends that thread and saves its place.
  void stop();
  // Makes that thread call the consumer soon.
  void wake();
  // Consumes, on this thread, all that has been committed.
  Result<void> catch_up();

 private:
  void on_commit(const CommittedBatch& batch) override;
  void run(const std::stop_token& stop);
  Result<void> advance(const std::stop_token& stop);
  Result<void> save_place(bool is_following);

  const std::string name_;
  ChangeConsumer& consumer_;
  LocalStore& store_;
  const Logger& logger_;

  // Held while the consumer runs. Taken before `mutex_`.
  std::mutex turn_mutex_;
  BatchId place_{};
  bool is_following_ = false;
  bool has_moved_ = false;
  SteadyTime saved_at_;

  std::mutex mutex_;
  std::condition_variable_any wake_;
  BatchId newest_{};
  bool is_woken_ = true;
  std::jthread thread_;
};

}  // namespace xlfs
