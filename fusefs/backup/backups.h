#pragma once

#include "fusefs/backup/backup_job.h"

namespace xlfs {

// The backups of a site. Thread-safe.
class Backups final : public CopySource {
 public:
  // Starts those that the site has. One whose settings cannot be read is listed with that error.
  explicit Backups(BackupWiring wiring);
  ~Backups() override;

  // Checks that the destination can be used. A backup that has this name and URL already gets the
  // new settings, and goes on from where it was.
  Result<void> add(const std::string& name, backup::Settings settings);
  // The destination keeps what it has.
  Result<void> remove(const std::string& name);
  Result<std::shared_ptr<BackupJob>> find(const std::string& name);

  // Sorted by name.
  std::vector<BackupStatus> statuses();
  // Whether any backup is storing that snapshot, or will next.
  bool need(const Snapshot& snapshot);

  std::vector<OutsideCopy> find_copies(const std::string& bucket, const std::string& key,
                                       const ObjectVersion& version) override;
  // These two call the function of that purpose in each BackupJob, for a rotation of the master
  // key. The first fails if the state of any backup cannot be read.
  Result<void> save_states();
  Result<void> store_earlier_keys();

 private:
  Result<void> load(const std::string& name);
  std::vector<std::shared_ptr<BackupJob>> jobs();

  const BackupWiring wiring_;
  // Held while a backup is added or removed. Taken before `mutex_`.
  std::mutex change_mutex_;
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<BackupJob>> jobs_;
  std::map<std::string, Error> unreadable_;
};

}  // namespace xlfs
