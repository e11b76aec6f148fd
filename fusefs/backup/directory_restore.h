#pragma once

#include "peersync/backup/backup_catalog.h"
#include "peersync/backup/backup_cipher.h"

namespace xlfs {

struct DirectoryRestore {
  // An existing directory. It gets one directory for each bucket.
  std::string directory;
  // "BUCKET" or "BUCKET/PATH", by the real names, or "" for everything.
  std::string path;
  // Whether a file that is there, and differs, is replaced. Otherwise it is a problem.
  bool overwrites = false;
  // May be null.
  const backup::BackupCipher* cipher = nullptr;
  // The clients' keys of SSE-C objects.
  std::vector<std::string> customer_keys;
};

struct RestoredCounts {
  uint64_t files = 0;
  // Those of them that were there already, as after an interrupted restore.
  uint64_t files_found = 0;
  uint64_t directories = 0;
  uint64_t bytes = 0;
};

// Writes a backup's tree into any file system, several files at once, and flushes that. A file gets
// its name only once its bytes are verified, and no symbolic link is ever followed. What cannot be
// restored is given to `on_problem`, and stops nothing else. Calls to it and to `progress` never
// overlap.
Result<RestoredCounts> restore_directory(
    backup::Destination& destination, const backup::Records& tree, const DirectoryRestore& request,
    const backup::ProblemSink& on_problem,
    const std::function<void(const RestoredCounts&)>& progress);

}  // namespace xlfs
