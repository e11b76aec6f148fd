#include "fusefs/host/service_manager.h"

#include <systemd/sd-daemon.h>

#include <chrono>
#include <condition_variable>
#include <mutex>

namespace xlfs {
namespace {

// So that a few probes may fail under load without a restart.
constexpr uint64_t kProbesPerTimeout = 6;

}  // namespace

void ServiceManager::ready(std::string_view status) const {
  notify(concat("READY=1\nSTATUS=", printable(status)));
}

void ServiceManager::reloading() const {
  const auto now =
      std::chrono::duration_cast<std::chrono::microseconds>(steady_now().time_since_epoch());
  notify(concat("RELOADING=1\nMONOTONIC_USEC=", now.count()));
}

void ServiceManager::start_watchdog(std::function<Result<void>()> probe) {
  uint64_t timeout_us = 0;
  if (sd_watchdog_enabled(0, &timeout_us) <= 0) return;
  const std::chrono::microseconds pause(timeout_us / kProbesPerTimeout);
  watchdog_ = std::jthread([this, pause, probe = std::move(probe)](const std::stop_token& stop) {
    std::mutex mutex;
    std::condition_variable_any stopped;
    std::unique_lock lock(mutex);
    while (!stop.stop_requested()) {
      if (const Result<void> alive = probe()) {
        notify("WATCHDOG=1");
      } else {
        logger_.error("the watchdog was not fed: ", alive.error().message);
      }
      stopped.wait_for(lock, stop, pause, [] { return false; });
    }
  });
}

void ServiceManager::stopping() {
  notify("STOPPING=1\nSTATUS=Flushing");
  watchdog_ = {};
}

void ServiceManager::still_stopping(std::string_view status) const {
  constexpr std::chrono::microseconds kMoreTime = std::chrono::minutes(5);
  notify(concat("EXTEND_TIMEOUT_USEC=", kMoreTime.count(), "\nSTATUS=", status));
}

void ServiceManager::notify(const std::string& state) const {
  const int result = sd_notify(0, state.c_str());
  if (result < 0) logger_.warn(system_error(-result, "cannot notify systemd").message);
}

}  // namespace xlfs
