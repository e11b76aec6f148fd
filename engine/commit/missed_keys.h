#pragma once

#include <set>

#include "engine/commit/commit_record.h"
#include "engine/commit/range_files.h"

namespace xlfs {

// The keys of one erasure set that were changed while one of its drives was away or behind. With
// them, that drive catches up at a cost that grows with what it missed. Thread-safe.
//
// Before the commit log is trimmed, the object paths in it are written to the other drives, in
// files that are named for the batches that they cover. If a stretch has no file, because there was
// no room or the drive was away for too long, the drive is rebuilt from a walk of all keys instead.
class MissedKeys {
 public:
  // A path without a '/' stands for a whole bucket.
  using Paths = std::set<std::string>;
  struct List {
    // It covers the batches above `after`, up to and including `last`.
    uint64_t after = 0;
    uint64_t last = 0;
    Paths paths;
  };

  MissedKeys(DriveSet& drives, std::string directory)
      : drives_(drives), directory_(std::move(directory)) {}

  static void add_paths(const CommitRecord& record, SetId set, Paths& paths);
  // Writes the list durably. A failure leaves a stretch without a file.
  void save(List list);
  // A list that covers the batch after `batch`, if any drive has one.
  std::optional<List> after(uint64_t batch);
  // Call this when no drive lacks anything.
  void clear();

  static std::string encode_file(const Paths& paths);
  static Result<Paths> parse_file(std::string_view bytes);

 private:
  DriveSet& drives_;
  const std::string directory_;
  std::mutex mutex_;
  // The newest list, while it is small enough to be written again with more in it.
  std::optional<List> growing_;
  bool may_have_files_ = true;
};

}  // namespace xlfs
