#pragma once

#include "peersync/remote/leftovers.h"
#include "peersync/remote/s3_client.h"

namespace xlfs::remote {

// Keeps a DELETE from taking another host's write, on a store that ignores its condition and keeps
// no versions. A host posts a notice before it looks at the key that it will delete, and a host
// that has written a key looks for a notice afterwards. So at least one of the two sees the other.
// Thread-safe.
class RemovalNotices {
 public:
  // The references must outlive it.
  RemovalNotices(S3Client& client, Drive& state) : client_(client), state_(state) {}

  // Posts a notice for the key, after waiting for any other host's notice for it to go.
  Result<Leftover> post(const std::string& bucket, const std::string& key);
  // Deletes the notice. Unless `is_posted`, it first checks that the store has this host's notice.
  Result<void> withdraw(const Leftover& notice, bool is_posted);
  Result<void> wait_until_gone(const std::string& bucket, const std::string& key);

 private:
  Result<void> remove_if_own(const Leftover& notice);

  S3Client& client_;
  Drive& state_;
};

// The refusal of a write that would be safe only if the bucket kept versions.
Error needs_versioning(std::string_view bucket, std::string_view why);

}  // namespace xlfs::remote
