#include "fusefs/admin/audit_log.h"

#include <fcntl.h>

#include "engine/base/sleep.h"
#include "engine/base/time_format.h"
#include "fusefs/admin/json.h"

namespace xlfs {
namespace {

constexpr uint64_t kMaxWaitingBytes = 4 << 20;
constexpr size_t kLinesPerWrite = 256;
constexpr auto kGatheringTime = 10ms;
constexpr auto kPauseAfterFailure = 200ms;
constexpr std::string_view kDroppedFact = "audit lines dropped";

}  // namespace

AuditLog::AuditLog(std::string path, KeptMemory& memory, const Logger& logger)
    : path_(std::move(path)), memory_(memory), logger_(logger) {
  dropped_ = reported_drops_ = parse_integer<uint64_t>(memory.fact(kDroppedFact)).value_or(0);
  for (KeptBlock& line : memory.inherited(Kept::kAuditLine)) {
    waiting_bytes_ += line.bytes().size();
    waiting_.push_back(std::move(line));
  }
}

Result<std::unique_ptr<AuditLog>> AuditLog::open(std::string path, KeptMemory& memory,
                                                 const Logger& logger) {
  std::unique_ptr<AuditLog> log(new AuditLog(std::move(path), memory, logger));
  XLFS_TRY(log->open_file());
  log->writer_ = std::jthread(std::bind_front(&AuditLog::run, log.get()));
  return log;
}

AuditLog::~AuditLog() {
  writer_ = {};
  while (file_ && !waiting_.empty() && write_waiting()) {
  }
  if (!waiting_.empty())
    logger_.error(waiting_.size(), " lines could not be written to the audit log ", path_);
}

Result<void> AuditLog::open_file() {
  Descriptor file(
      ::open(path_.c_str(), O_WRONLY | O_APPEND | O_CREAT | O_NONBLOCK | O_CLOEXEC, 0600));
  if (!file) return system_error(errno, concat("cannot open the audit log ", path_));
  file_ = std::move(file);
  return {};
}

void AuditLog::add(std::string_view line) {
  const std::lock_guard lock(mutex_);
  if (waiting_bytes_ > kMaxWaitingBytes) return memory_.set_fact(kDroppedFact, concat(++dropped_));
  waiting_bytes_ += line.size();
  waiting_.push_back(memory_.keep(Kept::kAuditLine, line));
  if (waiting_.size() == 1) added_.notify_one();
}

bool AuditLog::write_waiting() {
  std::string text;
  std::unique_lock lock(mutex_);
  for (size_t i = 0; i < std::min(waiting_.size(), kLinesPerWrite); ++i)
    text += waiting_[i].bytes().substr(waiting_[i].word(0));
  lock.unlock();
  const ssize_t written = write(file_.get(), text.data(), text.size());
  if (written < 0 && errno != EAGAIN && !is_failing_)
    logger_.error(system_error(errno, concat("cannot write the audit log ", path_)).message);
  is_failing_ = written < 0;
  lock.lock();
  for (size_t left = std::max<ssize_t>(written, 0); left > 0;) {
    const KeptBlock& line = waiting_.front();
    const size_t part = std::min(left, line.bytes().size() - line.word(0));
    left -= part;
    if ((line.word(0) += part) < line.bytes().size()) break;
    waiting_bytes_ -= line.bytes().size();
    waiting_.pop_front();
  }
  return written > 0;
}

void AuditLog::run(const std::stop_token& stop) {
  while (!stop.stop_requested()) {
    std::unique_lock lock(mutex_);
    if (waiting_.empty() && dropped_ == reported_drops_) {
      added_.wait(lock, stop, [this] { return !waiting_.empty(); });
      lock.unlock();
      sleep_unless_stopped(stop, kGatheringTime);
      continue;
    }
    const bool reports_drops = waiting_.empty();
    lock.unlock();
    if (reports_drops) {
      const uint64_t dropped = dropped_;
      add(to_text({{"format_version", kJsonFormatVersion},
                   {"time", format_rfc3339(Clock().now())},
                   {"dropped", dropped - std::exchange(reported_drops_, dropped)}}) +
          '\n');
    }
    if (const Result<void> opened = must_reopen_.exchange(false) ? open_file() : Result<void>();
        !opened)
      logger_.error(opened.error().message);
    if (!write_waiting()) sleep_unless_stopped(stop, kPauseAfterFailure);
  }
}

}  // namespace xlfs
