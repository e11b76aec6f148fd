#pragma once

#include <functional>
#include <memory>

namespace xlfs {

// Runs tasks on a bounded number of threads, which start when they are first needed. Thread-safe.
class ThreadPool {
 public:
  explicit ThreadPool(size_t max_threads);
  // Runs the tasks that are still queued, and waits for them.
  ~ThreadPool() { stop(); }

  void submit(std::function<void()> task);
  // Calls `job` with each number below `count`, on the calling thread and on the pool's, until one
  // call gives false. The pool's threads share the caller's Interruption.
  void run_all(size_t count, const std::function<bool(size_t)>& job);

  // A task calls this just before it wakes whoever waits for it. The waiter's next task then goes
  // to the same thread, instead of starting another.
  static void count_as_free();
  // Moves the first thread to the caller's processor.
  void follow_caller();

  // No task may be submitted afterwards. If `waits` is false, the threads are detached instead of
  // joined, which is for tasks that may hang.
  void stop(bool waits = true);

 private:
  struct State;
  // The threads share the state, since detached threads outlive the pool.
  const std::shared_ptr<State> state_;
};

}  // namespace xlfs
