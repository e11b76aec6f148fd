#pragma once

#include <map>
#include <mutex>
#include <set>
#include <span>

#include "engine/api/fold_report.h"
#include "engine/commit/commit_record.h"

namespace xlfs {

// The size of the patches that the key's current version is made of, or 0 if that is no patch.
uint64_t unfolded_bytes_of(std::string_view key, std::span<const StoredVersion> versions);

// The keys whose current version is a patch, so that a clean stop finds them without a walk.
// UsageLedger feeds it, and saves it with its sums. Thread-safe.
class PatchLedger {
 public:
  // The unfolded bytes, by object path.
  using Keys = std::map<std::string, uint64_t, std::less<>>;

  void add(const CommitRecord& record);
  void set(const std::string& path, uint64_t bytes);

  Keys keys() const;
  Unfolded total() const;
  // The paths of all keys with patches, old or current, that have changed since the last call.
  std::set<std::string> take_changed();

 private:
  void set_locked(const std::string& path, uint64_t bytes);

  mutable std::mutex mutex_;
  Keys keys_;
  uint64_t total_bytes_ = 0;
  std::set<std::string> changed_;
};

}  // namespace xlfs
