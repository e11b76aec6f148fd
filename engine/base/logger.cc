#include "engine/base/logger.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/sinks/syslog_sink.h>

#include "engine/base/text.h"

namespace xlfs {
namespace {

spdlog::level::level_enum spdlog_level(Logger::Level level) {
  switch (level) {
    case Logger::Level::kDebug:
      return spdlog::level::debug;
    case Logger::Level::kInfo:
      return spdlog::level::info;
    case Logger::Level::kWarning:
      return spdlog::level::warn;
    case Logger::Level::kError:
      return spdlog::level::err;
    case Logger::Level::kOff:
      break;
  }
  return spdlog::level::off;
}

spdlog::sink_ptr make_sink(Logger::Sink sink) {
  if (sink == Logger::Sink::kStandardError)
    return std::make_shared<spdlog::sinks::stderr_sink_mt>();
  return std::make_shared<spdlog::sinks::syslog_sink_mt>("xlfs", LOG_PID, LOG_DAEMON, false);
}

}  // namespace

Logger::Logger(Level level, Sink sink)
    : level_(level), logger_(std::make_shared<spdlog::logger>("xlfs", make_sink(sink))) {
  logger_->set_level(spdlog_level(level));
  logger_->set_pattern("%Y-%m-%dT%H:%M:%S.%eZ %l: %v", spdlog::pattern_time_type::utc);
}

void Logger::log(Level level, std::string_view message) const {
  if (level < level_) return;
  const std::string line = printable(message);
  logger_->log(spdlog_level(level), spdlog::string_view_t(line));
}

}  // namespace xlfs
