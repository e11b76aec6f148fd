#pragma once

#include <chrono>

#include "engine/object.h"

namespace xlfs {

// What the mount needs to know of an ObjectStore that other hosts write to as well, and that is
// S3 and no more. Thread-safe.
//
// Such a store learns of their changes only by asking. Whenever an answer shows that something it
// gave out earlier has changed, it tells its listeners, as a batch of Writer::kClient.
class SharedStore {
 public:
  virtual ~SharedStore() = default;

  // How old the store's answers about names and attributes may be.
  virtual std::chrono::milliseconds freshness() const = 0;
  // Asks the server about this key now, as a file is opened. Returns after the listeners have heard
  // of any change. Hold no lock.
  virtual Result<void> refresh(std::string_view bucket, std::string_view key) = 0;

  // Whether a version with this key and metadata could be stored: kNameTooLong or kNoSpace if not.
  // Does no I/O.
  virtual Result<void> check_fits(std::string_view key, const Metadata& user,
                                  const Metadata& system) const = 0;
};

}  // namespace xlfs
