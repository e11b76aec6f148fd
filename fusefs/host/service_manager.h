#pragma once

#include <chrono>
#include <optional>
#include <string_view>

namespace xlfs::service_manager {

// What a daemon tells systemd. They say nothing unless $NOTIFY_SOCKET is set.

// `status` is one line for `systemctl status`.
void ready(std::string_view status);
void reloading();
void stopping();
// Shows progress, and asks for more time.
void still_stopping(std::string_view status);

// How long the unit may go without feed_watchdog(), if it has a watchdog.
std::optional<std::chrono::milliseconds> watchdog_timeout();
void feed_watchdog();

}  // namespace xlfs::service_manager
