#pragma once

#include "engine/api/record_log.h"
#include "engine/drive/drive_set.h"

namespace xlfs::remote {

// The store that a state directory's changes are meant for.
struct StoreName {
  // Two names are of one store if they share a URL and have the same bucket.
  std::vector<std::string> urls;
  // Empty for all buckets.
  std::string bucket;
};

// The local directory that holds what a remote store does not have yet. It is locked for as long as
// this object lives. Thread-safe.
class StateDirectory {
 public:
  // Refuses a directory that another daemon holds, that holds unsent changes for another store, or
  // that is something else. The logger must outlive it.
  static Result<std::unique_ptr<StateDirectory>> open(const std::string& path, StoreName store,
                                                      const Logger& logger);
  // Takes a numbered directory below `parent`: one that a crash left for this store, or else one
  // that is free.
  static Result<std::unique_ptr<StateDirectory>> open_below(const std::string& parent,
                                                            const StoreName& store,
                                                            const Logger& logger);

  const std::string& path() const { return drive().name(); }
  Drive& drive() const { return drives_.drive(0); }
  // The journal must be destroyed before the StateDirectory.
  Result<std::unique_ptr<RecordLog>> open_journal();
  // Takes the disk back into use after an error, if it works again.
  Result<void> check_online();
  // Frees the directory for any store. Call it once all is sent and the journal is destroyed.
  Result<void> release();

 private:
  StateDirectory(std::shared_ptr<Drive> drive, StoreName store, const Logger& logger);

  Result<void> write_binding(bool is_in_use);

  const StoreName store_;
  const Logger& logger_;
  DriveSet drives_;
};

}  // namespace xlfs::remote
