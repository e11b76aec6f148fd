#pragma once

#include "fusefs/config/site_config.h"

namespace xlfs {

// Remembers, outside the drives, which paths have held a drive and on which mount. A disk that
// fails to mount leaves an empty directory, and only this record tells that from a new directory.
class DriveRegister {
 public:
  explicit DriveRegister(const SiteConfig& config);

  // The config's drives or, if those were drained and have since been wiped, the drives to which
  // the site has moved.
  std::vector<std::string> drives_to_open() const;
  // Whether any of those holds a site, or cannot be examined.
  bool finds_site() const;
  // Checks that drives which hold no site may become a new one. Writes nothing.
  Result<void> check_may_start_anew() const;
  // Whether this empty directory may stand in for a drive that the site has lost.
  Result<void> check_may_fill(const std::string& drive) const;
  // Notes where the drives that hold the site are now. `in_use` are those of all its pools.
  Result<void> record(const std::vector<std::string>& in_use) const;

 private:
  struct Record {
    // Empty if the record is damaged.
    std::string mountpoint;
    // For a drive of the config that has been drained: the site's drives at that time.
    std::vector<std::string> successors;

    friend bool operator==(const Record&, const Record&) = default;
  };

  Result<std::optional<Record>> record_of(const std::string& drive) const;
  static Result<void> write_records(const std::string& place,
                                    const std::map<std::string, Record>& records);
  // The mountpoint that the drive was last on. Gives "" for a damaged record, and nothing for none.
  Result<std::optional<std::string>> last_mount_of(const std::string& drive) const;

  const std::vector<std::string> drives_;
  const bool may_format_;
  // The directories that may hold records. New records go to the first that can be written.
  std::vector<std::string> places_;
};

}  // namespace xlfs
