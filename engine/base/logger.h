#pragma once

#include <memory>
#include <string_view>

#include "engine/base/text.h"

namespace spdlog {
class logger;
}

namespace xlfs {

// One line per message, whatever names it quotes. Thread-safe.
class Logger {
 public:
  enum class Level { kDebug, kInfo, kWarning, kError, kOff };
  enum class Sink { kStandardError, kSyslog };

  explicit Logger(Level level = Level::kInfo, Sink sink = Sink::kStandardError);

  // The message is the pieces, joined by concat().
  void debug(const auto&... pieces) const { log(Level::kDebug, concat(pieces...)); }
  void info(const auto&... pieces) const { log(Level::kInfo, concat(pieces...)); }
  void warn(const auto&... pieces) const { log(Level::kWarning, concat(pieces...)); }
  void error(const auto&... pieces) const { log(Level::kError, concat(pieces...)); }

  // As info(), but whatever the level.
  void always(std::string_view message) const;

 private:
  void log(Level level, std::string_view message) const;

  Level level_;
  std::shared_ptr<spdlog::logger> logger_;
};

}  // namespace xlfs
