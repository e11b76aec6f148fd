#pragma once

#include <map>
#include <set>
#include <unordered_set>

#include "engine/commit/commit_record.h"

namespace xlfs {

// A record holds the whole xl.meta of each key, with the bytes of its inline versions. A small file
// is usually changed again a moment after it was made, by the mark that a peer has it. That second
// record *borrows* the bytes from the first, provided that no flush of the drives began in between,
// so that the two are redone or trimmed together.

// Knows what has been logged since the last flush began. Not thread-safe.
class PayloadLender {
 public:
  // Sets KeyChange::borrowed and KeyChange::is_unflushed, before the record is encoded.
  void lend_to(CommitRecord& record) const;
  // Call this once the record is durable.
  void note_logged(const CommitRecord& record);
  void note_flush();

 private:
  // The data directories of the inline versions that have been logged.
  std::set<Uuid> logged_;
  std::unordered_set<std::string> new_paths_;
};

// Whether the key has an inline version without its bytes.
bool lacks_payload(const KeyChange& key);

// Gives decoded records the bytes that they borrowed, in two passes over the log.
class BorrowedPayloads {
 public:
  void note_wanted(const CommitRecord& record);
  // Records must be filled in the log's order.
  void fill(CommitRecord& record);

 private:
  // By data directory. Null until the record that has the bytes has been seen.
  std::map<Uuid, SharedBytes> wanted_;
};

}  // namespace xlfs
