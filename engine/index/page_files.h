#pragma once

#include <mutex>
#include <unordered_map>

#include "engine/base/lru_map.h"
#include "engine/drive/drive_set.h"
#include "engine/index/page.h"

namespace xlfs {

// The pages of the index on the drives, and the ones in use in memory. A file holds one page, or
// several neighbours, so that one read of the disk brings many names. Thread-safe.
class PageFiles {
 public:
  enum class Reach { kDrives, kMemoryOnly };
  struct NewFile {
    uint64_t number = 0;
    std::string bytes;
  };
  // By the number of a file: the drives that have it.
  using Places = std::unordered_map<uint64_t, DriveMask>;

  explicit PageFiles(DriveSet& drives) : drives_(drives) {}

  // kCorrupt says that the page is lost. Any other error may pass.
  Result<std::shared_ptr<const Page>> read(const PageRef& ref, Reach reach = Reach::kDrives);
  // The page as its file has it. It fails as read() does.
  Result<std::string> read_stored(const PageRef& ref);
  // Succeeds if one of `drives` has taken all the files. They are not flushed.
  Result<void> write(DriveMask drives, std::vector<NewFile> files);
  // Gives false if a file may remain on an online drive.
  bool remove(const Places& files);
  // Removes from the online drives each file with a number below `end` that is not in `live`.
  Result<void> remove_others(Places live, uint64_t end);

 private:
  struct Cached {
    uint64_t file = 0;
    std::shared_ptr<const Page> page;
  };

  DriveSet& drives_;
  std::mutex mutex_;
  LruMap<Cached> cache_;
};

}  // namespace xlfs
