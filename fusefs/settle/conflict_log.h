#pragma once

#include <deque>

#include "engine/base/clock.h"
#include "engine/base/logger.h"
#include "engine/base/time_format.h"
#include "fusefs/mapping/name_escape.h"

namespace xlfs {

// A change that lost against another writer. Paths are "BUCKET/KEY".
struct WriteConflict {
  std::string path;
  // Where this host's bytes are kept. Empty if the change had none.
  std::string copy_path;
  // What happened, in words.
  std::string outcome;
  Timestamp at;
};

// The changes that have lost against other writers since the start. Every call needs the tree's
// lock.
class ConflictLog {
 public:
  ConflictLog(const Clock& clock, const Logger& logger) : clock_(clock), logger_(logger) {}

  void report(std::string path, std::string copy_path, std::string outcome) {
    logger_.warn("conflict on ", path, ": ", outcome);
    ++count_;
    if (recent_.size() == kMaxRecent) recent_.pop_front();
    recent_.push_back({std::move(path), std::move(copy_path), std::move(outcome), clock_.now()});
  }
  uint64_t count() const { return count_; }
  const std::deque<WriteConflict>& recent() const { return recent_; }

 private:
  static constexpr size_t kMaxRecent = 1000;

  const Clock& clock_;
  const Logger& logger_;
  uint64_t count_ = 0;
  std::deque<WriteConflict> recent_;
};

// Gives `name` without its last UTF-8 character.
inline std::string_view shortened(std::string_view name) {
  size_t size = name.size() - 1;
  while (size > 0 && (name[size] & 0xC0) == 0x80) --size;
  return name.substr(0, size);
}

// What a file that lost against another writer is called instead of `name`.
inline std::string conflict_name(std::string_view name, Timestamp now, bool is_partial = false) {
  const std::string suffix =
      concat(".conflict-", format_rfc3339(now), is_partial ? ".partial" : "");
  while (name.size() + suffix.size() > kMaxNameBytes) name = shortened(name);
  return concat(name, suffix);
}

}  // namespace xlfs
