#include "fusefs/tree/read_pool.h"

#include <atomic>

#include "engine/base/interruption.h"

namespace xlfs {
namespace {

using namespace std::chrono_literals;

// Reads from memory are quicker than waking a thread, so help is called only for slower ones.
constexpr auto kSlowRead = 80us;

}  // namespace

struct ReadPool::Job {
  const size_t count;
  const std::function<bool(size_t)>& read;
  std::atomic<size_t> next = 0;
  std::atomic<bool> is_interrupted = false;
  // Guarded by the pool's mutex.
  int helpers = 0;
  std::condition_variable helper_left;

  // False if nothing was left.
  bool read_next() {
    const size_t index = next++;
    if (index >= count) return false;
    if (!read(index)) next = count;
    return true;
  }
};

ReadPool::~ReadPool() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  job_added_.notify_all();
}

void ReadPool::run(size_t count, const std::function<bool(size_t)>& read) {
  Job job{count, read};
  const auto start = std::chrono::steady_clock::now();
  for (int done = 0; std::chrono::steady_clock::now() - start <= kSlowRead * (done + 1); ++done) {
    if (!job.read_next()) return;
  }
  if (job.next >= count) return;

  std::unique_lock lock(mutex_);
  jobs_.push_back(&job);
  while (threads_.size() < max_threads_) threads_.emplace_back([this] { help(); });
  lock.unlock();
  job_added_.notify_all();
  while (job.read_next()) {
  }
  lock.lock();
  jobs_.remove(&job);
  while (!job.helper_left.wait_for(lock, 100ms, [&] { return job.helpers == 0; })) {
    job.is_interrupted = Interruption::requested();
  }
}

void ReadPool::help() {
  std::unique_lock lock(mutex_);
  for (;;) {
    job_added_.wait(lock, [this] { return stopping_ || !jobs_.empty(); });
    if (stopping_) return;
    Job& job = *jobs_.front();
    ++job.helpers;
    lock.unlock();
    const Interruption interruption([&job] { return job.is_interrupted.load(); });
    while (job.read_next()) {
    }
    lock.lock();
    jobs_.remove(&job);
    if (--job.helpers == 0) job.helper_left.notify_one();
  }
}

}  // namespace xlfs
