#pragma once

#include "engine/parts/encrypted_staging.h"
#include "engine/read/version_opener.h"
#include "engine/roster/pools.h"

namespace xlfs {

// Reads the logs that were set aside because MinIO had run on the drives. It implements
// LocalStore::set_aside_changes() and note_rescued().
class SetAsideLogs {
 public:
  // The references must outlive this object and everything that it returns.
  SetAsideLogs(const Pools& pools, VersionOpener& opener, EncryptedStaging& parts,
               const Logger& logger)
      : pools_(pools), opener_(opener), parts_(parts), logger_(logger) {}

  Result<std::optional<SetAsideChanges>> oldest();
  Result<void> note_rescued(uint64_t epoch);
  // Fails while any logs are still to be rescued.
  Result<void> check_all_rescued();

 private:
  // The set that had the logs of that epoch, or the present set of logs if none has them.
  DriveSet& home_of(uint64_t epoch);
  // Empty if that epoch left nothing, or has been rescued.
  Result<std::optional<DriveState>> last_state_of(uint64_t epoch);
  Result<void> read_commits(const DriveState& last, SetAsideChanges& changes);
  // Null if the key's newest version is no file, or if the store has it whole.
  Result<std::shared_ptr<const OpenVersion>> open_if_lost(KeyChange change,
                                                          const std::map<Uuid, SharedBytes>& logged,
                                                          uint64_t epoch);
  MetaCopies read_staged_meta(SetId set, const std::string& path);

  const Pools& pools_;
  VersionOpener& opener_;
  EncryptedStaging& parts_;
  const Logger& logger_;
};

}  // namespace xlfs
