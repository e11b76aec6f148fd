#include "engine/base/logger.h"

#include <spdlog/logger.h>
#include <spdlog/sinks/base_sink.h>
#include <spdlog/sinks/stdout_sinks.h>
#include <spdlog/sinks/syslog_sink.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <mutex>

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

// For systemd's journal, which adds the time and takes the priority from the start of each line.
class JournalSink final : public spdlog::sinks::base_sink<std::mutex> {
 public:
  static bool reads_standard_error() {
    const char* stream = std::getenv("JOURNAL_STREAM");
    struct stat status {};
    return stream != nullptr && fstat(STDERR_FILENO, &status) == 0 &&
           stream == concat(status.st_dev, ':', status.st_ino);
  }

 private:
  void sink_it_(const spdlog::details::log_msg& message) override {
    const int priority = message.level >= spdlog::level::err    ? LOG_ERR
                         : message.level == spdlog::level::warn ? LOG_WARNING
                         : message.level == spdlog::level::info ? LOG_INFO
                                                                : LOG_DEBUG;
    const std::string_view text(message.payload.data(), message.payload.size());
    std::fputs(concat('<', priority, '>', text, '\n').c_str(), stderr);
  }
  void flush_() override {}
};

spdlog::sink_ptr make_sink(Logger::Sink sink) {
  if (sink == Logger::Sink::kSyslog) {
    return std::make_shared<spdlog::sinks::syslog_sink_mt>("xlfs", LOG_PID, LOG_DAEMON, false);
  }
  if (JournalSink::reads_standard_error()) return std::make_shared<JournalSink>();
  return std::make_shared<spdlog::sinks::stderr_sink_mt>();
}

}  // namespace

Logger::Logger(Level level, Sink sink)
    : level_(level), logger_(std::make_shared<spdlog::logger>("xlfs", make_sink(sink))) {
  // log() applies the level, so that always() can pass it by.
  logger_->set_level(spdlog::level::debug);
  logger_->set_pattern("%Y-%m-%dT%H:%M:%S.%eZ %l: %v", spdlog::pattern_time_type::utc);
}

void Logger::always(std::string_view message) const {
  logger_->log(spdlog::level::info, spdlog::string_view_t(printable(message)));
}

void Logger::log(Level level, std::string_view message) const {
  if (level < level_) return;
  const std::string line = printable(message);
  logger_->log(spdlog_level(level), spdlog::string_view_t(line));
}

}  // namespace xlfs
