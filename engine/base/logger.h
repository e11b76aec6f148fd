#pragma once

#include <memory>
#include <string_view>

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

  void debug(std::string_view message) const { log(Level::kDebug, message); }
  void info(std::string_view message) const { log(Level::kInfo, message); }
  void warn(std::string_view message) const { log(Level::kWarning, message); }
  void error(std::string_view message) const { log(Level::kError, message); }

 private:
  void log(Level level, std::string_view message) const;

  Level level_;
  std::shared_ptr<spdlog::logger> logger_;
};

// From now on no logger of this process writes a message below `level`, whatever its own level is.
// Thread-safe.
void set_process_log_level(Logger::Level level);

}  // namespace xlfs
