#pragma once

#include "fusefs/history/history.h"
#include "fusefs/mapping/caller.h"
#include "fusefs/posix/volume.h"

namespace xlfs {

// What an ordinary user may do with old versions: list and restore those that were the user's own,
// of a regular file that the user may use today. Every refusal reads the same, so it gives nothing
// away.
class OwnFiles {
 public:
  // The volume must outlive this object.
  OwnFiles(Volume& volume, const History& history, PosixCaller caller)
      : volume_(volume), history_(history), caller_(std::move(caller)) {}

  Result<KeyScope> locate(std::string_view path);
  // Newest first, with the delete markers among them.
  Result<std::vector<ObjectVersion>> versions(const KeyScope& file);
  // Refuses a version that would give the user more than chmod and chgrp could.
  Result<RestoreReport> restore(const KeyScope& file, const VersionId& id);

 private:
  bool may_use(const KeyScope& file, const ObjectVersion& version, bool restores) const;

  Volume& volume_;
  History history_;
  const PosixCaller caller_;
};

}  // namespace xlfs
