#pragma once

#include <condition_variable>
#include <deque>
#include <thread>

#include "engine/base/logger.h"
#include "fusefs/kept/kept_memory.h"

namespace xlfs {

// Appends lines to a file without ever making a caller wait for it. The lines that are not yet
// written lie in kept memory, so a crash loses none. Thread-safe.
class AuditLog {
 public:
  // The references must outlive the log.
  static Result<std::unique_ptr<AuditLog>> open(std::string path, KeptMemory& memory,
                                                const Logger& logger);
  // Writes what the file takes at once.
  ~AuditLog();

  // `line` ends in a newline. It is dropped, and counted, if too many are waiting.
  void add(std::string_view line);
  uint64_t dropped() const { return dropped_; }
  // For a file that has been rotated.
  void reopen() { must_reopen_ = true; }

 private:
  AuditLog(std::string path, KeptMemory& memory, const Logger& logger);
  Result<void> open_file();
  void run(const std::stop_token& stop);
  // Gives false if the file takes no more for now.
  bool write_waiting();

  const std::string path_;
  KeptMemory& memory_;
  const Logger& logger_;
  std::atomic<uint64_t> dropped_ = 0;
  std::atomic<bool> must_reopen_ = false;

  // Only the writing thread uses these.
  Descriptor file_;
  uint64_t reported_drops_ = 0;
  bool is_failing_ = false;

  std::mutex mutex_;
  std::condition_variable_any added_;
  // The first word of each says how much of it has been written.
  std::deque<KeptBlock> waiting_;
  uint64_t waiting_bytes_ = 0;
  std::jthread writer_;
};

}  // namespace xlfs
