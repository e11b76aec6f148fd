#pragma once

#include "engine/base/descriptor.h"
#include "fusefs/mapping/attributes.h"
#include "peersync/backup/backup_cipher.h"

namespace xlfs {

// One file or directory of a backup, as it is to be made.
struct RestoredEntry {
  const backup::Record* record;
  backup::Details details;
  Attributes attributes;
  // The real names, from the bucket's down to its own.
  std::vector<std::string> names;
  // The keys to try, if it is an SSE-C object.
  std::span<const std::string> customer_keys;
};

// Opens the directory that has these names below `top`, and follows no link. What is missing is
// made, open to its owner alone.
Result<Descriptor> open_below(const Descriptor& top, std::span<const std::string> names);

// Sets owner, extended attributes, mode and times of a name in a directory. It sets all that it
// can.
Result<void> set_attributes(const Descriptor& directory, const std::string& name,
                            const Attributes& attributes);

// Whether the name in that directory has the entry's type and bytes. The backup has no digest of
// the plain bytes of an SSE-C object, so that is fetched.
Result<bool> has_content_of(backup::Destination& destination, const backup::BackupCipher* cipher,
                            const Descriptor& directory, const std::string& name,
                            const RestoredEntry& entry);

// Makes a file of any type under `name`, which must be a temporary one. It goes on with a regular
// file that an earlier try has left there. `cipher` may be null unless the entry is sealed.
Result<void> make_file(backup::Destination& destination, const backup::BackupCipher* cipher,
                       const Descriptor& directory, const std::string& name,
                       const RestoredEntry& entry);

}  // namespace xlfs
