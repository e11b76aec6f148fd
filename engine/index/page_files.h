#pragma once

#include <mutex>
#include <unordered_map>

#include "engine/base/lru_map.h"
#include "engine/drive/drive_set.h"
#include "engine/index/page.h"

namespace xlfs {

// The pages of the index on the drives, a file for each, and the ones in use in memory.
// Thread-safe.
class PageFiles {
 public:
  enum class Reach { kDrives, kMemoryOnly };
  struct NewFile {
    uint64_t number = 0;
    std::string bytes;
  };
  // By page number: the drives that have it.
  using Places = std::unordered_map<uint64_t, DriveMask>;

  explicit PageFiles(DriveSet& drives) : drives_(drives) {}

  // kCorrupt says that the page is lost. Any other error may pass.
  Result<std::shared_ptr<const Page>> read(const PageRef& ref, Reach reach = Reach::kDrives);
  // Succeeds if one of `drives` has taken all the files. They are not flushed.
  Result<void> write(DriveMask drives, std::vector<NewFile> files);
  // Gives false if a file may remain on an online drive.
  bool remove(const std::vector<PageRef>& pages);
  // Removes from the online drives each page with a number below `end` that is not in `live`.
  Result<void> remove_others(Places live, uint64_t end);

 private:
  Result<std::string> read_file_of(const PageRef& ref);

  DriveSet& drives_;
  std::mutex mutex_;
  LruMap<std::shared_ptr<const Page>> cache_;
};

}  // namespace xlfs
