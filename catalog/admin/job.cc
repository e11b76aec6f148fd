#include "catalog/admin/job.h"

#include "catalog/warehouse/errors.h"

namespace xlfs::catalog {

Result<void> Job::start(Work work) {
  const std::lock_guard thread_lock(thread_mutex_);
  if (status().is_running()) return wrong_state(concat("a ", name_, " is running already"));
  update([this](JobStatus& status) {
    status = {.state = JobStatus::State::kRunning, .started_at = context_.clock.now()};
  });
  thread_ = std::jthread([this, work = std::move(work)](const std::stop_token& stop) {
    const Result<void> outcome = work(stop);
    const std::string error = outcome ? "" : describe(outcome.error()).message;
    if (outcome) {
      context_.logger.info("the tables ", name_, " is complete");
    } else {
      context_.logger.error("the tables ", name_, " failed: ", error);
    }
    update([&](JobStatus& status) {
      status.state = outcome ? JobStatus::State::kCompleted : JobStatus::State::kFailed;
      status.finished_at = context_.clock.now();
      status.error = error;
    });
  });
  return {};
}

void Job::stop() {
  const std::lock_guard thread_lock(thread_mutex_);
  thread_ = {};
}

JobStatus Job::wait() {
  const std::lock_guard thread_lock(thread_mutex_);
  if (thread_.joinable()) thread_.join();
  return status();
}

JobStatus Job::status() const {
  const std::lock_guard lock(mutex_);
  return status_;
}

void Job::update(const std::function<void(JobStatus&)>& edit) {
  const std::lock_guard lock(mutex_);
  edit(status_);
}

void Job::warn(const std::string& warning) {
  context_.logger.warn("tables ", name_, ": ", warning);
  update([&](JobStatus& status) { status.warnings.push_back(warning); });
}

}  // namespace xlfs::catalog
