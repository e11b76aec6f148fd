#pragma once

#include "peersync/remote/abilities.h"
#include "peersync/remote/leftovers.h"

namespace xlfs::remote {

// Keeps a request whose condition the store ignores from taking another host's write, in a bucket
// that keeps no versions. A host posts a notice before it looks at the key that it will change or
// delete, and a host that has written a key without one looks for a notice afterwards. So at least
// one of the two sees the other. A key has one notice at a time. Thread-safe.
class Notices {
 public:
  // The references must outlive it.
  Notices(S3Client& client, Drive& state) : client_(client), state_(state) {}

  // Posts a notice for the key, after waiting for any other host's notice for it to go.
  Result<Leftover> post(const std::string& bucket, const std::string& key, const Abilities& store);
  // Deletes the notice. Unless `is_posted`, it first checks that the store has this host's notice.
  Result<void> withdraw(const Leftover& notice, bool is_posted);
  // For a store that honours the conditions on a PUT. On any other, each write has a notice.
  Result<void> wait_until_gone(const std::string& bucket, const std::string& key);

 private:
  Result<void> post_exclusively(const Leftover& notice);
  Result<void> post_and_compare(const Leftover& notice);
  // Whether the store lists another notice for the same key that has not expired.
  Result<bool> has_rival(const Leftover& notice);
  Result<void> remove_if_own(const Leftover& notice);

  S3Client& client_;
  Drive& state_;
};

// The refusal of a write that would be safe only if the bucket kept versions.
Error needs_versioning(std::string_view bucket, std::string_view why);

}  // namespace xlfs::remote
