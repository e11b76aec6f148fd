#pragma once

#include <chrono>

#include "engine/api/object_store.h"

namespace xlfs {

// In the system metadata of a PutVersion or DeleteKey, and never stored: the ETag that the key must
// have, or "" if it must be absent. Without it the operation is unconditional.
constexpr std::string_view kExpectedEtag = "expected-etag";
// Likewise in a PutVersion: the key under which the store has had this file until now. A store that
// keeps more metadata than it shows carries that over from there.
constexpr std::string_view kContinuedKey = "continued-key";
// Likewise: set if some of the bytes are still those of the object that the put replaces, so that
// the mount could not make the put again if that object were lost.
constexpr std::string_view kNeedsReplaced = "needs-replaced";
// In the user metadata of an object that the server encrypts. The keys of the other encryption
// settings start with this one.
constexpr std::string_view kServerEncryption = "x-amz-server-side-encryption";

// A plain S3 server as a store, which other hosts may write to as well. Thread-safe.
//
// It promises less than a site's store does:
// - A batch is not atomic. Its puts and deletes must be independent, and run in any order. After a
//   failure any of them may have happened; kPreconditionFailed says that a key or the source of a
//   copy was not as expected. There is no journal mark.
// - It has no history, and tells no listener of anything.
// - A part whose object another host has replaced fails with kStale. One whose object this store
//   replaces stays readable, except for the ranges that a new version of the same file changed.
// - Any call that reaches the server may fail with kUnavailable or kInterrupted.
class SharedStore : public ObjectStore {
 public:
  // What the caller of refresh() will do next.
  enum class Next { kNothing, kRead };

  // How old the store's answers about names and attributes may be.
  virtual std::chrono::milliseconds freshness() const = 0;
  // Whether the server is known to take a change to an object without the rest of it. A put should
  // then give each changed part as a ComposedPart, so that the store can tell what is new.
  virtual bool takes_patches() const = 0;

  // Asks the server about this key now, so that later answers are no older than this call. An
  // absent key is no error. For kRead the same request brings the first bytes. Hold no lock.
  virtual Result<void> refresh(std::string_view bucket, std::string_view key,
                               Next next = Next::kNothing) = 0;

  // Puts back the objects that the store lost when a write over them broke off. Call it after a
  // crash or a failed batch, before any key is believed to be absent. Hold no lock.
  virtual Result<void> recover() = 0;

  // All the metadata, tags included, that a new object needs to be like the key's present one.
  // Empty for an absent key. Hold no lock.
  virtual Result<Metadata> all_fields(std::string_view bucket, std::string_view key) = 0;

  // Whether a version with this key and metadata could be stored: kNameTooLong or kNoSpace if not.
  // Does no I/O.
  virtual Result<void> check_fits(std::string_view key, const Metadata& user,
                                  const Metadata& system) const = 0;
};

}  // namespace xlfs
