#include "engine/base/thread_pool.h"

#include <pthread.h>

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <vector>

#include "engine/base/interruption.h"

namespace xlfs {
namespace {

// The counter that counts the current thread as busy, or null if none does.
thread_local std::atomic<size_t>* counted_in = nullptr;

struct SharedJob {
  std::atomic<size_t> next = 0;
  std::atomic<bool> is_interrupted = false;
  std::mutex mutex;
  std::condition_variable helper_left;
  int helpers = 0;
};

}  // namespace

struct ThreadPool::State {
  size_t max_threads = 0;
  std::atomic<size_t> busy = 0;
  std::mutex mutex;
  std::condition_variable wake;
  std::deque<std::function<void()>> queue;
  std::vector<std::thread> threads;
  int processor = -1;
  bool stopping = false;

  void work() {
    for (;;) {
      std::unique_lock lock(mutex);
      wake.wait(lock, [this] { return stopping || !queue.empty(); });
      if (queue.empty()) return;
      const std::function<void()> task = std::move(queue.front());
      queue.pop_front();
      ++busy;
      counted_in = &busy;
      lock.unlock();
      task();
      count_as_free();
    }
  }
};

ThreadPool::ThreadPool(size_t max_threads) : state_(std::make_shared<State>()) {
  state_->max_threads = max_threads;
}

void ThreadPool::submit(std::function<void()> task) {
  State& state = *state_;
  std::unique_lock lock(state.mutex);
  state.queue.push_back(std::move(task));
  if (state.threads.size() < std::min(state.queue.size() + state.busy, state.max_threads)) {
    try {
      state.threads.emplace_back(&State::work, state_);
    } catch (const std::system_error&) {
      // The process may be out of threads. The pool's existing threads will get to the task.
      if (state.threads.empty()) throw;
    }
  }
  lock.unlock();
  state.wake.notify_one();
}

void ThreadPool::run_all(size_t count, const std::function<bool(size_t)>& job) {
  // A helper that starts after the call has returned finds nothing left, and never uses `job`.
  const auto shared = std::make_shared<SharedJob>();
  const auto work = [shared, count, &job] {
    for (size_t number = shared->next++; number < count; number = shared->next++) {
      if (!job(number)) shared->next = count;
    }
  };
  for (size_t i = 1; i < count && i <= state_->max_threads; ++i) {
    submit([shared, work] {
      std::unique_lock lock(shared->mutex);
      ++shared->helpers;
      lock.unlock();
      const Interruption interruption([&] { return shared->is_interrupted.load(); });
      work();
      lock.lock();
      if (--shared->helpers == 0) shared->helper_left.notify_one();
    });
  }
  work();
  std::unique_lock lock(shared->mutex);
  const auto is_alone = [&] { return shared->helpers == 0; };
  while (!shared->helper_left.wait_for(lock, kInterruptionPoll, is_alone)) {
    if (Interruption::requested()) shared->is_interrupted = true;
  }
}

void ThreadPool::count_as_free() {
  if (counted_in != nullptr) --*std::exchange(counted_in, nullptr);
}

void ThreadPool::follow_caller() {
  const int processor = sched_getcpu();
  const std::lock_guard lock(state_->mutex);
  if (processor < 0 || state_->threads.empty() || processor == state_->processor) return;
  cpu_set_t only{};
  CPU_SET(processor, &only);
  state_->processor = processor;
  pthread_setaffinity_np(state_->threads.front().native_handle(), sizeof only, &only);
}

void ThreadPool::stop(bool waits) {
  std::unique_lock lock(state_->mutex);
  state_->stopping = true;
  std::vector<std::thread> threads = std::exchange(state_->threads, {});
  lock.unlock();
  state_->wake.notify_all();
  for (std::thread& thread : threads) waits ? thread.join() : thread.detach();
}

}  // namespace xlfs
