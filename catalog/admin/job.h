#pragma once

#include <functional>
#include <mutex>
#include <thread>

#include "catalog/warehouse/warehouse.h"

namespace xlfs::catalog {

// A table or view of a warehouse that a replica does not show in its latest version.
struct LaggingTable {
  std::string warehouse;
  Lag lag;
};

// The status of a piece of background work. Each kind of work fills in what applies to it.
struct JobStatus {
  enum class State { kNone, kRunning, kRetrying, kFailed, kCompleted };

  State state = State::kNone;
  Timestamp started_at;
  std::optional<Timestamp> finished_at;
  uint64_t attempts = 0;
  std::string error;
  std::vector<std::string> warnings;
  std::vector<std::string> backups;
  std::vector<LaggingTable> left_behind;
  uint64_t warehouses = 0;
  // Records written, by Kind.
  std::map<Kind, uint64_t> restated;

  bool is_running() const { return state == State::kRunning || state == State::kRetrying; }
};

// Runs one piece of work at a time on a thread of its own. Thread-safe.
class Job {
 public:
  using Work = std::function<Result<void>(const std::stop_token&)>;

  // The context must outlive the job.
  Job(const Context& context, std::string name) : context_(context), name_(std::move(name)) {}

  // Fails with kBusy while the last work is still running.
  Result<void> start(Work work);
  // Asks the work to end, and waits for that.
  void stop();

  // Waits for the work to end by itself.
  JobStatus wait();
  JobStatus status() const;
  void update(const std::function<void(JobStatus&)>& edit);
  // Adds a warning to the status, and logs it.
  void warn(const std::string& warning);

 private:
  const Context& context_;
  const std::string name_;
  // Taken in this order.
  std::mutex thread_mutex_;
  mutable std::mutex mutex_;
  JobStatus status_;
  std::jthread thread_;
};

}  // namespace xlfs::catalog
