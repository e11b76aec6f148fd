#pragma once

#include <functional>
#include <string_view>
#include <thread>

#include "engine/base/logger.h"
#include "engine/base/result.h"

namespace xlfs {

// What a daemon tells systemd. It says nothing unless $NOTIFY_SOCKET is set. For one thread.
class ServiceManager {
 public:
  // The logger must outlive this.
  explicit ServiceManager(const Logger& logger) : logger_(logger) {}

  // `status` is one line for `systemctl status`.
  void ready(std::string_view status) const;
  void reloading() const;
  // If the unit has a watchdog, feeds it from another thread for as long as `probe` succeeds.
  void start_watchdog(std::function<Result<void>()> probe);
  // The probe is not called after this.
  void stopping();
  // Shows progress, and asks for more time.
  void still_stopping(std::string_view status) const;

 private:
  void notify(const std::string& state) const;

  const Logger& logger_;
  std::jthread watchdog_;
};

}  // namespace xlfs
