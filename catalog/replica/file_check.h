#pragma once

#include <atomic>
#include <unordered_map>
#include <unordered_set>

#include "catalog/iceberg/manifests.h"
#include "catalog/records/bucket_files.h"

namespace xlfs::catalog {

// Takes the place of a key, to save memory where there may be millions.
using KeyHash = uint64_t;
inline KeyHash hash_of(std::string_view key) {
  return std::hash<std::string_view>()(key);
}

// What the checks of one warehouse's tables share. Only the counter changes while a check runs.
struct CheckContext {
  const BucketFiles& files;
  const std::atomic<bool>& stopping;
  // Files whose removal has been allowed but may not be committed yet, and since when.
  std::unordered_map<KeyHash, Timestamp> released;
  std::atomic<uint64_t> manifests_opened = 0;
};

struct Finding {
  uint64_t missing_count = 0;
  // The keys of the first few missing files.
  std::vector<std::string> missing;
  // What is wrong with a file that is here.
  std::string fault;
  // A key that must change before the finding can. Empty if the version passes.
  std::string blocker;

  bool passes() const { return blocker.empty(); }
};

// Finds whether the versions of one table or view can be read on this site, and remembers each file
// that it has looked for. For one thread at a time.
class FileCheck {
 public:
  explicit FileCheck(CheckContext& context) : context_(context) {}

  Finding check(const Entry& version, bool is_strict);

  bool awaits(std::string_view key) const { return lacking_.contains(hash_of(key)); }
  // Call this for a file that has come, changed or gone. Gives whether the file was awaited.
  bool forget(std::string_view key);
  // Makes the next check look again for every file that was missing or bad.
  void forget_lacks() { lacking_.clear(); }
  void forget_all();

 private:
  struct Wanted {
    std::string key;
    uint64_t size_bytes = 0;
  };

  void check_snapshot(const iceberg::Snapshot& snapshot, const std::string& metadata_key,
                      bool is_strict, Finding& finding);
  bool check_manifest(const std::string& key, const iceberg::NamedFile& manifest, Finding& finding);
  Result<std::vector<Wanted>> open_manifest(const std::string& key,
                                            const iceberg::NamedFile& manifest);
  bool is_here(const std::string& key, uint64_t size_bytes, Finding& finding);
  void add_lack(Finding& finding, const std::string& key, const std::string& fault);
  void blame(const std::string& key, const Error& error, Finding& finding);

  CheckContext& context_;
  std::unordered_set<KeyHash> present_;
  // Each bad file with what is wrong with it, and each missing file with "".
  std::unordered_map<KeyHash, std::string> lacking_;
  // What the present check has counted. Branches share manifests, and deletion vectors share files.
  std::unordered_set<KeyHash> counted_;
  // What each manifest that was read still waits for.
  std::unordered_map<KeyHash, std::vector<Wanted>> manifests_;
  // The manifest lists that have passed, and whether each passed the strict check.
  std::unordered_map<KeyHash, bool> lists_;
};

}  // namespace xlfs::catalog
