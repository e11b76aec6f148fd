#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <stop_token>

namespace xlfs {

// Sleeps for `period`, and gives true. Gives false as soon as a stop is asked for.
inline bool sleep_unless_stopped(const std::stop_token& stop, std::chrono::milliseconds period) {
  std::mutex mutex;
  std::condition_variable_any never;
  std::unique_lock lock(mutex);
  return !never.wait_for(lock, stop, period, [&stop] { return stop.stop_requested(); });
}

}  // namespace xlfs
