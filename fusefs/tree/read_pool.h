#pragma once

#include <condition_variable>
#include <functional>
#include <list>
#include <mutex>
#include <thread>
#include <vector>

namespace xlfs {

// Threads that help a caller through many reads that each wait for a drive or a server. They are
// started when first needed. Thread-safe.
class ReadPool {
 public:
  explicit ReadPool(size_t threads) : max_threads_(threads) {}
  ~ReadPool();

  // Calls `read` with each number below `count`, or until one call gives false. The helpers share
  // the caller's Interruption.
  void run(size_t count, const std::function<bool(size_t)>& read);

 private:
  struct Job;

  void help();

  const size_t max_threads_;
  std::mutex mutex_;
  std::condition_variable job_added_;
  std::list<Job*> jobs_;
  bool stopping_ = false;
  std::vector<std::jthread> threads_;
};

}  // namespace xlfs
