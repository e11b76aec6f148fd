#pragma once

#include <optional>
#include <string>

#include "engine/api/object.h"

namespace xlfs {

// Remembers where inodes are stored, so that file handles outlive the daemon. Its answers are
// hints, which the caller checks against the store. Thread-safe.
class InodeIndex {
 public:
  virtual ~InodeIndex() = default;
  // `path` is "BUCKET/KEY"; a directory's ends in '/'. Does not wait for I/O.
  virtual void note(InodeNumber inode, std::string path) = 0;
  virtual std::optional<std::string> find(InodeNumber inode) = 0;
  // A stable number from 2 to 2^32 - 1 that no other inode has.
  virtual uint32_t small_number(InodeNumber inode) = 0;
};

}  // namespace xlfs
