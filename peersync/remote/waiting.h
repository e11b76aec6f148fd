#pragma once

#include <chrono>
#include <condition_variable>
#include <functional>

#include "engine/base/clock.h"
#include "engine/base/interruption.h"
#include "engine/base/result.h"

// Waits that end when the caller's Interruption says so.
namespace xlfs::remote {

Error interrupted();

Result<void> pause_for(std::chrono::milliseconds time);
Result<void> wait_for(std::condition_variable& changed, std::unique_lock<std::mutex>& lock,
                      const std::function<bool()>& is_over);

// Runs `job` for each number below `count`, on up to `width` threads. After a failure that
// `stops_rest` accepts, no more are started. Gives that failure, or else the first.
Result<void> run_in_parallel(
    size_t count, size_t width, const std::function<Result<void>(size_t)>& job,
    const std::function<bool(const Error&)>& stops_rest = [](const Error&) { return true; });

}  // namespace xlfs::remote
