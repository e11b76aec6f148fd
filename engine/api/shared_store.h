#pragma once

#include <algorithm>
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

// Likewise in either, if the key is one name of a hard-linked file that leaves it: that file's new
// ctime, encoded.
constexpr std::string_view kLinksChangedAt = "links-changed-at";
// Likewise in a PutVersion: a site leaves the put out of its batch if the account may not make it.
constexpr std::string_view kMayBeDropped = "may-be-dropped";

// The next three are in the system metadata of what a shared store gives. This one is the store's
// own spelling of a past version's id.
constexpr std::string_view kVersionName = "version-name";
// The link record of a hard-linked file, with only the keys that still hold that file.
constexpr std::string_view kLinkedKeys = "x-minio-internal-xlfs-linked-keys";
// Set on the marker that stands in for one which the store has not kept.
constexpr std::string_view kStandIn = "x-minio-internal-xlfs-stand-in";
// Where an xlfs site keeps the keys::kBatch that a mount of its URL has given a version.
constexpr std::string_view kWriterToken = "x-minio-internal-xlfs-writer-token";

// What a bucket that keeps versions held at earlier times, by the store's clock. An error says
// that this is not known. Thread-safe.
class SharedPast {
 public:
  virtual ~SharedPast() = default;

  // The names below `prefix` that may have been live, in any order. Some may be repeated, be "", or
  // have a final '/'.
  virtual Result<std::vector<std::string>> child_names(std::string_view bucket,
                                                       std::string_view prefix, Timestamp at) = 0;
  virtual Result<Child> child(std::string_view bucket, std::string_view prefix,
                              std::string_view name, Timestamp at) = 0;
  // The marker of the directory with this prefix, or of the bucket if that is "".
  virtual Result<std::optional<ObjectVersion>> own_marker(std::string_view bucket,
                                                          std::string_view prefix,
                                                          Timestamp at) = 0;
  // Newest first, and with no metadata but the ETag and kVersionName.
  virtual Result<std::vector<ObjectVersion>> versions(std::string_view bucket,
                                                      std::string_view key) = 0;
  virtual Result<std::shared_ptr<const OpenVersion>> open(std::string_view bucket,
                                                          std::string_view key, VersionId id) = 0;
  // Fails unless the bucket keeps what a write replaces.
  virtual Result<void> check_versioned(std::string_view bucket) = 0;
};

// Whether a segment of a key can be the name of a file.
inline bool can_be_a_name(std::string_view segment) {
  constexpr size_t kMaxBytes = 255;
  return !segment.empty() && segment != "." && segment != ".." && segment.size() <= kMaxBytes &&
         segment.find('\0') == std::string_view::npos;
}

// The names in a listing that can be those of files, without a final '/', once each and sorted.
inline std::vector<std::string> segments_among(std::vector<std::string> names) {
  for (std::string& name : names) name.resize(name.size() - (name.ends_with('/') ? 1 : 0));
  std::erase_if(names, [](const std::string& name) { return !can_be_a_name(name); });
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  return names;
}

// The rename of a directory with all that is below it.
struct DirectoryMove {
  std::string bucket;
  // Prefixes, which end in '/'.
  std::string from;
  std::string to;
  // The directory's new name as programs see it, and its inode number.
  std::string name;
  InodeNumber inode{};
};

// Has an xlfs site rename directories, each in one step for all who use the site. One move at a
// time is *open*, from begin() until forget(), even across a restart. While a move that has been
// made is open, the store's readers still find everything under the old prefix. Thread-safe.
class DirectoryMover {
 public:
  // kDeclined means that the site is not as the move expects. It is then still possible to move
  // each file by itself.
  enum class Outcome { kMade, kDeclined, kRefused };
  struct Verdict {
    Outcome outcome = Outcome::kMade;
    // Why it was not made.
    std::string cause;
  };

  virtual ~DirectoryMover() = default;

  virtual Result<void> begin(const DirectoryMove& move) = 0;
  // Does no I/O.
  virtual std::optional<DirectoryMove> open_move() = 0;
  // Makes the open move, unless that has been done. After an error it may or may not have been.
  virtual Result<Verdict> decide() = 0;
  virtual Result<void> forget() = 0;
};

// An S3 server as a store, which other hosts may write to as well. Thread-safe.
//
// It promises less than a site's store does:
// - A batch is not atomic. Its puts and deletes must be independent, and run in any order. After a
//   failure any of them may have happened; kPreconditionFailed says that a key or the source of a
//   copy was not as expected. There is no journal mark.
// - If the server is an xlfs site, a batch is atomic in each bucket, but after a failure it may
//   still have happened. Keys with one inode number are then hard links, and the site keeps their
//   record.
// - It tells no listener of anything.
// - A part whose object another host has replaced fails with kStale. One whose object this store
//   replaces stays readable, except for the ranges that a new version of the same file changed.
// - Any call that reaches the server may fail with kUnavailable or kInterrupted.
class SharedStore : public ObjectStore {
 public:
  // What the caller of refresh() will do next: read the object, or decide by the answer what became
  // of a failed batch.
  enum class Next { kNothing, kRead, kDecide };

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

  // Fails if the store could not copy the key's object, or for a prefix one of those below it,
  // because it is archived. Hold no lock.
  virtual Result<void> check_copyable(std::string_view bucket, std::string_view key) = 0;

  // Null unless the server is an xlfs site.
  virtual DirectoryMover* mover() = 0;
  // Null if the store is never asked about its past.
  virtual SharedPast* past() = 0;

  // Whether a version with this key and metadata could be stored: kNameTooLong or kNoSpace if not.
  // Does no I/O.
  virtual Result<void> check_fits(std::string_view key, const Metadata& user,
                                  const Metadata& system) const = 0;
};

}  // namespace xlfs
