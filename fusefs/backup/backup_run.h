#pragma once

#include "engine/scan/change_index.h"
#include "fusefs/mapping/attributes.h"
#include "peersync/backup/backup_cipher.h"
#include "peersync/backup/backup_state.h"

namespace xlfs {

// What all the backups of a site share. The references must outlive them.
struct BackupWiring {
  LocalStore& store;
  ChangeIndex& index;
  const Clock& clock;
  const Logger& logger;
  DefaultOwner defaults;
  std::optional<backup::BackupCipher> cipher;
  // How long a run waits for a destination that is away.
  std::chrono::milliseconds outage_wait;
  std::vector<MasterKey> retired_keys;
};

// Stores one snapshot at the destination of the backup `name`, and gives the progress after it. It
// looks only at the paths that changed since the last snapshot, if the change index knows them, and
// counts them in `paths_done`. A file that cannot be read is noted as such, and stops no other.
Result<backup::Progress> store_snapshot(const BackupWiring& wiring, const std::string& name,
                                        const backup::BackupState& state,
                                        backup::Destination& destination,
                                        const std::shared_ptr<const Snapshot>& snapshot,
                                        std::atomic<uint64_t>& paths_done);

// Starts the names of the states in which a backup notes the uploads that are under way.
inline std::string upload_notes_of(std::string_view backup) {
  return concat("backup-uploads/", backup, '/');
}

}  // namespace xlfs
