#pragma once

#include <set>

#include "peersync/remote/block_reader.h"
#include "peersync/remote/staged_parts.h"

namespace xlfs::remote {

// The objects whose parts are held open. S3 does not keep a replaced object for its readers, so
// this class does. Open parts move on to their file's next object, and bytes that are about to be
// lost are copied first. Thread-safe, and must outlive the parts.
class OpenObjects {
 public:
  // Where the bytes of a part are in the store.
  struct Origin {
    Location location;
    uint64_t offset = 0;
  };

  // An object that a write of this host's is about to replace or delete.
  struct Replacement {
    std::string bucket;
    std::string key;
    std::string etag;
    // Null for a deletion.
    const PutVersion* successor = nullptr;
    // The key at which the same write leaves that object's file, or "".
    std::string moved_to;

    std::string path() const { return bucket + '/' + key; }
  };
  // By key: the objects that a write has left in the store.
  using Stored = std::map<std::string, ObjectPtr, std::less<>>;
  // Returns once it is known whether a move of a directory has taken this key along.
  using MoveWait = std::function<Result<void>(std::string_view bucket, std::string_view key)>;

  OpenObjects(BlockReader& blocks, StagedParts& staged, const Logger& logger)
      : blocks_(blocks), staged_(staged), logger_(logger) {}

  std::vector<PartPtr> parts_of(const Location& location);
  // The object with its parts, as the version of `key`.
  std::shared_ptr<const OpenVersion> open(const Location& location, std::string_view key);
  // Empty for a part that is not in the store.
  std::optional<Origin> origin_of(const Part& part);

  // The object whose bytes a put takes as they are, if that is in the store.
  std::optional<Location> source_of(const PutVersion& put);

  // Copies to this host each open object whose file the write does not keep.
  Result<void> copy_for_readers(const std::vector<Replacement>& write);
  // Runs `send`, which makes the write and must read no part that is in the store. Meanwhile
  // readers wait rather than fail. Afterwards each file's parts read its new object.
  Result<void> replace(const std::vector<Replacement>& write,
                       const std::function<Result<Stored>()>& send);

  // Call this before any part is read.
  void set_move_wait(MoveWait wait) { await_move_ = std::move(wait); }
  // The store has moved all keys with the prefix `from`.
  void note_moved(const std::string& bucket, std::string_view from, std::string_view to);

 private:
  struct Source;
  class Piece;
  using SourcePtr = std::shared_ptr<Source>;

  Result<void> read(Source& source, uint64_t offset, std::span<char> out);
  Result<void> copy_out(const SourcePtr& source);
  // Call these with mutex_ held.
  std::vector<SourcePtr> sources_at(const std::string& path, std::string_view etag);
  void add_source(const SourcePtr& source);
  void relocate(const SourcePtr& source, const Location& to);
  // The key at which the write leaves the file that `source` reads, or "".
  std::string next_key_of(const Source& source, const Replacement& change) const;
  std::shared_ptr<const Location> base_of(const PutVersion& put) const;
  bool is_same_file(const Location& old, const PutVersion& successor) const;

  BlockReader& blocks_;
  StagedParts& staged_;
  const Logger& logger_;
  MoveWait await_move_;

  std::mutex mutex_;
  std::multimap<std::string, std::weak_ptr<Source>> sources_;
  size_t sweep_at_ = 0;
  std::multiset<std::string> being_replaced_;
  std::condition_variable replaced_;
};

// The bytes of the version that `put` makes.
inline const std::vector<PartPtr>& bytes_of(const PutVersion& put) {
  return put.same_bytes_as ? put.same_bytes_as->parts : put.parts;
}

}  // namespace xlfs::remote
