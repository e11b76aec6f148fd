#include "fusefs/host/service_manager.h"

#include <systemd/sd-daemon.h>

#include "engine/base/clock.h"
#include "engine/base/text.h"

namespace xlfs::service_manager {
namespace {

// A failure is ignored, since systemd's own timeouts report it.
void notify(const std::string& state) {
  sd_notify(0, state.c_str());
}

}  // namespace

void ready(std::string_view status) {
  notify(concat("READY=1\nSTATUS=", printable(status)));
}

void reloading() {
  const auto now =
      std::chrono::duration_cast<std::chrono::microseconds>(steady_now().time_since_epoch());
  notify(concat("RELOADING=1\nMONOTONIC_USEC=", now.count()));
}

void stopping() {
  notify("STOPPING=1\nSTATUS=Flushing");
}

void still_stopping(std::string_view status) {
  constexpr std::chrono::microseconds kMoreTime = std::chrono::minutes(5);
  notify(concat("EXTEND_TIMEOUT_USEC=", kMoreTime.count(), "\nSTATUS=", status));
}

std::optional<std::chrono::milliseconds> watchdog_timeout() {
  uint64_t timeout_us = 0;
  if (sd_watchdog_enabled(0, &timeout_us) <= 0) return std::nullopt;
  return std::chrono::milliseconds(timeout_us / 1000);
}

void feed_watchdog() {
  notify("WATCHDOG=1");
}

}  // namespace xlfs::service_manager
